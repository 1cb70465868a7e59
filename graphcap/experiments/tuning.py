"""`tune` and `fuse`: settings that are picked on the validation split, and saved in the run."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphcap.captioning.config import FusionConfig
from graphcap.captioning.ensemble import Ensemble, encoder_for, write_fusion
from graphcap.captioning.model import Captioner
from graphcap.data.store import Store
from graphcap.experiments.captions import CaptionTest
from graphcap.experiments.evaluation import Data, captioner_overlap, open_stores
from graphcap.experiments.overlap import training_overlap
from graphcap.experiments.relations import related_images
from graphcap.metrics.captions import SCORE_KEYS, parse_metrics
from graphcap.metrics.significance import gain_p_values
from graphcap.pipeline import Pipeline
from graphcap.relations.objective import Coverage, gold_counts
from graphcap.relations.run import RelationRun
from graphcap.runs import folder as files
from graphcap.runs.folder import member_folder
from graphcap.runs.saved_config import read_whole_config, write_config
from graphcap.runs.sources import plug_in_files
from graphcap.runs.tasks import FUSION
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import RUN, output_folder, sole_writer

TENTHS = tuple(step / 10 for step in range(11))
LEVEL = 0.1
"""One-sided, over all values tried. A needless change costs little, as it is between equals."""

Measure = Callable[[float], tuple[float, np.ndarray]]
"""For a value, its score and each image's share of it."""


def tune(
    run: str | Path,
    data: Data,
    values: Sequence[float] = (),
    metric: str = "cider",
    detector: str | None = None,
    encoder: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Picks a captioner's confidence threshold, a fused run's α or a relation run's threshold.

    The run changes only if a value beats its `current` one significantly; `saved` says whether.
    """
    folder, stores = Path(run), open_stores(data)
    _check_values(values)
    task = files.read_manifest(folder).task
    with sole_writer(folder):
        saved = read_whole_config(folder)
        if task == RelationRun.task:
            return _tune_edges(RelationRun.load(folder, device), stores[0], values or TENTHS[1:-1])
        test = CaptionTest(stores, "val")
        if task == FUSION:
            model, config = Ensemble.load(folder, device, encoder), FusionConfig.resolve(saved)
            result = _tune_weights(model, test, values or TENTHS, metric)
            if changed := model.weights != config.weights:
                write_fusion(folder, config.model_copy(update={"weights": model.weights}))
            return result | {"saved": changed}
        if task != Captioner.task:
            raise GraphcapError(f"{folder} is a {task} run, which has nothing to tune.")
        values, current = values or TENTHS[1:-1], saved["pruning"]["min_score"]
        floor = {"pruning.min_score": min(current, *values)}
        pipeline = Pipeline(folder, detector, None, encoder, floor, device)
        return _tune_pruning(pipeline, test, values, current, metric)


def fuse(
    runs: Sequence[str | Path],
    data: Data,
    out: str | Path,
    values: Sequence[float] = (),
    metric: str = "cider",
    encoder: str | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """The late fusion of captioners as one run, with its weights picked on the validation split.

    They stay as near to equal as `values` allow, unless others are significantly better.
    """
    folders, out, stores = [Path(run) for run in runs], Path(out), open_stores(data)
    if len(folders) < 2:
        raise GraphcapError("Give two or more runs to fuse.")
    _check_values(values)
    inputs = [*folders, *(store.root for store in stores), *plug_in_files(encoder)]
    with output_folder(out, RUN, overwrite=overwrite, inputs=inputs) as draft:
        members = [Captioner.load(run, device, encoder_for(run, encoder)) for run in folders]
        for place, folder in enumerate(folders):  # At once, as a run may still be training.
            files.copy_run(folder, member_folder(draft, place))
        model = Ensemble(members, [1 / len(members)] * len(members), members[0].config.search)
        test = CaptionTest(stores, "val")
        result = _tune_weights(model, test, values or TENTHS, metric, try_current=not values)
        names = [folder.resolve().name for folder in folders]
        write_fusion(
            draft, FusionConfig(members=names, weights=list(model.weights), search=model.search)
        )
    return result | {"saved": True}


def _check_values(values: Sequence[float]) -> None:
    if not all(0 <= value <= 1 for value in values):
        raise GraphcapError("Give each --value between 0 and 1.")


def _sweep(
    setting: str, metric: str, values: Sequence[float], current: float, measure: Measure
) -> dict[str, Any]:
    """`best` is the value nearest to `current`, unless a paired test shows another to be better."""
    measured = {value: measure(value) for value in sorted(set(values))}
    scores = {value: score for value, (score, _) in measured.items()}
    distance = {value: round(abs(value - current), 6) for value in scores}
    start = min(scores, key=lambda value: (distance[value], -scores[value]))
    gains = np.array([shares - measured[start][1] for _, shares in measured.values()])
    better = [
        value
        for value, p_value in zip(scores, gain_p_values(gains), strict=True)
        if p_value < LEVEL and scores[value] > scores[start]
    ]
    best = max(better, key=lambda value: (scores[value], -distance[value]), default=start)
    return {
        "setting": setting,
        "metric": metric,
        "best": best,
        "current": current,
        "scores": scores,
    }


def _scorer(
    test: CaptionTest, metric: str
) -> tuple[str, Callable[[list[str]], tuple[float, np.ndarray]]]:
    """METEOR and SPICE come without scores per image, so their gains must show in ROUGE-L too."""
    (name,) = parse_metrics([metric])
    key, tested = SCORE_KEYS.get(name, name), name if name in SCORE_KEYS else "rouge"

    def measure(captions: list[str]) -> tuple[float, np.ndarray]:
        scores = test.score(captions, {name, tested})
        if key not in scores.scores:
            raise GraphcapError(f"{' '.join(scores.notes)} Choose another --metric.")
        return scores.scores[key], scores.per_image[SCORE_KEYS[tested]]

    return key, measure


def _on_images(
    indices: np.ndarray, overlap: Mapping[str, int | None], notes: list[str]
) -> dict[str, Any]:
    return {"images": len(indices), "training_overlap": overlap, "notes": notes}


def _tune_weights(
    model: Ensemble,
    test: CaptionTest,
    values: Sequence[float],
    metric: str,
    *,
    try_current: bool = True,
) -> dict[str, Any]:
    """α is the first member's weight. Of three or more members, each takes its turn."""
    key, score = _scorer(test, metric)
    result: dict[str, Any] = {}
    for place in range(len(model.members) if len(model.members) > 2 else 1):
        before, others = model.weights, np.array(model.weights) + 1e-6
        others[place] = 0

        def measure(
            alpha: float, place: int = place, others: np.ndarray = others
        ) -> tuple[float, np.ndarray]:
            _set_weights(model, others, place, alpha)
            return score(test.caption(model))

        current = round(before[place] / sum(before), 6)
        tried = [*values, current] if try_current else values
        result = _sweep("alpha", key, tried, current, measure)
        if result["best"] == current:
            model.weights = before
        else:
            _set_weights(model, others, place, result["best"])
    checked = _on_images(test.indices, *captioner_overlap(model, test))
    return result | checked | {"weights": model.weights}


def _set_weights(model: Ensemble, others: np.ndarray, place: int, alpha: float) -> None:
    weights = others * (1 - alpha) / others.sum()
    weights[place] = alpha
    model.weights = weights.round(6).tolist()


def _tune_pruning(
    pipeline: Pipeline, test: CaptionTest, values: Sequence[float], current: float, metric: str
) -> dict[str, Any]:
    """On the store's predicted graphs or, where those are gold, on its photos."""
    (run,) = pipeline.model.members
    scores = test.store.gather(["score"], test.indices.tolist())["score"]
    graphs = None
    if (np.concatenate(scores) == 1).all():
        test.keep_photos()
        graphs = list(test.photo_batches(pipeline, test.indices))
    key, score = _scorer(test, metric)

    def measure(threshold: float) -> tuple[float, np.ndarray]:
        run.config.pruning.min_score = threshold
        model = pipeline.model
        return score(test.caption(model) if graphs is None else model.caption_all(graphs))

    result = _sweep("pruning.min_score", key, [*values, current], current, measure)
    pipeline.model.report_names(predicted=True)
    overlap = captioner_overlap(pipeline.model, test, None if graphs is None else pipeline.recipes)
    return _save(run, result | _on_images(test.indices, *overlap))


def _tune_edges(run: RelationRun, store: Store, values: Sequence[float]) -> dict[str, Any]:
    """By the F1 of the edges between gold objects, over what the annotators judged."""
    indices = related_images(store, "val")
    run.check_store(store, indices)
    coverage, beliefs, hits, owners = Coverage(store, run.names), [], [], []
    wanted = np.zeros(len(indices))
    for part, graph, maps in run.stored_batches(store, indices):
        _, pairs, probabilities = run.predict(graph, maps)
        graph = graph.relabel(run.names)
        gold, judged = gold_counts(graph, pairs) > 0, coverage.of_nodes(graph, part)[pairs[0]]
        predicate, _, belief = run.edges(probabilities * judged)
        counted = judged.gather(1, predicate)
        beliefs.append(belief[counted])
        hits.append(gold.gather(1, predicate)[counted])
        image = np.searchsorted(indices, part)[graph.batch.cpu().numpy()]
        owners.append(image[pairs[0].cpu().numpy()].repeat(counted.sum(1).cpu().numpy()))
        # Of a very large graph, `pairs` are only the best, and may lack some gold ones.
        related = graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]].unique(dim=1)
        triplets = gold_counts(graph, related).count_nonzero(1).cpu().numpy()
        wanted += np.bincount(image[related[0].cpu().numpy()], triplets, len(indices))
    confidence, hit = (torch.cat(parts).cpu().numpy() for parts in (beliefs, hits))
    owner = np.concatenate(owners)

    def f1(threshold: float) -> tuple[float, np.ndarray]:
        kept = confidence >= threshold
        right = 200 * np.bincount(owner[kept & hit], minlength=len(indices))
        total = np.bincount(owner[kept], minlength=len(indices)) + wanted
        score = float(right.sum() / max(total.sum(), 1))
        # A ratio of sums, linearised so that its images' shares average to it.
        return score, score + (right - score * total) / max(total.mean(), 1e-9)

    current = run.config.edges.threshold
    result = _sweep("edges.threshold", "f1", [*values, current], current, f1)
    assert run.folder is not None
    overlap = training_overlap(store, indices, [run.folder], [])
    return _save(run, result | _on_images(indices, *overlap))


def _save(run: Captioner | RelationRun, result: dict[str, Any]) -> dict[str, Any]:
    assert run.folder is not None
    if gained := result["best"] != result["current"]:
        changes = {result["setting"]: result["best"]}
        write_config(run.folder, run.config_type.resolve(read_whole_config(run.folder), changes))
    return result | {"saved": gained}

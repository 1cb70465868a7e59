"""`tune` and `fuse`: settings that are picked on the validation split, and saved in the run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphcap.data.store import Store
from graphcap.errors import GraphcapError
from graphcap.experiments.captions import CaptionTest
from graphcap.experiments.evaluation import Data, open_stores
from graphcap.experiments.relations import related_images
from graphcap.metrics.captions import SCORE_KEYS, parse_metrics
from graphcap.outputs import check_free_folder, sole_writer, whole_folder
from graphcap.pipeline import Pipeline
from graphcap.runs import folder as files
from graphcap.runs.base import write_config
from graphcap.runs.captioning import CaptioningRun
from graphcap.runs.config import FusionConfig
from graphcap.runs.ensemble import FUSION_TASK, Ensemble, encoder_for, member_folder, write_fusion
from graphcap.runs.migrations import read_config
from graphcap.runs.relations import RelationRun
from graphcap.training.relations import Coverage, gold_counts

TENTHS = tuple(step / 10 for step in range(11))


def tune(
    run: str | Path,
    data: Data,
    values: Sequence[float] = (),
    metric: str = "cider",
    detector: str | None = None,
    encoder: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Picks a captioner's confidence threshold, a fused run's α or a relation run's threshold."""
    folder, stores = Path(run), open_stores(data)
    if not all(0 <= value <= 1 for value in values):
        raise GraphcapError("Give each --value between 0 and 1.")
    task = files.read_manifest(folder).task
    with sole_writer(folder):
        if task == RelationRun.task:
            return _tune_edges(RelationRun.load(folder, device), stores[0], values or TENTHS[1:-1])
        test = CaptionTest(stores, "val")
        if task == FUSION_TASK:
            config = FusionConfig.resolve(read_config(folder))
            model = Ensemble.load(folder, device, encoder)
            result = _tune_weights(model, test, values or TENTHS, metric)
            write_fusion(folder, config.model_copy(update={"weights": model.weights}))
            return result
        values = values or TENTHS[1:-1]
        floor = {"pruning.min_score": min(values)}
        return _tune_pruning(
            Pipeline(folder, detector, None, encoder, floor, device), test, values, metric
        )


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
    """The late fusion of captioners as one run, with its weights picked on the validation split."""
    folders, out = [Path(run) for run in runs], Path(out)
    if len(folders) < 2:
        raise GraphcapError("Give two or more runs to fuse.")
    check_free_folder(out, overwrite, files.MANIFEST_FILE)
    members = [CaptioningRun.load(run, device, encoder_for(run, encoder)) for run in folders]
    model = Ensemble(members, [1 / len(members)] * len(members), members[0].config.search)
    result = _tune_weights(model, CaptionTest(open_stores(data), "val"), values or TENTHS, metric)
    names = [folder.resolve().name for folder in folders]
    with sole_writer(out), whole_folder(out) as draft:
        for place, folder in enumerate(folders):
            files.copy_run(folder, member_folder(draft, place))
        write_fusion(
            draft, FusionConfig(members=names, weights=list(model.weights), search=model.search)
        )
    return result


def _sweep(
    setting: str, metric: str, values: Sequence[float], measure: Callable[[float], float]
) -> dict[str, Any]:
    scores = {value: measure(value) for value in values}
    best = max(scores, key=scores.__getitem__)
    return {"setting": setting, "metric": metric, "best": best, "scores": scores}


def _scorer(test: CaptionTest, metric: str) -> tuple[str, Callable[[list[str]], float]]:
    (name,) = parse_metrics([metric])
    key = SCORE_KEYS.get(name, name)

    def measure(captions: list[str]) -> float:
        scores = test.score(captions, [name])
        if key not in scores.scores:
            raise GraphcapError(f"{' '.join(scores.notes)} Choose another --metric.")
        return scores.scores[key]

    return key, measure


def _tune_weights(
    model: Ensemble, test: CaptionTest, values: Sequence[float], metric: str
) -> dict[str, Any]:
    """α is the first member's weight. Of three or more members, each takes its turn."""
    key, score = _scorer(test, metric)
    result: dict[str, Any] = {}
    for place in range(len(model.members) if len(model.members) > 2 else 1):
        others = np.array(model.weights) + 1e-6
        others[place] = 0

        def measure(alpha: float, place: int = place, others: np.ndarray = others) -> float:
            _set_weights(model, others, place, alpha)
            return score(test.caption(model))

        result = _sweep("alpha", key, values, measure)
        _set_weights(model, others, place, result["best"])
    return result | {"weights": model.weights, "images": len(test.indices)}


def _set_weights(model: Ensemble, others: np.ndarray, place: int, alpha: float) -> None:
    weights = others * (1 - alpha) / others.sum()
    weights[place] = alpha
    model.weights = weights.round(6).tolist()


def _tune_pruning(
    pipeline: Pipeline, test: CaptionTest, values: Sequence[float], metric: str
) -> dict[str, Any]:
    """On the store's predicted graphs or, where those are gold, on its photos."""
    (run,) = pipeline.model.members
    scores = test.store.gather(["score"], test.indices.tolist())["score"]
    graphs = None
    if (np.concatenate(scores) == 1).all():
        test.keep_photos()
        graphs = list(test.photo_batches(pipeline, test.indices))
    key, score = _scorer(test, metric)

    def measure(threshold: float) -> float:
        run.config.pruning.min_score = threshold
        model = pipeline.model
        return score(test.caption(model) if graphs is None else model.caption_all(graphs))

    result = _sweep("pruning.min_score", key, values, measure)
    pipeline.model.report_names(predicted=True)
    _save(run, {"pruning.min_score": result["best"]})
    return result | {"images": len(test.indices)}


def _tune_edges(run: RelationRun, store: Store, values: Sequence[float]) -> dict[str, Any]:
    """By the F1 of the edges between gold objects, over what the annotators judged."""
    indices = related_images(store, "val")
    run.check_store(store, indices)
    coverage, beliefs, hits, wanted = Coverage(store, run.names), [], [], 0
    for part, graph, maps in run.stored_batches(store, indices):
        _, pairs, probabilities = run.predict(graph, maps)
        graph = graph.relabel(run.names)
        gold, judged = gold_counts(graph, pairs) > 0, coverage.of_nodes(graph, part)[pairs[0]]
        predicate, _, belief = run.edges(probabilities * judged)
        counted = judged.gather(1, predicate)
        beliefs.append(belief[counted])
        hits.append(gold.gather(1, predicate)[counted])
        wanted += int(gold.sum())
    belief, hit = torch.cat(beliefs), torch.cat(hits)

    def f1(threshold: float) -> float:
        kept = belief >= threshold
        return 200 * int(hit[kept].sum()) / max(int(kept.sum()) + wanted, 1)

    result = _sweep("edges.threshold", "f1", values, f1)
    _save(run, {"edges.threshold": result["best"]})
    return result | {"images": len(indices)}


def _save(run: CaptioningRun | RelationRun, changes: dict[str, float]) -> None:
    assert run.folder is not None
    saved = read_config(run.folder)
    write_config(run.folder, run.config_type.resolve(saved, changes))

"""`tune` and `fuse`: settings that are picked on the validation split, and saved in the run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphcap.captioning.config import FusionConfig
from graphcap.captioning.ensemble import Ensemble, load_member, write_fusion
from graphcap.data.store import Store
from graphcap.experiments.captions import CaptionTest
from graphcap.experiments.evaluation import Data, caption_measurement, open_stores
from graphcap.experiments.overlap import with_overlap
from graphcap.experiments.results import TuneResult
from graphcap.metrics.registry import Metric, find_metric
from graphcap.pipeline import Pipeline
from graphcap.runs.folder import copy_run, member_folder, read_manifest, run_folder
from graphcap.runs.plug_ins import plug_ins
from graphcap.runs.saved_config import read_whole_config
from graphcap.runs.sources import plug_in_files
from graphcap.runs.sweep import TENTHS, Trial, save_best, saved_value, sweep
from graphcap.runs.tasks import Measurement, find_part
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import RUN, output_folder, sole_writer
from graphcap.runtime.settings import Overrides, parse_overrides


@isolated()
def tune(
    run: str | Path,
    data: Data,
    values: Sequence[float] = (),
    metric: Any = "cider",
    *,
    detector: str | None = None,
    encoder: Any = None,
    overrides: Overrides = (),
    device: str | None = None,
) -> TuneResult:
    """Picks a captioner's confidence threshold, a fused run's α or a relation run's threshold.

    The run changes only if a value beats its `current` one significantly; `saved` says whether.

    Args:
        values: Those to try. By default, tenths.
        overrides: Config keys that hold while it is tuned, such as its plug-ins. None is saved.
    """
    if (folder := run_folder(run)) != Path(run):
        raise GraphcapError(
            "`tune` changes a run, and this one is part of the installation or of the hub's "
            f"cache. Tune a copy: graphcap export {run} --out RUN."
        )
    stores, values, task = open_stores(data), _checked(values), read_manifest(folder).task
    if (tune_task := find_part(task, "tune")) is None:
        raise GraphcapError(f"{folder} is a {task} run, which has nothing to tune.")
    with sole_writer(folder):
        measurement = tune_task(
            folder,
            stores,
            values=values,
            metric=find_metric(metric),
            detector=detector,
            encoder=encoder,
            overrides=parse_overrides(overrides),
            device=device,
        )
    return TuneResult(with_overlap(stores[0], measurement))


@isolated()
def fuse(
    runs: Sequence[str | Path],
    data: Data,
    out: str | Path,
    values: Sequence[float] = (),
    metric: Any = "cider",
    *,
    encoder: Any = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    device: str | None = None,
) -> TuneResult:
    """The late fusion of captioners as one run, with its weights picked on the validation split.

    They stay as near to equal as `values` allow, unless others are significantly better.

    Args:
        overrides: Config keys of the members, such as their plug-ins. Only `search.*` is saved.
    """
    if isinstance(runs, str | Path) or len(runs) < 2:
        raise GraphcapError("Give two or more runs to fuse.")
    folders, stores, values = list(map(run_folder, runs)), open_stores(data), _checked(values)
    changes, metric = parse_overrides(overrides), find_metric(metric)
    code = plug_in_files(encoder, *plug_ins(changes).values())
    inputs = [*folders, *(store.root for store in stores), *code]
    with output_folder(Path(out), RUN, overwrite=overwrite, inputs=inputs) as draft:
        members = [load_member(folder, device, encoder, changes) for folder in folders]
        for place, folder in enumerate(folders):  # At once, as a run may still be training.
            copy_run(folder, member_folder(draft, place))
        model = Ensemble(members, [1 / len(members)] * len(members), members[0].config.search)
        test = CaptionTest(stores, "val")
        measurement = _tune_weights(model, test, values or TENTHS, metric, try_current=not values)
        result = TuneResult(with_overlap(stores[0], measurement), saved=True)
        names = [Path(run).resolve().name for run in runs]
        write_fusion(
            draft, FusionConfig(members=names, weights=result.weights, search=model.search)
        )
    return result


def _checked(values: Sequence[float]) -> list[float]:
    if not all(0 <= value <= 1 for value in values):
        raise GraphcapError("Give each --value between 0 and 1.")
    return list(map(float, values))


def tune_pruning(
    folder: Path,
    stores: Sequence[Store],
    *,
    values: Sequence[float],
    metric: Metric,
    detector: str | None,
    encoder: Any,
    overrides: dict[str, Any],
    device: str | None,
) -> Measurement:
    """On the store's predicted graphs or, where those are gold, on its photos."""
    setting, test = "pruning.min_score", CaptionTest(stores, "val")
    current = saved_value(folder, setting, overrides)
    values = [*(values or TENTHS[1:-1]), current]
    overrides = overrides | {setting: min(values)}
    pipeline = Pipeline(folder, detector, encoder=encoder, overrides=overrides, device=device)
    model, graphs = pipeline.model, None
    if (np.concatenate(test.store.gather(["score"], test.indices.tolist())["score"]) == 1).all():
        test.keep_photos()
        graphs = list(test.photo_batches(pipeline, test.indices))

    def measure(threshold: float) -> Trial:
        model.members[0].config.pruning.min_score = threshold
        captions = test.caption(model) if graphs is None else model.caption_all(graphs)
        return _measure(test, metric, captions)

    result = sweep(setting, values, current, measure)
    model.report_names(predicted=True)
    recipes = None if graphs is None else pipeline.recipes
    return caption_measurement(save_best(folder, result), model, test, recipes)


def tune_fusion(
    folder: Path,
    stores: Sequence[Store],
    *,
    values: Sequence[float],
    metric: Metric,
    encoder: Any,
    overrides: Overrides,
    device: str | None,
    **_: Any,
) -> Measurement:
    current = saved_value(folder, "weights", overrides)
    model = Ensemble.load(folder, device, encoder, overrides)
    measurement = _tune_weights(model, CaptionTest(stores, "val"), values or TENTHS, metric)
    measurement.values["saved"] = model.weights != current
    if model.weights != current:
        config = FusionConfig.resolve(read_whole_config(folder), {"weights": model.weights})
        write_fusion(folder, config)
    return measurement


def _tune_weights(
    model: Ensemble,
    test: CaptionTest,
    values: Sequence[float],
    metric: Metric,
    *,
    try_current: bool = True,
) -> Measurement:
    """α is the first member's weight. Of three or more members, each takes its turn."""
    result: dict[str, Any] = {}
    for place in range(len(model.members) if len(model.members) > 2 else 1):
        before, others = model.weights, np.array(model.weights) + 1e-6
        others[place] = 0

        def measure(alpha: float, place: int = place, others: np.ndarray = others) -> Trial:
            _set_weights(model, others, place, alpha)
            return _measure(test, metric, test.caption(model))

        current = round(before[place] / sum(before), 6)
        tried = [*values, current] if try_current else values
        result = sweep("alpha", tried, current, measure)
        if result["best"] == current:
            model.weights = before
        else:
            _set_weights(model, others, place, result["best"])
    return caption_measurement(result | {"weights": model.weights}, model, test)


def _set_weights(model: Ensemble, others: np.ndarray, place: int, alpha: float) -> None:
    weights = others * (1 - alpha) / others.sum()
    weights[place] = alpha
    model.weights = weights.round(6).tolist()


def _measure(test: CaptionTest, metric: Metric, captions: list[str]) -> Trial:
    scores = test.score(captions, [metric])
    if metric.name not in scores.keys:
        raise GraphcapError(f"{' '.join(scores.notes)} Choose another --metric.")
    key = metric.main_key(scores.keys[metric.name])
    if key not in scores.per_image:
        raise GraphcapError(
            f"The metric {metric.name} gives one number for all captions, so no gain in it can be "
            "tested. Return a number for each caption."
        )
    return Trial(key, scores.scores[key], scores.per_image[key])

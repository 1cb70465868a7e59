"""`ablate`: runs an ablation, and has its tables and its page written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphcap.captioning.ensemble import Ensemble
from graphcap.captioning.explanation import explain
from graphcap.experiments.ablation.grid import Variations
from graphcap.experiments.ablation.study import Ablation
from graphcap.experiments.results import AblationResult
from graphcap.metrics.registry import Metrics
from graphcap.report.ablation import write_ablation
from graphcap.report.page import card
from graphcap.runs.folder import run_folder
from graphcap.runs.plug_ins import plug_ins
from graphcap.runtime.isolation import isolated
from graphcap.runtime.settings import Overrides

_IMAGES = 24


@isolated()
def ablate(
    data: str | Path,
    out: str | Path,
    *,
    encoders: Any = (),
    seeds: int = 3,
    vary: Variations = (),
    controls: str | Sequence[str] = (),
    preset: str | Path | None = None,
    overrides: Overrides = (),
    init: str | Path | None = None,
    split: str = "val",
    baseline: str | None = None,
    metric: Any = "cider",
    metrics: Metrics = "bleu,rouge,cider",
    devices: str | Sequence[str] = (),
    shard: str | None = None,
) -> AblationResult:
    """Trains each system with each seed, as far as `out` does not hold them yet, and compares them.

    Args:
        data: A store.
        out: The study's folder. It gets results.json, .csv, .md and .tex, and report.html.
        encoders: As `--encoder` takes them, each maybe with options: `gat[heads=4]`. Or classes.
        vary: Other config keys, with the values to try.
        controls: Some of "no-edges", "rewired" and "shuffled-labels".
        init: A run that every cell starts from, as for self-critical training.
        baseline: The name of the system to compare with. By default, the first.
        metric: The metric to test. The other `metrics` are only reported.
        devices: By default, all GPUs. Of several, each gets a process.
        shard: "2/8" runs every eighth cell, from the third.
    """
    study = Ablation(
        data,
        out,
        encoders=encoders,
        seeds=seeds,
        vary=vary,
        controls=controls,
        preset=preset,
        overrides=overrides,
        init=run_folder(init) if init else None,
        split=split,
        baseline=baseline,
        metric=metric,
        metrics=metrics,
    )
    study.run(devices, shard)
    with study.lock():  # The last job of an array to finish writes them all.
        result, runs = AblationResult(study.result()), dict[str, list[Path]]()
        for system in study.systems:
            if own := [cell.run for cell in study.cells if cell.system is system and cell.result()]:
                runs[system.name] = own
        write_ablation(study.out, result, _examples(study, runs) if runs else [], runs)
    return result


def _examples(study: Ablation, runs: dict[str, list[Path]]) -> list[Any]:
    """Captions of each system's first seed, on a fixed draw of images, with photos first."""
    store = study.test.store
    drawn = np.random.default_rng(0).permutation(study.test.indices).tolist()
    indices = sorted(drawn, key=lambda index: store.photos[index] is None)[:_IMAGES]
    explained: dict[int, dict[str, Any]] = {index: {} for index in indices}
    for system in (system for system in study.systems if system.name in runs):
        model = Ensemble.load(runs[system.name][0], "cpu", overrides=plug_ins(system.values))
        for index in indices:
            graph = model.members[0].read(store, np.array([index]))[0]
            explained[index][system.name] = explain(model, [graph])
    sizes = np.column_stack([store.column("width"), store.column("height")]).tolist()
    return [
        card(store.identities[index][1], sizes[index], store.photos[index], explained[index], texts)
        for index, texts in zip(indices, store.captions(indices), strict=True)
    ]

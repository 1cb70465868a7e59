"""`ablate`: runs an ablation, and has its tables and its page written."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphcap.captioning.ensemble import Ensemble
from graphcap.captioning.explanation import explain
from graphcap.commands.titles import Names, chosen_titles
from graphcap.experiments.ablation.cells import Cell
from graphcap.experiments.ablation.grid import Variations
from graphcap.experiments.ablation.study import Ablation
from graphcap.experiments.results import AblationResult
from graphcap.metrics.per_image import write_rows
from graphcap.metrics.registry import Metrics
from graphcap.report.ablation import write_ablation
from graphcap.report.analysis import scored_cards
from graphcap.report.page import Card
from graphcap.runs.folder import run_folder
from graphcap.runs.plug_ins import plug_ins
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import check_file, output_file
from graphcap.runtime.settings import Overrides

_EXPLAINED = 24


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
    names: Names = (),
    per_image: str | Path | None = None,
    overwrite: bool = False,
) -> AblationResult:
    """Trains each system with each seed, as far as `out` does not hold them yet, and compares them.

    Args:
        data: A store.
        out: The study's folder. It gets results.json, .csv, .md and .tex, and report.html.
            On another split than val, their names end with it: results-test.json.
        encoders: As `--encoder` takes them, each maybe with options: `gat[heads=4]`. Or classes.
        vary: Other config keys, with the values to try.
        controls: Some of "no-edges", "rewired", "shuffled-labels" and "reversed".
        init: A run that every cell starts from, as for self-critical training.
        baseline: The name of the system to compare with. By default, the first.
        metric: The metric to test. The other `metrics` are only reported.
        devices: By default, all GPUs. Of several, each gets a process.
        shard: "2/8" runs every eighth cell, from the third.
        names: What to call systems in the tables and on the page: `{"gat": "GAT (ours)"}`.
        per_image: Where to write each cell's caption and scores of each image, as JSON or CSV.
        overwrite: Replace that file if it exists.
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
    titles = _titles(study, names)
    if per_image:
        _check_per_image(Path(per_image), study, overwrite=overwrite)
    study.run(devices, shard)
    with study.lock():  # The last job of an array to finish writes them all.
        result = AblationResult(study.result(), page=study.file("report.html").name)
        finished: dict[str, list[Cell]] = {}
        for row, system in zip(result.systems, study.systems, strict=True):
            cells = [cell for cell in study.cells if cell.system is system and cell.result()]
            row["title"] = titles[system.name]
            row["cells"] = [cell.folder.relative_to(study.out).as_posix() for cell in cells]
            finished |= {row["title"]: cells} if cells else {}
        runs = {title: [cell.run for cell in cells] for title, cells in finished.items()}
        first = {title: cells[0] for title, cells in finished.items()}
        cards = _cards(study, first, titles[study.baseline], result.metric) if first else []
        write_ablation(study.file, result, cards, runs)
        if per_image:
            with output_file(Path(per_image), overwrite=overwrite, inputs=study.inputs) as draft:
                write_rows(draft, study.per_image())
    return result


def _titles(study: Ablation, names: Names) -> dict[str, str]:
    """A control is named after its intact system, unless it has a name of its own."""
    systems = [system.name for system in study.systems]
    chosen, titles = chosen_titles(names, systems), {}
    for system in study.systems:
        intact = system.intact or system.name
        titles[system.name] = chosen.get(intact, intact) + system.name.removeprefix(intact)
    return chosen_titles(titles | chosen, systems)


def _check_per_image(file: Path, study: Ablation, *, overwrite: bool) -> None:
    """Before any training, when the study's folder may not be known for one yet."""
    check_file(file, overwrite=overwrite, inputs=study.inputs)
    is_inside = file.resolve().parent == study.out.resolve()
    if is_inside and re.fullmatch(r"(ablation|results|report)(-(train|test))?", file.stem):
        raise GraphcapError(f"{file} is a part of {study.out}. Choose another name.")


def _cards(study: Ablation, cells: dict[str, Cell], baseline: str, metric: str) -> list[Card]:
    """All images. A fixed draw of them, with photos first, also gets each system's attention."""
    store, indices = study.test.store, study.test.indices
    drawn = np.random.default_rng(0).permutation(len(indices)).tolist()
    places = sorted(drawn, key=lambda place: store.photos[indices[place]] is None)[:_EXPLAINED]
    attention: dict[int, dict[str, Any]] = {place: {} for place in places}
    for title, cell in cells.items():
        model = Ensemble.load(cell.run, "cpu", overrides=plug_ins(cell.system.values))
        for place in places:
            graph = model.members[0].read(store, indices[[place]])[0]
            attention[place][title] = explain(model, [graph])
    outputs = {title: own for title, cell in cells.items() if (own := cell.outputs())}
    return scored_cards(outputs, baseline=baseline, metric=metric, attention=attention)

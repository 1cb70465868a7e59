"""`ablate`: runs an ablation, and writes its tables and its page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphcap.captioning.ensemble import Ensemble
from graphcap.captioning.explanation import explain
from graphcap.experiments.ablation.study import Ablation
from graphcap.report import tables
from graphcap.report.page import card, render_page
from graphcap.runs.plug_ins import plug_ins
from graphcap.runtime.outputs import whole_file, write_json

_IMAGES = 24


def ablate(
    data: str | Path,
    out: str | Path,
    devices: str | Sequence[str] = (),
    shard: str | None = None,
    **plan: Any,
) -> dict[str, Any]:
    """Runs what is left of an `Ablation`, whose arguments `plan` holds, and returns its result.

    `out` gets it as results.json, .csv, .md and .tex, and as report.html.
    """
    study, out = Ablation(data, out, **plan), Path(out)
    study.run(devices, shard)
    with study.lock():  # The last job of an array to finish writes them all.
        result = study.result()
        write_json(out / "results.json", result, indent=2)
        texts = {"csv": tables.as_csv, "md": tables.as_markdown, "tex": tables.as_latex}
        for suffix, write in texts.items():
            with whole_file(out / f"results.{suffix}") as draft:
                draft.write_text(write(result), encoding="utf-8")
        _write_report(study, result)
    return result


def _write_report(study: Ablation, result: dict[str, Any]) -> None:
    """Captions are each system's first seed's, on a fixed draw of images, with photos first."""
    store, finished = study.test.store, [cell for cell in study.cells if cell.result()]
    drawn = np.random.default_rng(0).permutation(study.test.indices).tolist()
    indices = sorted(drawn, key=lambda index: store.photos[index] is None)[:_IMAGES]
    runs: dict[str, list[Path]] = {}
    accounts: dict[int, dict[str, Any]] = {index: {} for index in indices}
    for system in study.systems:
        if own := [cell.run for cell in finished if cell.system is system]:
            runs[system.name], model = (
                own,
                Ensemble.load(own[0], "cpu", overrides=plug_ins(system.values)),
            )
            for index in indices:
                graph = model.members[0].read(store, np.array([index]))[0]
                accounts[index][system.name] = explain(model, [graph])
    sizes = np.column_stack([store.column("width"), store.column("height")]).tolist()
    cards = [
        card(store.identities[index][1], sizes[index], store.photos[index], accounts[index], texts)
        for index, texts in zip(indices, store.captions(indices), strict=True)
        if runs
    ]
    failures = [
        f"{cell['system']}, seed {cell['seed']}: {cell['error']}" for cell in result["failed"]
    ]
    page = render_page(
        "Ablation",
        cards,
        runs,
        [tables.tested_table(result), tables.other_table(result)],
        [tables.legend(result), *result["notes"], *failures],
    )
    with whole_file(study.out / "report.html") as draft:
        draft.write_bytes(page)

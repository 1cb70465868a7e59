"""From finished cells to means, spreads and corrected comparisons."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphcap.experiments.ablation.cells import Cell
from graphcap.experiments.ablation.grid import System
from graphcap.metrics.significance import difference, holm

LEVEL = 0.05
_COSTS = ("parameters", "training_seconds", "captions_per_second")


def compare(
    systems: Sequence[System], cells: Sequence[Cell], baseline: str, metric: str
) -> dict[str, Any]:
    """A row per system. Each is compared with the baseline, and a control with its intact system
    too. All comparisons form one family: p-values follow Holm, and intervals Bonferroni.
    """
    done: dict[str, list[dict[str, Any]]] = {system.name: [] for system in systems}
    failed, pending = [], []
    for cell in cells:
        if result := cell.result():
            done[cell.system.name].append(result)
        elif error := cell.error():
            failed.append({"system": cell.system.name, "seed": cell.seed, "error": error})
        else:
            pending.append({"system": cell.system.name, "seed": cell.seed})
    rows = {system.name: _row(system, done[system.name]) for system in systems}
    # [seeds, images]. A corpus score has one column, and so gets a difference but no test.
    scores = {
        name: np.array([own["per_image"].get(metric) or [own["scores"][metric]] for own in results])
        for name, results in done.items()
        if results
    }

    tested = []
    for system in systems:
        for key, other in (("versus_baseline", baseline), ("versus_intact", system.intact)):
            if other == system.name or system.name not in scores or other not in scores:
                continue
            ours, theirs = scores[system.name], scores[other]
            entry = rows[system.name][key] = {"difference": float(ours.mean() - theirs.mean())}
            if min(*ours.shape, *theirs.shape) > 1:
                tested.append((entry, difference(ours, theirs)))
    for (entry, test), p_value in zip(
        tested, holm([test.p_value for _, test in tested]), strict=True
    ):
        low, high = test.interval(LEVEL / len(tested))
        entry |= {"low": low, "high": high, "p_value": p_value, "significant": p_value < LEVEL}

    notes = [note for results in done.values() for result in results for note in result["notes"]]
    parsers = {own["parser"] for results in done.values() for own in results if own.get("parser")}
    notes += [f"The graph metrics' parser: {parser}." for parser in sorted(parsers)]
    if any(len(results) == 1 for results in done.values()):
        notes.append("One seed says nothing of the spread over seeds, so it gets no test.")
    if any(metric not in result["per_image"] for results in done.values() for result in results):
        notes.append(f"{metric} is one number for all images, so it gets no test.")
    return {
        "metric": metric,
        "baseline": baseline,
        "level": LEVEL,
        "comparisons": len(tested),
        "systems": list(rows.values()),
        "failed": failed,
        "pending": pending,
        "notes": list(dict.fromkeys(notes)),
    }


def _row(system: System, results: list[dict[str, Any]]) -> dict[str, Any]:
    row: dict[str, Any] = {"name": system.name, "seeds": len(results), "scores": {}}
    if not results:
        return row
    for key in results[0]["scores"]:
        values = [result["scores"][key] for result in results if key in result["scores"]]
        spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
        row["scores"][key] = {"mean": float(np.mean(values)), "std": spread, "values": values}
    return row | {key: float(np.median([result[key] for result in results])) for key in _COSTS}

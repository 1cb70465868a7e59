"""Writes an ablation's tables and its page."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from graphcap.report import tables
from graphcap.report.latex import as_latex
from graphcap.report.page import Card, render_page
from graphcap.runtime.outputs import whole_file, write_json


def write_ablation(
    file: Callable[[str], Path],
    result: dict[str, Any],
    cards: Sequence[Card],
    runs: dict[str, list[Path]],
) -> None:
    """`file` gives a name's place, and `runs` each system's training curves."""
    write_json(file("results.json"), result, indent=2)
    texts = {"csv": tables.as_csv, "md": tables.as_markdown, "tex": as_latex}
    for suffix, write in texts.items():
        with whole_file(file(f"results.{suffix}")) as draft:
            draft.write_text(write(result), encoding="utf-8")
    both = [tables.tested_table(result), tables.other_table(result)]
    notes = [*footnotes(result), "The captions and their scores are those of the first seed."]
    order = {"baseline": tables.baseline_title(result), "metric": result["metric"]}
    with whole_file(file("report.html")) as draft:
        title = f"Ablation on {result['split']}"
        draft.write_bytes(render_page(title, cards, runs, both, notes, **order))


def footnotes(result: dict[str, Any]) -> list[str]:
    """The lines below the tables."""
    failures = ["{system}, seed {seed} failed: {error}".format(**cell) for cell in result["failed"]]
    pending = [f"{len(result['pending'])} cells are still to run."] if result["pending"] else []
    return [tables.legend(result), *result["notes"], *failures, *pending]

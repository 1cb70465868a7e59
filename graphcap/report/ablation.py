"""Writes an ablation's tables and its page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphcap.report import tables
from graphcap.report.page import render_page
from graphcap.runtime.outputs import whole_file, write_json


def write_ablation(
    folder: Path, result: dict[str, Any], cards: Sequence[Any], runs: dict[str, list[Path]]
) -> None:
    """`cards` are the page's example images, and `runs` give each system's training curves."""
    write_json(folder / "results.json", result, indent=2)
    texts = {"csv": tables.as_csv, "md": tables.as_markdown, "tex": tables.as_latex}
    for suffix, write in texts.items():
        with whole_file(folder / f"results.{suffix}") as draft:
            draft.write_text(write(result), encoding="utf-8")
    both = [tables.tested_table(result), tables.other_table(result)]
    with whole_file(folder / "report.html") as draft:
        draft.write_bytes(render_page("Ablation", cards, runs, both, footnotes(result)))


def footnotes(result: dict[str, Any]) -> list[str]:
    """The lines below the tables."""
    failures = ["{system}, seed {seed} failed: {error}".format(**cell) for cell in result["failed"]]
    pending = [f"{len(result['pending'])} cells are still to run."] if result["pending"] else []
    return [tables.legend(result), *result["notes"], *failures, *pending]

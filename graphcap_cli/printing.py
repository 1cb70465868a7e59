"""Results on stdout, messages on stderr. Users' text is never read as markup."""

import json
import logging
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from graphcap.metrics.titles import TITLES, decimals
from graphcap.runtime.errors import some
from graphcap.runtime.launch import launched_place
from graphcap.runtime.progress import console as messages

if TYPE_CHECKING:
    from graphcap.pipeline import Result

output = Console(highlight=False, markup=False, emoji=False, soft_wrap=not sys.stdout.isatty())
_INDENT = 13


def is_first_process() -> bool:
    return launched_place().rank == 0


def plain(text: object) -> str:
    """Without the control characters that would steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if is_first_process():
            style = "yellow" if record.levelno >= logging.WARNING else None
            messages.print(plain(record.getMessage()), style=style)


def complain(message: str) -> None:
    messages.print(Text.assemble(("Error: ", "bold red"), plain(message)))


def print_json(value: Any) -> None:
    if is_first_process():
        print(json.dumps(value))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], numeric: bool = False
) -> None:
    """`numeric` says that all columns but the first hold numbers, though as text.

    Those are never cut short: what does not fit the terminal follows below, by the first column.
    """
    console = Console(width=None if sys.stdout.isatty() else 200)
    first, *others = zip(header, *rows, strict=True)
    parts = [[first]]
    for column in others:
        if numeric and parts[-1][1:] and sum(map(_width, [*parts[-1], column])) > console.width:
            parts.append([first])
        parts[-1].append(column)
    for number, columns in enumerate(parts):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for place, (title, cell, *_) in enumerate(columns):
            is_text = isinstance(cell, str) and not (numeric and place)
            side: JustifyMethod = "left" if is_text else "right"
            table.add_column(Text(plain(title)), justify=side, overflow="fold", no_wrap=not is_text)
        for row in list(zip(*columns, strict=True))[1:]:
            table.add_row(*map(_cell, row))
        console.print(*[""] * bool(number), table)


def _width(column: Sequence[Any]) -> int:
    return 2 + max(_cell(value).cell_len for value in column)


def _cell(value: Any) -> Text:
    if isinstance(value, float):
        return Text(f"{value:.1f}")
    return Text(f"{value:,}" if isinstance(value, int) else plain(value))


def print_scores(result: Mapping[str, Any]) -> None:
    if not is_first_process():
        return
    if "repeated_triplets" in result:
        _print_recall(result)
    else:
        plug_ins = [key for key in result if isinstance(result[key], float) and key != "chair_s"]
        keys = [key for key in dict.fromkeys([*TITLES, *plug_ins]) if key in result]
        row = [result["images"], *(_score(key, result[key]) for key in keys)]
        print_table(["Images", *(TITLES.get(key, key) for key in keys)], [row], numeric=True)
    if stored := result.get("stored_graphs"):
        output.print(
            "From photos it keeps {share_from_photos:.1f}% (95% interval {share_low:.1f} to "
            "{share_high:.1f}) of the stored graphs' CIDEr-D, {cider_d:.1f}.".format(**stored)
        )
    if origin := result.get("document_frequencies"):
        output.print(f"CIDEr-D's document frequencies: {origin}.", style="dim")
    if parser := result.get("parser"):
        output.print(f"The graph metrics' parser: {plain(parser)}.", style="dim")
    for note in result["notes"]:
        output.print(plain(note), style="yellow")


def _print_recall(result: Mapping[str, Any]) -> None:
    modes = {"PredCls": result, "SGCls": result.get("sgcls", {}), "SGDet": result.get("sgdet", {})}
    columns = [(kind, cut) for kind in ("", "mean_") for cut in (20, 50, 100)]
    if rows := [
        [mode, rule, scores["images"], *(scores[f"{prefix}{k}recall_{cut}"] for k, cut in columns)]
        for mode, scores in modes.items()
        for rule, prefix in (("yes", ""), ("no", "unconstrained_"))
        if "recall_50" in scores
    ]:
        titles = [f"{kind[:1]}R@{cut}" for kind, cut in columns]
        print_table(["Mode", "Constraint", "Images", *titles], rows)


def _score(key: str, value: float) -> str:
    return f"{value:.{decimals(key, value)}f}"


def print_result(result: "Result", with_graph: bool) -> None:
    # In one terminal, only the progress bar's own console can print around it.
    console = messages if sys.stdout.isatty() and sys.stderr.isatty() else output
    console.print(
        Text.assemble((plain(result.name), "bold"), "  ", (plain(result.caption), "green"))
    )
    if not with_graph:
        return
    graph, names = result.graph, result.graph.numbered_names()
    objects = [_scored(*pair) for pair in zip(names, graph.score.tolist(), strict=True)]
    edges = sorted(zip(graph.edge_score.tolist(), graph.relations(), strict=True), reverse=True)
    relations = [_scored(f"{names[s]} {predicate} {names[o]}", p) for p, (s, predicate, o) in edges]
    qualities = zip(graph.attributes(), graph.attribute_score.tolist(), strict=True)
    attributes = [_scored(f"{name} {names[node]}", score) for (node, name), score in qualities]
    lists = {"objects": objects, "attributes": attributes, "relations": relations}
    for title, items in lists.items():
        if not (text := plain(some(items, 12))):
            continue
        if sys.stdout.isatty():  # Lines break between items, and stay in their column.
            text = textwrap.fill(re.sub("(?<!,) ", "\0", text), max(output.width - _INDENT, 20))
            text = text.replace("\0", " ").replace("\n", "\n" + " " * _INDENT)
        console.print(Text.assemble((f"  {title}".ljust(_INDENT), "dim"), text))


def broken(results: Iterable["Result"]) -> list[str]:
    return [str(result.photo) for result in results if result.error]


def _scored(name: str, score: float) -> str:
    return name if score == 1 else f"{name} ({score:.2f})"


def print_sweep(result: Mapping[str, Any]) -> None:
    if not is_first_process():
        return
    scores, best = result["scores"], result["best"]
    marks = {max(scores, key=lambda value: (scores[value], value == best)): ["best"]}
    marks.setdefault(best, []).append("saved" if result["saved"] else "kept")
    metric = result["metric"]
    rows = [
        [f"{value:g}", _score(metric, score), ", ".join(marks.get(value, ()))]
        for value, score in scores.items()
    ]
    print_table(
        [result["setting"], (TITLES | {"f1": "F1"}).get(metric, metric), ""], rows, numeric=True
    )
    images = f"{result['images']:,} validation image{'s' * (result['images'] != 1)}"
    if result["saved"]:
        output.print(f"Picked on {images}, and saved in the run.")
    else:
        output.print(f"No value is significantly better on {images}, so the run is unchanged.")
    for note in result["notes"]:
        output.print(plain(note), style="yellow")

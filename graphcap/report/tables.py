"""An ablation's result as a table: for the terminal, and as CSV and Markdown."""

import csv
import io
import re
from typing import Any

from graphcap.metrics.per_image import csv_cell
from graphcap.metrics.titles import TITLES, decimals

Result = dict[str, Any]
_ONLY_IN_FILES = {"bleu_1", "bleu_2", "bleu_3", "chair_s"}
_COMPARISONS = {"versus_baseline": "Δ baseline", "versus_intact": "Δ intact"}


def title_of(system: dict[str, Any]) -> str:
    """What the user calls a system."""
    return str(system.get("title", system["name"]))


def baseline_title(result: Result) -> str:
    return next(title_of(one) for one in result["systems"] if one["name"] == result["baseline"])


def column_decimals(result: Result, key: str) -> int:
    """The same for a whole column."""
    means = [
        system["scores"][key]["mean"] for system in result["systems"] if key in system["scores"]
    ]
    return decimals(key, max(means, key=abs, default=0))


def _spread(score: dict[str, Any] | None, digits: int) -> str:
    numbers = [score["mean"], score["std"]] if score else []
    return " ± ".join(f"{number:.{digits}f}" for number in numbers if number is not None)


def _comparison(entry: dict[str, Any] | None, digits: int) -> list[str]:
    if entry is None:
        return ["", ""]
    text, p_value = f"{entry['difference']:+.{digits}f}", ""
    if "p_value" in entry:
        text += f" [{entry['low']:+.{digits}f}, {entry['high']:+.{digits}f}]"
        p_value = "<0.001" if entry["p_value"] < 0.001 else f"{entry['p_value']:.3f}"
    return [text.replace("-", "−"), p_value]


def tested_table(result: Result) -> list[list[str]]:
    """The header and rows of the tested metric, with its comparisons."""
    systems, metric = result["systems"], str(result["metric"])
    kinds = [key for key in _COMPARISONS if any(key in system for system in systems)]
    header, digits = (
        ["System", "Seeds", TITLES.get(metric, metric)],
        column_decimals(result, metric),
    )
    header += [title for key in kinds for title in (_COMPARISONS[key], "p")]
    return [header] + [
        [title_of(system), str(system["seeds"]), _spread(system["scores"].get(metric), digits)]
        + [cell for key in kinds for cell in _comparison(system.get(key), digits)]
        for system in systems
    ]


def other_table(result: Result) -> list[list[str]]:
    """The header and rows of the other metrics' means, and the costs."""
    systems = result["systems"]
    found = dict.fromkeys(key for system in systems for key in system["scores"])
    keys = [key for key in found if key not in {*_ONLY_IN_FILES, result["metric"]}]
    keys.sort(key=lambda key: key != "cider_d")
    titles, digits = (
        [TITLES.get(key, key) for key in keys],
        {k: column_decimals(result, k) for k in keys},
    )
    rows = [["System", *titles, "Parameters", "Training", "Captions/s"]]
    for system in systems:
        scores, costs = system["scores"], ["", "", ""]
        if system["seeds"]:
            costs = [
                f"{system['parameters'] / 1e6:.2f} M",
                f"{system['training_seconds']:,.0f} s",
                f"{system['captions_per_second']:,.0f}",
            ]
        means = [f"{scores[k]['mean']:.{digits[k]}f}" if k in scores else "" for k in keys]
        rows.append([title_of(system), *means, *costs])
    return rows


def legend(result: Result) -> str:
    text = (
        f"Mean ± standard deviation over seeds, on {result['images']:,} {result['split']} images. "
    )
    text += f"The baseline is {baseline_title(result)}."
    if result["comparisons"]:
        text += (
            f" The {1 - result['level']:.0%} intervals and the p-values count both seeds and "
            f"images, and are corrected for {result['comparisons']} comparisons."
        )
    return text


def as_markdown(result: Result) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_|<>&$~]|\](?=\())", r"\\\1", " ".join(text.split()))

    parts = []
    for header, *rows in (tested_table(result), other_table(result)):
        rule = ["---"] + ["--:"] * (len(header) - 1)
        lines = [list(map(escape, header)), rule, *(list(map(escape, row)) for row in rows)]
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join([*parts, *map(escape, [legend(result), *result.get("notes", ())])]) + "\n"


def as_csv(result: Result) -> str:
    """Every figure at full precision, a system a line."""
    rows = []
    for system in result["systems"]:
        row = {"system": csv_cell(title_of(system))}
        for key, value in system.items():
            if key == "scores":
                row |= {f"{k}_{part}": value[k][part] for k in value for part in ("mean", "std")}
            elif key in _COMPARISONS:
                row |= {f"{key}_{part}": number for part, number in value.items()}
            elif key not in ("name", "title", "cells"):
                row[key] = value
        rows.append(row)
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list({key: None for row in rows for key in row}), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()

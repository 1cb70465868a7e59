"""An ablation's result as a table: for the terminal, and as CSV, Markdown and LaTeX."""

import csv
import io
import re
from typing import Any

from graphcap.metrics.titles import TITLES

Result = dict[str, Any]
_SHOWN = ("bleu_4", "meteor", "rouge_l", "spice", "chair_i", "object_recall", "distinct")
_COMPARISONS = {"versus_baseline": "Δ baseline", "versus_intact": "Δ intact"}
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "−": "$-$",
}


def _spread(score: dict[str, Any] | None) -> str:
    if score is None:
        return ""
    return f"{score['mean']:.1f}" + ("" if score["std"] is None else f" ± {score['std']:.1f}")


def _comparison(entry: dict[str, Any] | None) -> list[str]:
    if entry is None:
        return ["", ""]
    text, p_value = f"{entry['difference']:+.1f}", ""
    if "p_value" in entry:
        text += f" [{entry['low']:+.1f}, {entry['high']:+.1f}]"
        p_value = "<0.001" if entry["p_value"] < 0.001 else f"{entry['p_value']:.3f}"
    return [text.replace("-", "−"), p_value]


def tested_table(result: Result) -> list[list[str]]:
    """The header and rows of the tested metric, with its comparisons."""
    systems, metric = result["systems"], result["metric"]
    kinds = [key for key in _COMPARISONS if any(key in system for system in systems)]
    header = ["System", "Seeds", TITLES[metric]]
    header += [title for key in kinds for title in (_COMPARISONS[key], "p")]
    return [header] + [
        [system["name"], str(system["seeds"]), _spread(system["scores"].get(metric))]
        + [cell for key in kinds for cell in _comparison(system.get(key))]
        for system in systems
    ]


def other_table(result: Result) -> list[list[str]]:
    """The header and rows of the other metrics' means, and the costs."""
    systems = result["systems"]
    keys = [k for k in ("cider_d", *_SHOWN) if any(k in system["scores"] for system in systems)]
    keys = [key for key in keys if key != result["metric"]]
    rows = [["System", *(TITLES[key] for key in keys), "Parameters", "Training", "Captions/s"]]
    for system in systems:
        scores, costs = system["scores"], ["", "", ""]
        if system["seeds"]:
            costs = [
                f"{system['parameters'] / 1e6:.2f} M",
                f"{system['training_seconds']:,.0f} s",
                f"{system['captions_per_second']:,.0f}",
            ]
        means = [f"{scores[key]['mean']:.1f}" if key in scores else "" for key in keys]
        rows.append([system["name"], *means, *costs])
    return rows


def legend(result: Result) -> str:
    text = (
        f"Mean ± standard deviation over seeds, on {result['images']:,} {result['split']} images. "
    )
    text += f"The baseline is {result['baseline']}."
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
    return "\n\n".join([*parts, escape(legend(result))]) + "\n"


def as_latex(result: Result) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))

    lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table*}", r"\centering\small"]
    for header, *rows in (tested_table(result), other_table(result)):
        header_line, *body = (" & ".join(map(escape, row)) + r" \\" for row in (header, *rows))
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule", header_line]
        lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\par\medskip"]
    return "\n".join([*lines, rf"\caption{{{escape(legend(result))}}}", r"\end{table*}"]) + "\n"


def as_csv(result: Result) -> str:
    """Every figure at full precision, a system a line."""
    rows = []
    for system in result["systems"]:
        name = system["name"]
        # A spreadsheet would run a name that begins like a formula.
        row = {"system": f"'{name}" if name.lstrip()[:1] in "=+-@" else name}
        for key, value in system.items():
            if key == "scores":
                row |= {f"{k}_{part}": value[k][part] for k in value for part in ("mean", "std")}
            elif key in _COMPARISONS:
                row |= {f"{key}_{part}": number for part, number in value.items()}
            elif key != "name":
                row[key] = value
        rows.append(row)
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list({key: None for row in rows for key in row}), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()

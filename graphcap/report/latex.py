"""An ablation's result as the one table of a paper."""

import re
import unicodedata
from typing import Any

from graphcap.metrics.table import TABLE
from graphcap.metrics.titles import TITLES
from graphcap.report.tables import Result, baseline_title, column_decimals, title_of

_USUAL = ("bleu_1", *(row.key for row in TABLE.values()))
_LOWER_IS_BETTER = {"chair_i", "chair_s"}
_MARKS = {
    "versus_baseline": (r"\dagger", "the baseline"),
    "versus_intact": (r"\ddagger", "the same system with intact graphs"),
}
_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    **{character: f"{{{character}}}" for character in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "∞": r"$\infty$",
}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ":  # pdfLaTeX has Greek only in formulas.
    _name = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _ESCAPES[_letter] = f"$\\{_name.title() if _letter.isupper() else _name}$"


def _escape(text: str) -> str:
    escaped = "".join(_ESCAPES.get(character, character) for character in " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", escaped)


def _columns(result: Result) -> list[str]:
    """Those that papers report, then plug-ins' scores, and always the tested one."""
    found = [key for system in result["systems"] for key in system["scores"]]
    keys = [key for key in _USUAL if key in found]
    keys += [key for key in found if key not in TITLES and key not in _LOWER_IS_BETTER]
    return list(dict.fromkeys([*keys, result["metric"]]))


def _marks(system: dict[str, Any]) -> list[str]:
    return [kind for kind in _MARKS if system.get(kind, {}).get("significant")]


def _column(result: Result, key: str) -> list[str]:
    """Means that print alike are bold alike. The tested column has spreads and marks."""
    systems, digits = result["systems"], column_decimals(result, key)
    means = [round(s["scores"][key]["mean"], digits) for s in systems if key in s["scores"]]
    best = (min if key in _LOWER_IS_BETTER else max)(means) if len(means) > 1 else None
    cells = []
    for system in systems:
        score, beside = system["scores"].get(key), ""
        cell = f"{score['mean']:.{digits}f}".replace("-", "$-$") if score else "--"
        if score and round(score["mean"], digits) == best:
            cell = rf"\textbf{{{cell}}}"
        if key == result["metric"]:
            if score and score["std"] is not None:
                beside = rf"{{\scriptsize$\pm${score['std']:.{digits}f}}}"
            if marks := "".join(_MARKS[kind][0] for kind in _marks(system)):
                beside += f"$^{{{marks}}}$"
            cell += f" & {beside}"
        cells.append(cell)
    return cells


def _caption(result: Result) -> str:
    systems, metric = result["systems"], str(result["metric"])
    tested = _escape(TITLES.get(metric, metric))
    counts = [system["seeds"] for system in systems if system["seeds"]] or [1]
    low, high = min(counts), max(counts)
    seeds = f"{low}" if low == high else f"{low} to {high}"
    spread = f"means over {seeds} seeds, $\\pm$ one standard deviation" if high > 1 else "one seed"
    lines = [f"Results on {result['images']:,} {result['split']} images: {spread}."]
    if len(systems) > 1:
        lines.append("The best of each column is bold.")
    if result["comparisons"]:
        others = {"versus_baseline": _escape(baseline_title(result))}
        level = f"$p<{result['level']}$ over seeds and images, with Holm's correction"
        kinds = [kind for kind in _MARKS if any(kind in _marks(system) for system in systems)]
        keys = [f"$^{{{_MARKS[k][0]}}}$from {others.get(k, _MARKS[k][1])}" for k in kinds]
        lines.append(
            f"{tested} differs significantly ({level}): {', '.join(keys)}."
            if keys
            else f"No system's {tested} differs significantly from that of "
            f"{others['versus_baseline']} ({level})."
        )
    if result.get("graphs_from_captions"):
        lines.append("The input graphs come from the reference captions.")
    return " ".join(lines)


def as_latex(result: Result) -> str:
    """A `table*` that needs only booktabs. The result's notes are comments above it."""
    keys, tested = _columns(result), result["metric"]
    titles = {key: _escape(TITLES.get(key, key)) for key in keys}
    titles[tested] = rf"\multicolumn{{2}}{{c}}{{{titles[tested]}}}"
    names = [_escape(title_of(system)) for system in result["systems"]]
    rows = zip(names, *(_column(result, key) for key in keys), strict=True)
    alignment = "".join(r"r@{\,}l" if key == tested else "r" for key in keys)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *(f"% {' '.join(note.split())}" for note in result.get("notes", ())),
        r"\begin{table*}[t]",
        r"\centering\small\setlength{\tabcolsep}{5pt}",
        r"\setbox0\hbox{%",
        rf"\begin{{tabular}}{{l{alignment}}}",
        r"\toprule",
        " & ".join(["System", *titles.values()]) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}}%",
        r"\ifdim\wd0>\linewidth\ifdefined\resizebox",
        r"\setbox0\hbox{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
        r"\leavevmode\box0",
        rf"\caption{{{_caption(result)}}}",
        rf"\label{{tab:ablation-{result['split']}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"

"""The built-in caption metrics. Each function takes a `Corpus`, and gives unscaled scores."""

import re
from typing import NamedTuple


class Row(NamedTuple):
    key: str
    """Of the score that stands for the metric."""
    title: str
    function: str
    """As `module:function`, within graphcap. Its keywords are the metric's options."""
    reward: str | None
    """Likewise, what scores each sampled caption alone."""
    needs_graphs: bool = False


def _parsed(key: str, title: str, *, needs_graphs: bool = False) -> Row:
    """By name only, since the parser stands on this package."""
    function = f"parsing.caption_scores:{key}"
    return Row(key, title, function, function, needs_graphs)


_BLEU, _ROUGE, _CIDER = "metrics.bleu_score", "metrics.rouge", "metrics.cider"
TABLE = {
    "bleu": Row("bleu_4", "BLEU-4", f"{_BLEU}:corpus_bleu", f"{_BLEU}:sentence_bleu"),
    "meteor": Row("meteor", "METEOR", "metrics.java:meteor", None),
    "rouge": Row("rouge_l", "ROUGE-L", f"{_ROUGE}:rouge_l", f"{_ROUGE}:rouge_l"),
    "cider": Row("cider_d", "CIDEr-D", f"{_CIDER}:cider_d", f"{_CIDER}:cider_reward"),
    "spice": Row("spice", "SPICE", "metrics.spice_score:spice", None),
    "graph_f1": _parsed("graph_f1", "Graph F1"),
    "graph_soft": _parsed("graph_soft", "Graph soft"),
    "faithfulness": _parsed("faithfulness", "Faithfulness", needs_graphs=True),
    "completeness": _parsed("completeness", "Completeness", needs_graphs=True),
}
GROUPS = {"graph": ("graph_f1", "graph_soft", "faithfulness")}
"""A name for several. Where only one is wanted, it is the first."""

_TERM = re.compile(r"\s*(?:(\d*\.?\d+(?:e-\d+)?)\s*\*\s*)?(\w+)(\[[^]]*\])?\s*")


class Term(NamedTuple):
    """A built-in metric in a weighted sum. `options` are as written, with their brackets."""

    weight: float
    name: str
    options: str


def table_name(name: str) -> str:
    """`CIDEr` and `cider_d` as `cider`. A plug-in's name keeps its case."""
    spelled = name.strip().lower()
    names = {row.key: own for own, row in TABLE.items()} | {own: own for own in [*TABLE, *GROUPS]}
    return names.get(spelled, name)


def built_in_terms(name: str) -> list[Term]:
    """Of `cider`, `spice[jars=lib]` or `cider+0.5*faithfulness`. A plug-in has none."""
    terms = []
    for part in re.split(r"\+(?![^[]*\])", name):
        match = _TERM.fullmatch(part)
        if not match or (own := table_name(match[2])) not in (*TABLE, *GROUPS):
            return []
        terms.append(Term(float(match[1] or 1), own, match[3] or ""))
    return terms

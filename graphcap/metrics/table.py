"""The built-in caption metrics. Each function takes a `Corpus`, and gives unscaled scores."""

from typing import NamedTuple


class Row(NamedTuple):
    key: str
    """Of the score that stands for the metric."""
    title: str
    function: str
    """As `module:function`, within this package."""
    reward: str | None
    """Likewise, what scores each sampled caption alone."""
    needs_graphs: bool = False


TABLE = {
    "bleu": Row("bleu_4", "BLEU-4", "bleu_score:corpus_bleu", "bleu_score:sentence_bleu"),
    "meteor": Row("meteor", "METEOR", "java:meteor", None),
    "rouge": Row("rouge_l", "ROUGE-L", "rouge:rouge_l", "rouge:rouge_l"),
    "cider": Row("cider_d", "CIDEr-D", "cider:cider_d", "cider:cider_reward"),
    "spice": Row("spice", "SPICE", "java:spice", None),
}


def table_name(name: str) -> str:
    """`CIDEr` and `cider_d` as `cider`. A plug-in's name keeps its case."""
    spelled = name.strip().lower()
    return next((own for own, row in TABLE.items() if spelled in (own, row.key)), name)

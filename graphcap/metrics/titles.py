"""The scores as tables print them."""

import math

from graphcap.metrics.table import TABLE, built_in_terms

TITLES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in range(1, 5)},
    **{row.key: row.title for row in TABLE.values()},
    "map_50": "mAP@0.5",
    "set_match": "Set match",
    "tuple_f1": "Tuple F1",
    "chair_i": "CHAIRi",
    "object_recall": "Covered",
    "distinct": "Distinct",
}


def decimals(key: str, value: float) -> int:
    """One on the papers' scale. A plug-in has a scale of its own, and keeps three digits."""
    if key in TITLES or built_in_terms(key) or not value:
        return 1
    return max(2 - math.floor(math.log10(abs(value))), 1)

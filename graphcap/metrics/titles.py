"""The scores as tables print them."""

import math

from graphcap.metrics.table import TABLE

TITLES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in range(1, 5)},
    **{row.key: row.title for row in TABLE.values()},
    "map_50": "mAP@0.5",
    "chair_i": "CHAIRi",
    "object_recall": "Covered",
    "distinct": "Distinct",
}


def decimals(key: str, value: float) -> int:
    """One on the papers' scale. A plug-in has a scale of its own, and keeps three digits."""
    return 1 if key in TITLES or not value else max(2 - math.floor(math.log10(abs(value))), 1)

"""The scores' names as tables print them."""

TITLES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in range(1, 5)},
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider_d": "CIDEr-D",
    "spice": "SPICE",
    "map_50": "mAP@0.5",
    "chair_i": "CHAIRi",
    "object_recall": "Covered",
    "distinct": "Distinct",
}

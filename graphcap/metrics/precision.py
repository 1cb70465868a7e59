"""Mean average precision of detections at IoU 0.5, over all recall points as in PASCAL VOC."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from graphcap.graph.overlaps import pairwise_iou


def mean_average_precision(images: Iterable[tuple]) -> float:
    """A percentage. Each image is (gold labels, gold boxes, labels, boxes, scores)."""
    wanted = Counter[str]()
    guesses: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    for gold_labels, gold_boxes, labels, boxes, scores in images:
        wanted.update(gold_labels)
        overlaps = pairwise_iou(boxes, gold_boxes)
        taken = set()
        for place in np.argsort(-scores, kind="stable"):
            own = overlaps[place] * [label == labels[place] for label in gold_labels]
            hit = own.max(initial=0) >= 0.5 and own.argmax() not in taken
            if hit:
                taken.add(own.argmax())
            guesses[labels[place]].append((-scores[place], bool(hit)))
    total = 0.0
    for label, count in wanted.items():
        hits = np.array([hit for _, hit in sorted(guesses[label])], dtype=bool)
        precision = hits.cumsum() / np.arange(1, len(hits) + 1)
        total += np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / count
    return 100 * float(total) / max(len(wanted), 1)

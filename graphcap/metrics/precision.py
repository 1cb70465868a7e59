"""Mean average precision of detections at IoU 0.5, by pycocotools under PASCAL VOC's rules."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

# VOC takes the whole area under the curve, which these points miss by at most 0.005%.
_RECALLS = (np.arange(10_000) + 0.5) / 10_000


class _VocEval(COCOeval):
    def computeIoU(self, image: int, label: int) -> np.ndarray:
        """A detection may claim only the box that it overlaps most. COCO would try the next."""
        iou = np.atleast_2d(super().computeIoU(image, label))
        return iou * (iou == iou.max(1, keepdims=True)) if iou.size else np.empty(0)


def mean_average_precision(images: Iterable[tuple]) -> float:
    """A percentage. Each image is (gold labels, gold boxes, labels, boxes, scores)."""
    gold, found = defaultdict(list), defaultdict(list)
    for image, (gold_labels, gold_boxes, labels, boxes, scores) in enumerate(images):
        for label, box in zip(gold_labels, gold_boxes.tolist(), strict=True):
            gold[label].append((image, box, 1))
        for label, box, score in zip(labels, boxes.tolist(), scores.tolist(), strict=True):
            found[label].append((image, box, score))
    with redirect_stdout(StringIO()):  # Label by label, or it would visit each in every image.
        total = sum(_average_precision(gold[label], found[label]) for label in gold)
    return round(100 * total / max(len(gold), 1), 9)


def _average_precision(gold: list[tuple], found: list[tuple]) -> float:
    images = [{"id": image} for image in {row[0] for row in gold + found}]
    evaluation = _VocEval(_as_coco(gold, images), _as_coco(found, images), "bbox")
    params = evaluation.params
    params.iouThrs, params.recThrs = [0.5], _RECALLS
    params.areaRng, params.maxDets = [[0, 1]], [len(found)]
    evaluation.evaluate()
    evaluation.accumulate()
    return float(evaluation.eval["precision"].mean())


def _as_coco(rows: list[tuple], images: list[dict[str, int]]) -> COCO:
    annotations = [
        {"id": number, "image_id": image, "bbox": [x, y, right - x, bottom - y], "score": score}
        | {"category_id": 0, "area": 0, "iscrowd": 0}
        for number, (image, (x, y, right, bottom), score) in enumerate(rows, 1)
    ]
    coco = COCO()
    coco.dataset = {"images": images, "categories": [{"id": 0}], "annotations": annotations}
    coco.createIndex()
    return coco

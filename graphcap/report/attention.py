"""A picture of what the decoder attended to as it wrote each word."""

import math
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from graphcap.pipeline import Pipeline, Result
from graphcap.report.picture import LITERAL, Picture
from graphcap.runtime.errors import GraphcapError
from graphcap.vision.photos import Photo, thumbnail

_COLUMNS, _DARKEST = 6, 0.2


def draw_attention(pipeline: Pipeline, result: Result) -> Picture:
    """For a photo, a panel per word that lights up the boxes; for a graph, words against nodes."""
    account = pipeline.explain(result) if result.caption else {}
    if not account.get("weights"):
        raise GraphcapError(
            "There is no attention to draw: no caption, a decoder without any, or an encoder "
            "whose rows are not the nodes."
        )
    weights = np.array(account["weights"])
    if result.photo is None:
        return _table(account["words"], account["nodes"], weights)
    return _panels(account["words"], account["nodes"], weights, result.photo)


def _table(words: list[str], nodes: list[dict[str, Any]], weights: np.ndarray) -> Picture:
    picture = Picture(2 + 0.6 * len(words), 0.8 + 0.35 * len(nodes))
    axes = picture.subplots()
    picture.colorbar(axes.imshow(weights.T, cmap="Blues", vmin=0, vmax=1, aspect="auto"))
    axes.set_xticks(range(len(words)), words, **LITERAL)
    axes.set_yticks(range(len(nodes)), [node["label"] for node in nodes], **LITERAL)
    return picture


def _panels(
    words: list[str], nodes: list[dict[str, Any]], weights: np.ndarray, photo: Photo
) -> Picture:
    pixels = np.asarray(thumbnail(photo, 300)) / 255
    (height, width), rows = pixels.shape[:2], math.ceil(len(words) / _COLUMNS)
    boxes = (np.array([node["box"] for node in nodes]) * ([width, height] * 2)).round().astype(int)
    picture = Picture(12, rows * (12 / _COLUMNS * min(height / width, 1.5) + 0.6), photo=True)
    for place, (word, own) in enumerate(zip(words, weights, strict=True), 1):
        light = np.zeros((height, width, 1))
        for (x0, y0, x1, y1), weight in zip(boxes, own, strict=True):
            light[y0:y1, x0:x1] += weight
        axes = picture.add_subplot(rows, _COLUMNS, place)
        axes.imshow(pixels * (_DARKEST + (1 - _DARKEST) * light.clip(max=1)))
        x0, y0, x1, y1 = boxes[top := own.argmax()]
        axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color="gold"))
        axes.set_title(word, fontsize=14, **LITERAL)
        axes.set_xlabel(f"{nodes[top]['label']} {own[top]:.0%}", color="0.35", **LITERAL)
        axes.set(xticks=[], yticks=[], xlim=(0, width - 1), ylim=(height - 1, 0))
    return picture

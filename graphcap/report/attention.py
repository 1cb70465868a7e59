"""A picture of what the decoder attended to as it wrote each word."""

import math
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from graphcap.pipeline import Pipeline, Result
from graphcap.report.canvas import LITERAL, PAGE_WIDTH, QUIET, Picture, default_style
from graphcap.report.lettering import Style, font, measure, typeset
from graphcap.runtime.errors import GraphcapError
from graphcap.vision.photos import Photo, thumbnail

_COLUMNS, _DARKEST = 6, 0.2
_WORD, _LABEL = Style(8), Style(6.5)


@default_style()
def draw_attention(pipeline: Pipeline, result: Result) -> Picture:
    """A panel per word that lights up the photo's boxes or, without any, words against nodes."""
    account = pipeline.explain(result) if result.caption else {}
    if not account.get("weights"):
        raise GraphcapError(
            "There is no attention to draw: no caption, a decoder without any, or an encoder "
            "whose rows are not the nodes."
        )
    weights = np.array(account["weights"])
    if result.photo is None or not result.graph.box.any():
        return _table(account["words"], account["nodes"], weights)
    return _panels(account["words"], account["nodes"], weights, result.photo)


def _wrapped(text: str, style: Style) -> str:
    return "\n".join(line.text for line in typeset((text, style), width=74).lines)


def _table(words: list[str], nodes: list[dict[str, Any]], weights: np.ndarray) -> Picture:
    labels = [node["label"] for node in nodes]
    left, below = (max(measure(text, _WORD) for text in own) / 72 for own in (labels, words))
    size = 1 + left + 0.26 * len(words), 0.35 + 0.71 * below + 0.22 * max(len(nodes), 3)
    picture = Picture(*size, layout="constrained")
    axes, face = picture.subplots(), font("".join(words + labels), _WORD)
    image = axes.imshow(weights.T, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    picture.colorbar(image, ticks=[0, 0.5, 1], aspect=12).ax.tick_params(labelsize=_LABEL.size)
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(words)), words, font=face, **slanted, **LITERAL)
    axes.set_yticks(range(len(nodes)), labels, font=face, **LITERAL)
    return picture


def _panels(
    words: list[str], nodes: list[dict[str, Any]], weights: np.ndarray, photo: Photo
) -> Picture:
    pixels = np.asarray(thumbnail(photo, 300)) / 255
    (height, width), rows = pixels.shape[:2], math.ceil(len(words) / _COLUMNS)
    boxes = (np.array([node["box"] for node in nodes]) * ([width, height] * 2)).round().astype(int)
    side = PAGE_WIDTH / _COLUMNS
    size = PAGE_WIDTH, rows * (side * min(height / width, 1.5) + 0.4)
    picture = Picture(*size, photo=True, layout="constrained")
    for place, (word, own) in enumerate(zip(words, weights, strict=True), 1):
        light = np.zeros((height, width, 1))
        for (x0, y0, x1, y1), weight in zip(boxes, own, strict=True):
            light[y0:y1, x0:x1] += weight
        axes = picture.add_subplot(rows, _COLUMNS, place)
        axes.imshow(pixels * (_DARKEST + (1 - _DARKEST) * light.clip(max=1)))
        x0, y0, x1, y1 = boxes[top := own.argmax()]
        axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color="gold"))
        label = f"{nodes[top]['label']} {own[top]:.0%}"
        axes.set_title(_wrapped(word, _WORD), font=font(word, _WORD), pad=3, **LITERAL)
        axes.set_xlabel(_wrapped(label, _LABEL), font=font(label, _LABEL), color=QUIET, **LITERAL)
        axes.set(xticks=[], yticks=[], xlim=(0, width - 1), ylim=(height - 1, 0))
    return picture

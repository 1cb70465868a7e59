"""A figure at its printed size, and the drawing of texts, diagrams and photos on it."""

import io
import pathlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon, Rectangle
from matplotlib.path import Path
from PIL import Image

from graphcap.report.diagram import Diagram
from graphcap.report.excerpt import Excerpt
from graphcap.report.lettering import Block, Style, font, typeset
from graphcap.runtime.errors import GraphcapError

PAGE_WIDTH = 6.75
"""In inches, the text of a two-column paper."""
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # Labels are never formulas.
INK, QUIET = "0.1", "0.4"
NOTE = _TAG = Style(6.5)
_MARGIN = 2
# Publishers refuse Type 3 fonts, and hinting would widen the text that was measured.
_OUTPUT: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "pdf.use14corefonts": False}
_OUTPUT |= {"text.hinting": "no_hinting"}


def room_in(inches: float) -> float:
    """The points that a figure of this width has inside its margins."""
    if not inches >= 1:
        raise GraphcapError(f"A figure cannot be {inches} inches wide. Give a width of 1 or more.")
    return 72 * inches - 2 * _MARGIN


def picture_format(file: pathlib.Path) -> str:
    if (kind := file.suffix[1:].lower()) not in ("png", "jpg", "jpeg", "svg", "pdf"):
        raise GraphcapError(f"{file}: name a .png, .jpg, .svg or .pdf file.")
    return kind


@contextmanager
def default_style() -> Iterator[None]:
    """matplotlib's own settings for a while, whatever the caller's are."""
    with mpl.style.context("default"):
        yield


class Picture(Figure):
    """A figure, sized in inches, that saves with TrueType fonts and shows without pyplot."""

    def __init__(self, width: float, height: float, *, photo: bool = False, **options: Any) -> None:
        super().__init__(figsize=(width, height), dpi=300, **options)
        self.kind = "jpeg" if photo else "png"

    def savefig(self, fname: Any, **options: Any) -> None:
        # A PdfPages embeds its fonts when it closes, so it must keep to the caller's settings.
        with mpl.rc_context({} if isinstance(fname, PdfPages) else _OUTPUT):
            super().savefig(fname, **options)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, bytes]:
        options = {"quality": 88, "subsampling": 0} if self.kind == "jpeg" else {}
        self.savefig(encoded := io.BytesIO(), format=self.kind, dpi=130, pil_kwargs=options)
        return {f"image/{self.kind}": encoded.getvalue()}


class Canvas:
    """A picture whose coordinates are points, from its top left corner."""

    def __init__(self, width: float, height: float, *, photo: bool) -> None:
        size = width + 2 * _MARGIN, height + 2 * _MARGIN
        self.picture = Picture(size[0] / 72, size[1] / 72, photo=photo)
        self.axes = self.picture.add_axes((0, 0, 1, 1))
        self.axes.set(xlim=(-_MARGIN, width + _MARGIN), ylim=(height + _MARGIN, -_MARGIN))
        self.axes.set_axis_off()

    def text(self, block: Block, x: float, y: float, colour: str = INK, ha: str = "left") -> None:
        """`y` is the block's top."""
        for line in block.lines:
            face = font(line.text, line.style)
            self.axes.text(x, y + line.y, line.text, font=face, color=colour, ha=ha, **LITERAL)

    def rule(self, y: float, width: float) -> None:
        self.axes.plot([0, width], [y, y], color="0.75", linewidth=0.4)

    def diagram(self, diagram: Diagram, x: float, y: float) -> None:
        add, origin = self.axes.add_artist, np.array([x, y])
        for curve in diagram.curves:
            path = Path(curve + origin, [Path.MOVETO] + [Path.CURVE4] * (len(curve) - 1))
            add(PathPatch(path, fill=False, color=QUIET, linewidth=0.6))
        for head in diagram.heads:
            add(Polygon(head + origin, color=QUIET, linewidth=0.4))
        for shape in diagram.shapes:
            is_object, left, top = shape.node is not None, x + shape.x, y + shape.y
            add(
                FancyBboxPatch(
                    (left, top),
                    shape.width,
                    shape.height,
                    "round,pad=0,rounding_size=3",
                    facecolor=1 - 0.13 * (1 - np.array(to_rgb(shape.colour))),
                    edgecolor=shape.colour,
                    linewidth=0.8 if is_object else 0,
                )
            )
            top += (shape.height - shape.text.height) / 2
            self.text(shape.text, left + shape.width / 2, top, ha="center")

    def scene(
        self,
        part: Excerpt,
        pixels: Image.Image | None,
        frame: tuple[float, float, float, float],
        *,
        tags: bool = True,
    ) -> None:
        """The boxes on the photo, or on a blank. The `frame` is x, y, width and height."""
        (x, y, width, height), add = frame, self.axes.add_artist
        origin = np.array([x, y])
        if pixels is None:
            add(Rectangle((x, y), width, height, color="0.95", linewidth=0))
        else:
            extent = x, x + width, y + height, y
            self.axes.imshow(pixels, extent=extent, aspect="auto", interpolation="none")
        taken = np.empty((0, 4))
        for node, colour in zip(part.nodes, part.colours(), strict=True):
            if node.box is None or node.is_context:
                continue
            corner, far = np.reshape(node.box, (2, 2)) * (width, height)
            add(Rectangle(corner + origin, *(far - corner), fill=False, color=colour, linewidth=1))
            text = typeset((node.name, _TAG), width=min(90, width - 4))
            size = np.array([text.width + 3, text.height + 1])
            if tags and (spot := _free_spot(corner, far, size, taken, frame[2:])) is not None:
                taken = np.vstack([taken, [*spot, *(spot + size)]])
                add(Rectangle(spot + origin, *size, color=colour, linewidth=0, zorder=2))
                self.text(text, x + spot[0] + 1.5, y + spot[1] + 0.5, "white")


def _free_spot(
    corner: np.ndarray, far: np.ndarray, size: np.ndarray, taken: np.ndarray, bounds: Any
) -> np.ndarray | None:
    """Where a tag touches its box's top or bottom edge and no other tag, if it can."""
    (left, top), (right, bottom), (width, height) = corner, far, size
    rows = [top - height, top, bottom, bottom - height]
    if bottom - top > 4 * height:
        rows = [top, bottom - height, top - height, bottom]
    columns = [*np.linspace(left, max(left, right - width), 8), right - width]
    spots = np.array([(x, y) for y in rows for x in columns]).clip(0, np.subtract(bounds, size))
    meets = (spots[:, None] < taken[:, 2:]) & (spots[:, None] + size > taken[:, :2])
    return next(iter(spots[~meets.all(2).any(1)]), None)

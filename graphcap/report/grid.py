"""A paper's figure of examples: a row for each image, with its graph and each system's caption."""

from collections.abc import Sequence
from typing import NamedTuple

from graphcap.graph.scene_graph import SceneGraph
from graphcap.report.canvas import (
    INK,
    NOTE,
    PAGE_WIDTH,
    QUIET,
    Canvas,
    Picture,
    default_style,
    room_in,
)
from graphcap.report.diagram import lay_out
from graphcap.report.excerpt import excerpt
from graphcap.report.lettering import Style, typeset
from graphcap.vision.photos import Photo, thumbnail

_NAME, _CAPTION = Style(7, bold=True), Style(7)
_GAP, _LEADING, _OBJECTS = 10, 2, 7


class Example(NamedTuple):
    """`captions` are (system, caption) pairs."""

    graph: SceneGraph
    photo: Photo | None
    captions: list[tuple[str, str]]
    references: Sequence[str]


@default_style()
def draw_grid(examples: Sequence[Example], *, width: float = PAGE_WIDTH) -> Picture:
    """Columns of photos, graphs and captions. A column that no image fills is left out."""
    room = room_in(width)
    photos = [one.photo and thumbnail(one.photo, 450) for one in examples]
    photo_width = 0.19 * room if any(photos) else 0
    parts = [
        excerpt(one.graph, [caption for _, caption in one.captions], limit=_OBJECTS)
        for one in examples
    ]
    graph_room = (0.34 if photo_width else 0.45) * room
    diagrams = [lay_out(part, graph_room, 110) for part in parts]
    notes = [typeset((part.note, NOTE), width=graph_room) for part in parts]
    graph_x = photo_width and photo_width + _GAP
    graph_width = max([one.width for one in diagrams] + [note.width for note in notes])

    lines = [[*one.captions, *_referenced(one.references)] for one in examples]
    names = {name: typeset((name, _NAME), width=0.28 * room) for own in lines for name, _ in own}
    name_x = graph_x + (graph_width and graph_width + _GAP)
    text_x = name_x + max(block.width for block in names.values()) + 6
    texts = [
        [
            (name, typeset((text or "(no caption)", _CAPTION), width=max(room - text_x, 90)))
            for name, text in own
        ]
        for own in lines
    ]

    sizes = [_fitted(photo.size, photo_width) if photo else (0, 0) for photo in photos]
    steps = [[max(names[name].height, b.height) + _LEADING for name, b in own] for own in texts]
    graph_heights = [
        d.height + (n.height and n.height + 3) for d, n in zip(diagrams, notes, strict=True)
    ]
    heights = [
        max(size[1], sum(own), h) for size, own, h in zip(sizes, steps, graph_heights, strict=True)
    ]
    total_width = text_x + max(block.width for own in texts for _, block in own)
    canvas = Canvas(total_width, sum(heights) + _GAP * (len(heights) - 1), photo=any(photos))

    top = 0.0
    for row, height in enumerate(heights):
        middle, (across, down) = top + height / 2, sizes[row]
        if row:
            canvas.rule(top - _GAP / 2, total_width)
        if photo := photos[row]:
            frame = (photo_width - across) / 2, middle - down / 2, across, down
            canvas.scene(parts[row], photo, frame, tags=False)
        centre, y = graph_x + graph_width / 2, middle - graph_heights[row] / 2
        canvas.diagram(diagrams[row], centre - diagrams[row].width / 2, y)
        canvas.text(notes[row], centre, y + diagrams[row].height + 3, QUIET, "center")
        y = middle - (sum(steps[row]) - _LEADING) / 2
        for place, ((name, block), step) in enumerate(zip(texts[row], steps[row], strict=True)):
            colour = INK if place < len(examples[row].captions) else QUIET
            canvas.text(names[name], name_x, y, colour)
            canvas.text(block, text_x, y, colour)
            y += step
        top += height + _GAP
    return canvas.picture


def _referenced(texts: Sequence[str]) -> list[tuple[str, str]]:
    title = "References" if len(texts) > 1 else "Reference"
    return [("" if place else title, text) for place, text in enumerate(texts)]


def _fitted(size: tuple[int, int], side: float) -> tuple[float, float]:
    """Within a square."""
    return size[0] * side / max(size), size[1] * side / max(size)

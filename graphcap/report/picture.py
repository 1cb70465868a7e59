"""A picture of a graph, beside its boxes on the photo and above its caption."""

from graphcap.graph.scene_graph import SceneGraph
from graphcap.report.canvas import NOTE, PAGE_WIDTH, QUIET, Canvas, Picture, default_style, room_in
from graphcap.report.diagram import lay_out
from graphcap.report.excerpt import MAX_OBJECTS, excerpt
from graphcap.report.lettering import Style, typeset
from graphcap.vision.photos import Photo, thumbnail

_CAPTION = Style(9)
_GAP, _SCENE, _NOTE_WIDTH = 12, 215, 205


@default_style()
def draw(
    graph: SceneGraph,
    photo: Photo | None = None,
    caption: str = "",
    aspect: float = 4 / 3,
    *,
    width: float = PAGE_WIDTH,
    objects: int = MAX_OBJECTS,
) -> Picture:
    """A figure at its printed size. Of a large graph it draws the part that the caption names.

    Args:
        aspect: Width over height of the frame for the boxes, where there is no photo.
        width: The inches that it may take. A graph that needs more gets them.
        objects: A graph with more is large.
    """
    part, room = excerpt(graph, [caption], limit=objects), room_in(width)
    pixels = None if photo is None else thumbnail(photo, 1200)
    aspect = aspect if pixels is None else pixels.width / pixels.height
    has_scene = pixels is not None or any(node.box for node in part.nodes)
    scene_width, gap = min(_SCENE, _SCENE * aspect, room) * has_scene, _GAP * has_scene

    # The graph goes beside the scene, which gives way a little, or else below it.
    side_room = room - gap - 0.7 * scene_width
    diagram = lay_out(part, max(side_room, 1), 300)
    fits = max(diagram.width, _NOTE_WIDTH) <= side_room and diagram.height <= 400
    if is_beside := has_scene and fits:
        scene_width = min(scene_width, room - gap - max(diagram.width, _NOTE_WIDTH))
    else:
        diagram = lay_out(part, room, 300)
    scene_height = scene_width / aspect
    remark = part.note if part.nodes else "No objects."
    note = typeset((remark, NOTE), width=max(diagram.width, _NOTE_WIDTH))
    graph_width = max(diagram.width, note.width)
    graph_height = diagram.height + (note.height + 5 if note.lines else 0)

    if is_beside:
        body_width, body_height = scene_width + gap + graph_width, max(scene_height, graph_height)
    else:
        body_width, body_height = max(scene_width, graph_width), scene_height + gap + graph_height
    title = typeset((caption, _CAPTION), width=max(body_width, min(room, 240)))
    total_width = max(body_width, title.width)
    total_height = body_height + (title.height + 8 if title.lines else 0)
    canvas = Canvas(total_width, total_height, photo=pixels is not None)

    if is_beside:
        scene_x, scene_y = (total_width - body_width) / 2, (body_height - scene_height) / 2
        middle, top = scene_x + body_width - graph_width / 2, (body_height - graph_height) / 2
    else:
        scene_x, scene_y = (total_width - scene_width) / 2, 0
        middle, top = total_width / 2, scene_height + gap
    if has_scene:
        canvas.scene(part, pixels, (scene_x, scene_y, scene_width, scene_height))
    canvas.diagram(diagram, middle - diagram.width / 2, top)
    canvas.text(note, middle, top + graph_height - note.height, QUIET, "center")
    canvas.text(title, total_width / 2, total_height - title.height, ha="center")
    return canvas.picture

"""A picture of the boxes on the photo, beside the graph."""

import io
import re
import textwrap
from collections import defaultdict
from typing import Any

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle

from graphcap.graph.geometry import area
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.prefetch import HOST, to_device
from graphcap.vision.photos import Photo, thumbnail

MAX_OBJECTS, MAX_LINKS = 16, 30
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # Labels are never formulas.


class Picture(Figure):
    """A figure, sized in inches, that a notebook shows without pyplot."""

    def __init__(self, width: float, height: float, photo: bool = False) -> None:
        super().__init__(figsize=(width, height), layout="constrained")
        self.kind = "jpeg" if photo else "png"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, bytes]:
        options = {"quality": 88, "subsampling": 0} if self.kind == "jpeg" else {}
        self.savefig(encoded := io.BytesIO(), format=self.kind, dpi=85, pil_kwargs=options)
        return {f"image/{self.kind}": encoded.getvalue()}


def draw(
    graph: SceneGraph, photo: Photo | None = None, caption: str = "", aspect: float = 4 / 3
) -> Picture:
    """Of a large graph it draws the best connected objects and surest relations, and says so."""
    whole = to_device(graph, HOST)
    degree = whole.edge_index.flatten().bincount(minlength=whole.num_nodes)
    importance = whole.score * (1 + degree + area(whole.box))
    graph = whole.subgraph(importance.argsort(descending=True)[:MAX_OBJECTS].sort().values)
    graph = graph.edge_subgraph(graph.edge_score.argsort(descending=True, stable=True)[:MAX_LINKS])
    colours = [colormaps["Dark2"](node % 8) for node in range(graph.num_nodes)]

    figure = Picture(12, 5, photo is not None)
    left, right = figure.subplots(1, 2)
    _draw_boxes(left, graph, colours, photo, aspect)
    _draw_graph(right, graph, colours)
    figure.suptitle(textwrap.fill(caption, 100), fontsize=16, **LITERAL)
    if (graph.num_nodes, graph.num_edges) != (whole.num_nodes, whole.num_edges):
        shown = f"{graph.num_nodes} of {whole.num_nodes} objects"
        right.set_title(f"{shown}, {graph.num_edges} of {whole.num_edges} relations", fontsize=9)
    return figure


def _tag(axes: Axes, place: Any, text: str, colour: Any, style: str, **options: Any) -> Any:
    box = {"facecolor": colour, "edgecolor": "none", "boxstyle": style}
    return axes.text(
        place[0],
        place[1],
        textwrap.shorten(text, 30),
        color="white",
        bbox=box,
        **options,
        **LITERAL,
    )


def _draw_boxes(
    axes: Axes, graph: SceneGraph, colours: list[Any], photo: Photo | None, aspect: float
) -> None:
    pixels: Any = np.full((1, 1, 3), 0.94)
    if photo is not None:
        pixels = thumbnail(photo, 1200)
        aspect = pixels.width / pixels.height
    axes.imshow(pixels, extent=(0, 1, 1, 0), aspect=1 / aspect)
    for name, box, colour in zip(graph.numbered_names(), graph.box.tolist(), colours, strict=True):
        x0, y0, x1, y1 = box
        if x1 > x0:
            axes.add_patch(
                Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=colour, linewidth=2)
            )
            _tag(
                axes, (x0 + 0.005, y0 + 0.007), name, colour, "square,pad=0.2", va="top", fontsize=9
            )
    axes.set_axis_off()


def _layout(graph: SceneGraph) -> dict[int, np.ndarray]:
    """Linked objects lie only a little closer than others, which leaves room for the predicates."""
    links = nx.empty_graph(graph.num_nodes)
    links.add_edges_from(graph.edge_index.T.tolist())
    paths = dict(nx.shortest_path_length(links))
    distances = {i: {j: min(paths[i].get(j, 2), 3) ** 0.3 for j in links} for i in links}
    return nx.kamada_kawai_layout(links, distances) if len(links) > 1 else {0: np.zeros(2)}


def _draw_graph(axes: Axes, graph: SceneGraph, colours: list[Any]) -> None:
    places, roomy = _layout(graph), graph.num_nodes <= 8
    size = 12 if roomy else 9
    tags = [
        _tag(
            axes,
            places[node],
            name,
            colours[node],
            "round,pad=0.4",
            ha="center",
            va="center",
            fontsize=size,
        )
        for node, name in enumerate(graph.numbered_names())
    ]
    predicates = defaultdict(list)
    for subject, predicate, target in graph.relations():
        predicates[subject, target].append(re.sub(r"towards (\S+) degrees", r"\1°", predicate))
    for (subject, target), names in predicates.items():
        start, end = places[subject], places[target]
        bend = 0.25 if (target, subject) in predicates else 0.05
        arrow = FancyArrowPatch(
            tuple(start),
            tuple(end),
            patchA=tags[subject].get_bbox_patch(),
            patchB=tags[target].get_bbox_patch(),
            connectionstyle=f"arc3,rad={bend}",
            arrowstyle="-|>",
            mutation_scale=14,
            color="0.45",
            zorder=4,
        )
        axes.add_patch(arrow)
        middle = (start + end) / 2 + bend / 2 * (end - start)[::-1] * [1, -1]
        middle += [0, -0.13] if subject == target else 0
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        centred: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "fontsize": size - 2,
            "zorder": 5,
        }
        axes.text(
            middle[0],
            middle[1],
            "\n".join(names[:2] if roomy else names[:1]),
            bbox=backing,
            **centred,
            **LITERAL,
        )
    if not graph.num_nodes:
        axes.text(0, 0, "No objects", ha="center", color="0.45")
    axes.set(xlim=(-1.35, 1.35), ylim=(-1.15, 1.15), aspect="equal")
    axes.set_axis_off()

"""Lays a graph out, for pictures and pages alike. Lengths are in points, and y runs down.

A relation is a node between its two objects, so Graphviz keeps all texts and edges apart.
"""

import json
from functools import lru_cache
from typing import NamedTuple

import networkx as nx
import numpy as np
from pygraphviz import AGraph

from graphcap.report.excerpt import CONTEXT, Excerpt
from graphcap.report.lettering import Block, Style, typeset

NAME, ATTRIBUTE, PREDICATE = Style(7.5), Style(6.5, italic=True), Style(6.5)
_TEXT_WIDTH, _LONE_WIDTH, _GAP = 84, 200, 7

Size = tuple[float, float]
Link = tuple[int, int]


class Shape(NamedTuple):
    """An object or, without a `node`, a relation. `x` and `y` are its top left corner."""

    x: float
    y: float
    width: float
    height: float
    text: Block
    colour: str
    node: int | None


class Diagram(NamedTuple):
    """A curve is [1 + 3 n, 2], the points of n cubic Béziers. An arrow's head is [3, 2]."""

    width: float
    height: float
    shapes: list[Shape]
    curves: list[np.ndarray]
    heads: list[np.ndarray]


class _Placed(NamedTuple):
    """One connected component. `centres` is [objects + links, 2]."""

    size: Size
    centres: np.ndarray
    curves: list[np.ndarray]
    heads: list[np.ndarray]


_Component = tuple[list[Shape], _Placed]


def lay_out(part: Excerpt, width: float, height: float) -> Diagram:
    """Keeps to the width and the height as well as it can, and never shrinks the text."""
    shapes: dict[tuple[int, ...], Shape] = {}
    for place, (node, colour) in enumerate(zip(part.nodes, part.colours(), strict=True)):
        text = _text((node.name, NAME), (", ".join(node.attributes), ATTRIBUTE))
        shapes[place,] = Shape(0, 0, text.width + 8, text.height + 5, text, colour, place)
    for link, predicates in part.links.items():
        text = _text((", ".join(predicates), PREDICATE))
        shapes[link] = Shape(0, 0, text.width + 5, text.height + 2, text, CONTEXT, None)

    linked = nx.empty_graph(len(part.nodes))
    linked.add_edges_from(part.links)
    components = []
    groups = map(sorted, nx.connected_components(linked))
    for nodes in sorted(groups, key=lambda nodes: part.nodes[nodes[0]].label):
        links = [link for link in part.links if link[0] in nodes]
        own = [shapes[key] for key in (*zip(nodes), *links)]
        sizes = tuple((round(shape.width), round(shape.height)) for shape in own)
        ends = tuple((nodes.index(subject), nodes.index(target)) for subject, target in links)
        components.append((own, _fitted(sizes, ends, width, height)))

    return _packed(components, width)


def _packed(components: list[_Component], width: float) -> Diagram:
    """In centred rows, the tallest first. Lone objects fill rows of their own."""
    linked = sorted((c for c in components if len(c[0]) > 1), key=lambda c: -c[1].size[1])
    rows = _rows(linked, width)
    room = max([min(width, _LONE_WIDTH), *map(_row_width, rows)])
    rows += _rows([component for component in components if len(component[0]) == 1], room)
    result, y = Diagram(max(map(_row_width, rows), default=0), 0, [], [], []), 0.0
    for row in rows:
        x, height = (result.width - _row_width(row)) / 2, max(one.size[1] for _, one in row)
        for shapes, placed in row:
            origin = np.array([x, y + (height - placed.size[1]) / 2])
            for shape, centre in zip(shapes, (placed.centres + origin).tolist(), strict=True):
                left, top = centre[0] - shape.width / 2, centre[1] - shape.height / 2
                result.shapes.append(shape._replace(x=left, y=top))
            result.curves.extend(curve + origin for curve in placed.curves)
            result.heads.extend(head + origin for head in placed.heads)
            x += placed.size[0] + _GAP
        y += height + _GAP
    return result._replace(height=max(y - _GAP, 0))


def _rows(components: list[_Component], width: float) -> list[list[_Component]]:
    rows: list[list[_Component]] = []
    for component in components:
        if not rows or _row_width([*rows[-1], component]) > width:
            rows.append([])
        rows[-1].append(component)
    return rows


def _row_width(row: list[_Component]) -> float:
    return sum(placed.size[0] + _GAP for _, placed in row) - _GAP


@lru_cache(maxsize=1 << 14)
def _text(*paragraphs: tuple[str, Style]) -> Block:
    return typeset(*paragraphs, width=_TEXT_WIDTH)


@lru_cache(maxsize=1024)
def _fitted(
    sizes: tuple[Size, ...], links: tuple[Link, ...], width: float, height: float
) -> _Placed:
    """The first layout that fits, or else the one that comes closest."""
    if not links:
        return _Placed(sizes[0], np.array(sizes) / 2, [], [])

    def excess(placed: _Placed) -> float:
        return max(placed.size[0] / width, placed.size[1] / height)

    depths, tried = _depths(links), {}
    for direction, fold in (("LR", 0), ("TB", 0), ("LR", 4), ("LR", 3), ("LR", 2), ("LR", 1)):
        # A long path turns back after `fold` relations.
        ranks = [abs((depth + fold) % (2 * fold) - fold) if fold else depth for depth in depths]
        backward = tuple((ranks[a], depths[a]) > (ranks[b], depths[b]) for a, b in links)
        if (key := (direction, backward)) not in tried:
            tried[key] = _dot(sizes, links, direction, backward)
            if excess(tried[key]) <= 1:
                break
    return min(tried.values(), key=lambda placed: (placed.size[0] > width, excess(placed)))


def _depths(links: tuple[Link, ...]) -> list[int]:
    """For each object, the longest path that leads to it, once cycles are cut."""
    graph = nx.DiGraph(links)
    roots = sorted(graph, key=lambda node: graph.out_degree[node] - graph.in_degree[node])
    graph.add_edges_from((-1, node) for node in reversed(roots))
    depths = dict[int, int]()
    for node in reversed(list(nx.dfs_postorder_nodes(graph, -1))):
        depths[node] = 1 + max((depths.get(other, -1) for other in graph.pred[node]), default=-2)
    return [depths[node] for node in range(len(roots))]


def _dot(
    sizes: tuple[Size, ...], links: tuple[Link, ...], direction: str, backward: tuple[bool, ...]
) -> _Placed:
    """Graphviz sees only sizes, never a user's text. `backward` links run against the flow."""
    lines = [
        f"rankdir={direction} ranksep=0.17 nodesep=0.08",
        'node [shape=box fixedsize=true label=""] edge [arrowsize=0.4]',
        *(f"{n} [width={w / 72:.3f} height={h / 72:.3f}]" for n, (w, h) in enumerate(sizes)),
    ]
    for middle, ((subject, target), back) in enumerate(
        zip(links, backward, strict=True), len(sizes) - len(links)
    ):
        into = f"{middle} -> {subject}" if back else f"{subject} -> {middle}"
        out = f"{target} -> {middle} [dir=back]"
        lines += [
            f"{into} [dir=none]",
            out if back or subject == target else f"{middle} -> {target}",
        ]
    source = "digraph {\n" + "\n".join(lines) + "\n}"
    drawn = json.loads(AGraph(string=source).draw(format="json0", prog="dot"))
    *_, width, height = map(float, drawn["bb"].split(","))

    def points(texts: list[str]) -> np.ndarray:
        return np.array([text.split(",")[-2:] for text in texts], float) * (1, -1) + (0, height)

    curves, heads = [], []
    for edge in drawn["edges"]:
        curve = points(edge["pos"].split())
        if (end := edge["pos"][0]) in "se":  # The arrow's tip comes first.
            tip, curve = curve[0], curve[1:]
            base = curve[0 if end == "s" else -1]
            side = (tip - base)[::-1] * (0.36, -0.36)
            heads.append(np.array([tip, base + side, base - side]))
        curves.append(curve)
    return _Placed((width, height), points([n["pos"] for n in drawn["objects"]]), curves, heads)

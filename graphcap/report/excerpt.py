"""The part of a graph that is drawn: all of a small one, and what captions say of a large one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from graphcap.graph.geometry import area
from graphcap.graph.labels import numbered
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.grounding import ObjectFinder
from graphcap.text.tokenizer import DEFAULT_TOKENIZER

MAX_OBJECTS = 20
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#b8508a", "#c98a00"),
    *("#7a5195", "#2b9fd0", "#c22f3d", "#6b8e23", "#8c564b"),
)
CONTEXT = "#8a8a8a"
_LINKS_PER_OBJECT = 3
_NAMESAKES = 3  # The objects that stand for a plural.
_PLURALS = ("s", "men", "people", "children", "cattle", "sheep")


class Node(NamedTuple):
    """`box` is None where there is none. Context is what the captions do not name."""

    name: str
    label: str
    box: list[float] | None
    attributes: list[str]
    is_context: bool


class Excerpt(NamedTuple):
    """`links` has the predicates of each (subject, object). `note` says what is left out."""

    nodes: list[Node]
    links: dict[tuple[int, int], list[str]]
    note: str = ""

    def colours(self) -> list[str]:
        """An object with a box has a colour of its own, which ties the two. Others share one."""
        own = COLOURS if all(node.box for node in self.nodes) else COLOURS[1:]
        return [
            CONTEXT if node.is_context else own[place % len(own)] if node.box else COLOURS[0]
            for place, node in enumerate(self.nodes)
        ]


def excerpt(
    graph: SceneGraph, captions: Sequence[str] = (), *, limit: int = MAX_OBJECTS
) -> Excerpt:
    """The whole graph, if it has at most `limit` objects and three times as many linked pairs."""
    labels, boxes = graph.object_names(), graph.box.tolist()
    nodes = [
        Node(label, label, box if any(box) else None, [], False)
        for label, box in zip(labels, boxes, strict=True)
    ]
    for node, name in dict.fromkeys(graph.attributes()):
        nodes[node].attributes.append(name)
    links = defaultdict(list)
    ranked = sorted(
        zip(graph.relations(), graph.edge_score.tolist(), strict=True), key=lambda pair: -pair[1]
    )
    for subject, predicate, target in dict.fromkeys(relation for relation, _ in ranked):
        angle = re.fullmatch(r"towards (\S+) degrees", predicate)  # Of the spatial view.
        links[subject, target].append(f"{angle[1]}°" if angle else predicate)
    part = whole = Excerpt(nodes, dict(links))
    if len(nodes) > limit or len(links) > _LINKS_PER_OBJECT * limit:
        salience = (graph.score * (1 + area(graph.box))).tolist()
        part = _part(whole, _Mentions(captions, labels), salience, limit)
    return part._replace(nodes=_numbered(part.nodes), note=_note(part, whole))


class _Mentions:
    """What some captions say, whatever the number or the tense."""

    def __init__(self, captions: Sequence[str], labels: Sequence[str]) -> None:
        words = [word for text in captions for word in DEFAULT_TOKENIZER.tokenize(text)]
        self.stems, finder = set(map(_stem, words)), ObjectFinder(labels)
        names = set(finder.mentions(words))
        self.groups = {
            label: _stem(label) for label in labels if label in names or self.says(label)
        }
        # A synonym counts only if no label is said outright: "a man" is not the woman.
        kinds = {finder.kind[name] for name in names} - set(map(finder.kind.get, self.groups))
        self.groups |= {label: kind for label in labels if (kind := finder.kind[label]) in kinds}
        plurals = [word for word in words if word.endswith(_PLURALS)]
        many = finder.mentions(plurals)
        # How many objects of each group are meant. "A man and a woman" are two persons.
        self.counts = Counter(finder.kind[name] for name in names if finder.kind[name] in kinds)
        for group in (*map(_stem, plurals + many), *(finder.kind[name] for name in many)):
            self.counts[group] = _NAMESAKES

    def says(self, phrase: str) -> bool:
        words = DEFAULT_TOKENIZER.tokenize(phrase)
        return bool(words) and self.stems.issuperset(map(_stem, words))

    def said(self, phrases: Sequence[str]) -> list[str]:
        return list(filter(self.says, phrases))


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(ing|es|s|e)$", "", word)


class _Selection:
    """Grows a set of objects along their relations."""

    def __init__(self, whole: Excerpt, mentions: _Mentions, salience: list[float]) -> None:
        self.nodes, self.mentions, self.kept = whole.nodes, mentions, list[int]()
        self.groups = [mentions.groups.get(node.label) for node in self.nodes]
        self.weights: list[dict[int, int]] = [{} for _ in self.nodes]
        for (a, b), predicates in whole.links.items():
            said = bool(self.groups[a] and self.groups[b] and mentions.said(predicates))
            self.weights[a][b] = self.weights[b][a] = max(1 + said, self.weights[a].get(b, 0))
        self.prominence = [
            s * (1 + len(own)) for s, own in zip(salience, self.weights, strict=True)
        ]

    def ties(self, place: int) -> int:
        return sum(self.weights[place].get(other, 0) for other in self.kept)

    def add_named(self, limit: int) -> None:
        """Of several men, the one with the caption's attributes and relations."""
        groups, taken = self.groups, Counter[str | None]()

        def fit(place: int) -> tuple[float, ...]:
            merit = len(self.mentions.said(self.nodes[place].attributes)) + 2 * self.ties(place)
            merit += sum(weight for other, weight in self.weights[place].items() if groups[other])
            return -taken[groups[place]], merit, self.prominence[place]

        left = [place for place, group in enumerate(groups) if group]
        while left and len(self.kept) < limit:
            self.kept.append(best := max(left, key=fit))
            taken[group := groups[best]] += 1
            is_full = taken[group] >= self.mentions.counts[group or ""]
            left = [n for n in left if n != best and not (is_full and groups[n] == group)]

    def add_neighbours(self, limit: int) -> None:
        near = [n for n, group in enumerate(self.groups) if not group and self.ties(n)]
        near.sort(key=lambda place: (-self.ties(place), -self.prominence[place]))
        self.kept += near[: max(limit - len(self.kept), 0)]

    def add_prominent(self, limit: int) -> None:
        left, taken = list(range(len(self.nodes))), Counter[str]()

        def rank(place: int) -> tuple[float, ...]:
            return -taken[self.nodes[place].label], self.ties(place) > 0, self.prominence[place]

        while left and len(self.kept) < limit:
            self.kept.append(best := max(left, key=rank))
            taken[self.nodes[best].label] += 1
            left.remove(best)


def _part(whole: Excerpt, mentions: _Mentions, salience: list[float], limit: int) -> Excerpt:
    """The objects that are named, and some of their neighbours. Without any, the best linked."""
    selection = _Selection(whole, mentions, salience)
    selection.add_named(limit)
    if named := set(selection.kept):
        selection.add_neighbours(min(limit, max(round(0.4 * limit), 5)))
    else:
        selection.add_prominent(round(0.6 * limit))
    context = set(selection.kept) - named if named else set()

    # One link for each pair of objects. One of the context gets two, to named ones.
    position = {place: order for order, place in enumerate(selection.kept)}
    links: dict[tuple[int, int], list[str]] = {}
    said = {
        pair: mentions.said(predicates)
        for pair, predicates in whole.links.items()
        if position.keys() >= set(pair) and not context.issuperset(pair)
    }
    uses = Counter[int]()
    for a, b in sorted(said, key=lambda pair: (len(context.intersection(pair)), not said[pair])):
        is_spare = all(uses[node] < 2 for node in context & {a, b})
        if is_spare and (position[b], position[a]) not in links and len(links) < limit:
            uses.update((a, b))
            links[position[a], position[b]] = said[a, b] or whole.links[a, b][:1]
    nodes = []
    for place in selection.kept:
        node = whole.nodes[place]
        attributes = mentions.said(node.attributes) if named else node.attributes[:2]
        is_context = place in context
        nodes.append(
            node._replace(attributes=[] if is_context else attributes, is_context=is_context)
        )
    return Excerpt(nodes, links)


def _numbered(nodes: list[Node]) -> list[Node]:
    names = numbered([node.label for node in nodes])
    return [node._replace(name=name) for node, name in zip(nodes, names, strict=True)]


def _note(part: Excerpt, whole: Excerpt) -> str:
    def counts(one: Excerpt) -> dict[str, int]:
        return {
            "objects": len(one.nodes),
            "relations": sum(map(len, one.links.values())),
            "attributes": sum(len(node.attributes) for node in one.nodes),
        }

    if (shown := counts(part)) == (totals := counts(whole)):
        return ""
    shares = [
        f"{shown[kind]} of {total:,} {kind}"
        for kind, total in totals.items()
        if shown[kind] < total
    ]
    grey = ["Grey objects are context."] * any(node.is_context for node in part.nodes)
    return "\n".join([f"Shown: {', '.join(shares)}.", *grey])

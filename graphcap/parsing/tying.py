"""Ties the things that captions name to an image's boxes, by name."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from graphcap.formats.records import NO_BOX, Box, ImageRecord, Object, Relation
from graphcap.graph.notation import PlainGraph
from graphcap.parsing.things import Fact, Nouns, Thing, find_things

Ties = dict[Thing, list[int]]
"""Each thing's positions among the boxes, or among the nodes."""


def set_parsed_graph(
    record: ImageRecord,
    parses: Sequence[PlainGraph],
    tally: Counter[str],
    *,
    keep_given: bool,
) -> None:
    """Gives a record the graph of its parsed captions, on those of its boxes that they name.

    With `keep_given`, its other boxes, its relations and its attributes stay too.
    """
    boxes = record.objects or []
    nouns = Nouns(item.label for item in boxes)
    things, facts = find_things(parses, nouns)
    ties = tie(things, facts, boxes, nouns)
    named = sorted({place for places in ties.values() for place in places})
    if keep_given:
        nodes = list(map(replace, boxes))
    else:
        nodes = [replace(boxes[place], attributes=()) for place in named]
        ties = {thing: list(map(named.index, places)) for thing, places in ties.items()}
        tally["objects dropped: the caption does not name them"] += len(boxes) - len(named)
        reason = "the graph has only what the caption says"
        tally[f"relations dropped: {reason}"] += len(record.relations or ())
        tally[f"attributes dropped: {reason}"] += sum(len(item.attributes) for item in boxes)
        record.relations = None

    # Last, so that its name stays on a box that several share, comes the smallest group.
    for thing in reversed(sorted(things, key=lambda thing: len(ties[thing]))):  # noqa: C413
        _name_nodes(thing, ties[thing], nodes)
    if boxes:
        tally["objects tied: a caption names their box"] += len(named)
        tally["objects without a box: no box has their name"] += sum(n.box == NO_BOX for n in nodes)
    record.objects = nodes
    record.relations = (record.relations or []) + [
        Relation(subject, predicate, target)
        for first, predicate, second in facts
        for subject, target in _pairs(ties[first], ties[second], nodes)
    ]


def tie(things: list[Thing], facts: list[Fact], boxes: Sequence[Object], nouns: Nouns) -> Ties:
    """Single things choose before groups, and those with few boxes to choose from first."""
    kinds = [nouns[item.label] for item in boxes]
    choices = {
        thing: [
            place
            for place, noun in enumerate(kinds)
            if noun.kind and noun.kind == thing.noun.kind and not noun.contradicts(thing.noun)
        ]
        for thing in things
    }
    ties: Ties = {}
    for thing in sorted(things, key=lambda thing: (_most(thing) != 1, len(choices[thing]))):
        taken = {place for other in ties if not thing.may_overlap(other) for place in ties[other]}
        free = [place for place in choices[thing] if place not in taken]
        if len(free) > 1:
            related = (s if o is thing else o for s, _, o in facts if thing in (s, o))
            near = [boxes[place].box for other in related for place in ties.get(other, ())]
            fits = {place: _fit(boxes[place], thing, near) for place in free}
            free.sort(key=fits.__getitem__, reverse=True)
        ties[thing] = free[: _most(thing)]
    return ties


def _most(thing: Thing) -> int | None:
    """How many boxes it can take."""
    return thing.count or (None if thing.noun.is_plural else 1)


def _fit(item: Object, thing: Thing, near: list[Box]) -> tuple[bool, float]:
    """The very name beats a synonym. Then a box is large, sure, and meets the related ones."""
    meeting = max((_overlap(item.box, box) for box in near), default=0)
    return item.label == thing.noun.singular, _area(item.box) * item.score * (0.1 + meeting)


def _area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def _overlap(a: Box, b: Box) -> float:
    """As a share of the smaller box."""
    shared = _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    return shared and shared / min(_area(a), _area(b))


def _name_nodes(thing: Thing, places: list[int], nodes: list[Object]) -> None:
    """A group with boxes becomes a node for each member. Adds the nodes that have no box."""
    members = max(len(places), thing.count or 1) if places else 1
    while len(places) < members:
        places.append(len(nodes))
        nodes.append(Object("", NO_BOX))
    for node in (nodes[place] for place in places):
        node.label = thing.noun.singular if members > 1 else thing.name
        attributes = thing.qualities if members > 1 else thing.attributes
        node.attributes = tuple(dict.fromkeys([*node.attributes, *attributes]))


def _pairs(subjects: list[int], targets: list[int], nodes: list[Object]) -> list[tuple[int, int]]:
    """Each member of either side with the nearest of the other: every rider has one horse."""
    if len(subjects) == len(targets) == 1:
        return [(subjects[0], targets[0])]

    def nearest(ones: list[int], others: list[int]) -> Iterator[tuple[int, int]]:
        for one in ones:
            distances = [(math.dist(nodes[one].box, nodes[n].box), n) for n in others if n != one]
            yield from [(one, min(distances)[1])] if distances else []

    return sorted({*nearest(subjects, targets), *((s, o) for o, s in nearest(targets, subjects))})

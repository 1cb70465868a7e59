"""The kinds of graph that one image gives a captioner to learn from.

A score of 1 marks a fact that a person gave. In a small or a predicted graph such a fact is always
in the caption, so the model learns to say it.
"""

from collections.abc import Sequence
from functools import cached_property
from random import Random

import numpy as np
import torch
from msgspec.structs import replace

from graphcap.captioning.phrases import literal_phrases
from graphcap.concepts.examples import Examples
from graphcap.concepts.run import ConceptRun
from graphcap.data.dataset import read_batch
from graphcap.data.graphs import objects_of, records_to_batch, relations_of
from graphcap.data.store import Store
from graphcap.formats.records import ITEM, NO_BOX, Box, ImageRecord, Object, Relation
from graphcap.graph.indexing import rank_in_group
from graphcap.graph.notation import PlainGraph
from graphcap.graph.scene_graph import SceneGraph
from graphcap.parsing.accounts import Account, Accounts
from graphcap.runtime.modes import random_from_torch
from graphcap.runtime.prefetch import HOST, to_device
from graphcap.text.forms import predicate_forms

FROM_PHOTOS = "predicted", "sparse", "edited"

_AS_WRITTEN, _BOXED_PHRASES, _UNBOXED_UNIONS, _EDITED_GOLD = 0.25, 0.25, 0.15, 0.2
_EDITS_PER_IMAGE, _MOST_STRANGERS, _FEW_OBJECTS = 2, 6, 3
_LARGE, _SMALL = (0.25, 0.95), (0.03, 0.3)
# As Visual Genome's workers put it: (shirt, on, man), (tail, of, dog).
_CONVERSES = {"wear": "on", "have": "of", "with": "of"}


class Lessons:
    """Each kind is a method from images to a batch with `captions`. It draws random numbers."""

    def __init__(self, store: Store, indices: np.ndarray, concepts: ConceptRun) -> None:
        self.store, self.indices, self.concepts = store, indices, concepts
        self.accounts = Accounts(store, indices, concepts.config.labels.parser, concepts.device)

    @cached_property
    def examples(self) -> Examples:
        return Examples(self.concepts, self.accounts, self.indices)

    def given(self, indices: np.ndarray) -> SceneGraph:
        """The store's own graphs."""
        graph = read_batch(self.store, indices, features=False)
        graph.captions = self.store.captions(indices)
        return graph

    def predicted(self, indices: np.ndarray) -> SceneGraph:
        """The concept model's graphs of the photos, which are imagined where there are none."""
        graph = to_device(self.examples.predicted(indices), HOST)
        graph.captions = self.store.captions(indices)
        return graph

    def sparse(self, indices: np.ndarray) -> SceneGraph:
        """A few objects of each: all that a photo unlike the training data may give."""
        graph = self.predicted(indices)
        kept = torch.randint(1, _FEW_OBJECTS + 1, (len(graph),))[graph.batch]
        rank = rank_in_group(graph.batch, graph.score + torch.rand(graph.num_nodes) / 2)
        return graph.subgraph(rank < kept)

    def edited(self, indices: np.ndarray) -> SceneGraph:
        """Predicted graphs, with facts of one caption put in as a user would."""
        draw, records = random_from_torch(), []
        make = self.given if draw.random() < _EDITED_GOLD else self.predicted
        for index, record in zip(indices.tolist(), _records(make(indices)), strict=True):
            pairs = list(zip(record.captions, self.accounts[index].parses, strict=True))
            for caption, parse in draw.sample(pairs, min(len(pairs), _EDITS_PER_IMAGE)):
                objects = list(map(replace, record.objects or ()))
                records.append(_record(objects, [*(record.relations or ())], [caption]))
                self._edit(records[-1], parse, draw)
        return _batch(records)

    def parsed(self, indices: np.ndarray) -> SceneGraph:
        """Small graphs, as people write them, each with a caption that says just that."""
        draw, records = random_from_torch(), []
        for index, captions in zip(indices.tolist(), self.store.captions(indices), strict=True):
            for caption, parse in zip(captions, self.accounts[index].parses, strict=True):
                phrases = literal_phrases(caption, parse, as_written=draw.random() < _AS_WRITTEN)
                if not phrases:
                    continue
                text, graph = draw.choices(phrases, [n**2 for n in range(1, len(phrases) + 1)])[0]
                # Boxes alone are the `given` graphs, whose captions guess the rest.
                has_boxes = (graph.relations or graph.attributes) and draw.random() < _BOXED_PHRASES
                boxes = [_box(draw, _LARGE) if has_boxes else NO_BOX for _ in graph.objects]
                records.append(_record(list(map(Object, graph.objects, boxes)), [], [text]))
                _add_facts(records[-1], graph, range(len(boxes)))
        draw.shuffle(records)
        return _batch(records) if records else self.given(indices)

    def doubted(self, indices: np.ndarray) -> SceneGraph:
        """Those, looking like predictions. Without them a reward never meets a short caption."""
        graph, draw = self.parsed(indices), random_from_torch()
        boxes = [draw.choice([NO_BOX, _box(draw, _LARGE)]) for _ in range(graph.num_nodes)]
        for key in "score", "attribute_score", "edge_score":
            graph[key] = 0.3 + 0.69 * torch.rand_like(graph[key]).sqrt()
        return graph.replace(box=torch.tensor(boxes, dtype=torch.float).view(-1, 4))

    def merged(self, indices: np.ndarray) -> SceneGraph:
        """Dense graphs like Visual Genome's, from which a caption must choose.

        All the image's captions and boxes are in them, and other images' facts on small boxes.
        """
        draw, records = random_from_torch(), _records(self.given(indices))
        accounts = [self.accounts[index] for index in indices.tolist()]
        strangers = [parse for account in accounts for parse in account.parses]
        for record, account in zip(records, accounts, strict=True):
            has_boxes = draw.random() > _UNBOXED_UNIONS
            _merge(record, account, draw, has_boxes=has_boxes)
            for parse in draw.choices(strangers, k=has_boxes * draw.randint(0, _MOST_STRANGERS)):
                _attach(record, parse, draw)
            record.relations = [_reworded(relation, draw) for relation in record.relations or ()]
        return _batch(records)

    def _edit(self, record: ImageRecord, parse: PlainGraph, draw: Random) -> None:
        objects, nouns, taken = record.objects or [], self.accounts.nouns, dict[int, int]()
        record.objects, text = objects, record.captions[0].lower()

        def node_for(place: int) -> int:
            """The first node of that name or kind, which takes the name, or else a new one."""
            if place not in taken:
                name = parse.objects[place]
                free = [n for n in range(len(objects)) if n not in taken.values()]
                alike = [n for n in free if nouns[objects[n].label].sort == nouns[name].sort]
                names = name, nouns[name].singular
                named = [n for n in alike if objects[n].label in names]
                taken[place] = node = [*named, *alike, len(objects)][0]
                if not alike:
                    objects.append(Object(name, draw.choice([NO_BOX, _box(draw, _LARGE)])))
                elif not named:
                    objects[node].label = names[len(alike) > 1]
            return taken[place]

        facts: list[tuple] = [(place,) for place in range(len(parse.objects))]
        facts += 3 * [fact for fact in parse.attributes if fact[1] in text or fact[1].isdigit()]
        facts += 2 * [f for f in parse.relations if any(w in text for w in predicate_forms(f[1]))]
        for place, *fact in dict.fromkeys(draw.sample(facts, min(len(facts), draw.randint(1, 2)))):
            item = objects[node := node_for(place)]
            if not fact:
                item.score = 1.0
            elif len(fact) == 1:
                others = (name for name in item.attributes if name != fact[0])
                item.attributes = (*(name for name in others if draw.random() < 0.7), fact[0])
                scores = (item.attribute_scores or {}).items()
                item.attribute_scores = {name: score for name, score in scores if name != fact[0]}
            else:
                target, old = node_for(fact[1]), record.relations or ()
                record.relations = [r for r in old if {r.subject, r.object} != {node, target}]
                record.relations.append(Relation(node, fact[0], target))


def _record(objects: list[Object], relations: list[Relation], captions: list[str]) -> ImageRecord:
    """Without a size, so that its boxes stay in 0..1."""
    return ImageRecord(ITEM, 0, objects=objects, relations=relations, captions=captions)


def _records(graph: SceneGraph) -> list[ImageRecord]:
    objects = objects_of(graph, [_record([], [], [])] * len(graph))
    return list(map(_record, objects, relations_of(graph), graph.captions))


def _batch(records: Sequence[ImageRecord]) -> SceneGraph:
    graph = records_to_batch(records)
    graph.captions = [record.captions for record in records]
    return graph


def _box(draw: Random, sides: tuple[float, float]) -> Box:
    width, height = draw.uniform(*sides), draw.uniform(*sides)
    left, top = draw.uniform(0, 1 - width), draw.uniform(0, 1 - height)
    return left, top, left + width, top + height


def _attach(record: ImageRecord, graph: PlainGraph, draw: Random) -> None:
    """Another image's graph, often on an object that has relations: a desk holds many things."""
    ends = [end for own in record.relations or () for end in (own.subject, own.object)]
    objects, nodes = record.objects or [], []
    shared = draw.randrange(len(graph.objects) + 1) if ends else -1
    for place, name in enumerate(graph.objects):
        nodes.append(draw.choice(ends) if place == shared else len(objects))
        objects += [] if place == shared else [Object(name, _box(draw, _SMALL))]
    record.objects = objects
    _add_facts(record, graph, nodes)


def _add_facts(record: ImageRecord, graph: PlainGraph, nodes: Sequence[int]) -> None:
    objects, known = record.objects or [], record.relations or []
    for place, name in graph.attributes:
        if name not in objects[nodes[place]].attributes:
            objects[nodes[place]].describe(name)
    new = (Relation(nodes[first], name, nodes[second]) for first, name, second in graph.relations)
    record.relations = known + [relation for relation in new if relation not in known]


def _merge(record: ImageRecord, account: Account, draw: Random, *, has_boxes: bool) -> None:
    """One object for each name. As in Visual Genome, a man and a surfer may share a box."""
    given, objects, places = record.objects or [], list[Object](), dict[tuple[str, int], int]()
    boxes = [given[place].box for place in account.boxes]
    boxes += [_box(draw, _LARGE) for _ in account.kinds[len(boxes) :]]
    record.objects, record.relations, unnamed = objects, [], set(range(len(account.boxes)))
    for parse, nodes in zip(account.parses, account.nodes, strict=True):
        keys = [(name, parse.objects[:n].count(name)) for n, name in enumerate(parse.objects)]
        for key, own in zip(keys, nodes, strict=True):
            if places.setdefault(key, len(objects)) == len(objects):
                objects.append(Object(key[0], boxes[own[0]] if has_boxes else NO_BOX))
            unnamed.discard(own[0])
        _add_facts(record, parse, [places[key] for key in keys])
    objects += [given[account.boxes[node]] for node in sorted(unnamed) if has_boxes]


def _reworded(relation: Relation, draw: Random) -> Relation:
    if relation.predicate in _CONVERSES and draw.random() < 0.3:
        return Relation(relation.object, _CONVERSES[relation.predicate], relation.subject)
    forms = ("have", "has") if relation.predicate == "have" else predicate_forms(relation.predicate)
    return replace(relation, predicate=draw.choice(forms[:2]))

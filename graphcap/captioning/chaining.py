"""Joins short training graphs into longer ones, so that a model learns to say several relations.

a man riding a horse  +  the dog is in a field  =  a man riding a horse in a field
                                                or  a man riding a horse and in a field
                                                or  a man riding a horse and the dog is in a horse
                                                or  a man riding a horse and the dog is in a field
"""

import re
from typing import NamedTuple

import torch

from graphcap.graph.scene_graph import SceneGraph
from graphcap.text.forms import predicate_forms

_ARTICLE, _COPULA = re.compile(r"^(?:an?|the) "), re.compile(r"^(?:is|are) ")
_OF_THE_OBJECT, _OF_THE_SUBJECT, _SAME_OBJECT = 0.45, 0.75, 0.88
"""Cumulative shares of the first three kinds."""


class _Phrase(NamedTuple):
    """A caption that says its graph's one relation from the subject to the object."""

    text: str
    subject: int
    target: int
    tail: str
    """From the predicate on."""


def chained(
    graph: SceneGraph, captions: list[list[str]], rate: float
) -> tuple[SceneGraph, list[list[str]]]:
    """Lets this share of a batch's pairs of graphs become one, where their captions allow it.

    The second graph of a pair stays in the batch, empty.
    """
    names, captions, ptr = graph.object_names(), list(captions), graph.ptr.tolist()
    relations: list[list[tuple[int, str, int]]] = [[] for _ in captions]
    owners, node = graph.batch[graph.edge_index[0]].tolist(), list(range(len(names)))
    for owner, relation in zip(owners, graph.relations(), strict=True):
        relations[owner].append(relation)
    phrases = {
        place: phrase
        for place, (own, texts) in enumerate(zip(relations, captions, strict=True))
        if len(own) == len(texts) == 1 and (phrase := _phrase(texts[0], *own[0], names))
    }
    draws = torch.rand(len(captions) // 2, 2, device="cpu").tolist()
    for host, (chance, kind) in zip(range(0, len(captions), 2), draws, strict=False):
        first, second = phrases.get(host), phrases.get(host + 1)
        start, middle, end = ptr[host : host + 3]
        if (
            chance >= rate
            or not (first and second)
            or {*names[start:middle]} & {*names[middle:end]}
        ):
            continue
        if kind >= _SAME_OBJECT:
            text = f"{first.text} and {second.text}"
        elif kind >= _OF_THE_SUBJECT:
            node[second.target], before = (
                first.target,
                second.text.removesuffix(names[second.target]),
            )
            text = f"{first.text} and {before}{names[first.target]}"
        elif _ARTICLE.sub("", second.text).startswith(
            names[second.subject]
        ):  # No attribute is lost.
            node[second.subject] = first.target if kind < _OF_THE_OBJECT else first.subject
            text = f"{first.text} {'' if kind < _OF_THE_OBJECT else 'and '}{second.tail}"
        else:
            continue
        captions[host], captions[host + 1], ptr[host + 1] = [text], [], end
    moved = graph.label.new_tensor(node)
    graph = graph.replace(
        ptr=graph.ptr.new_tensor(ptr),
        edge_index=moved[graph.edge_index],
        attribute_node=moved[graph.attribute_node],
    )
    return graph.subgraph(moved == torch.arange(len(node), device=moved.device)), captions


def _phrase(
    caption: str, subject: int, predicate: str, target: int, names: list[str]
) -> _Phrase | None:
    text = caption.lower().rstrip(". ")
    tail = _COPULA.sub("", text.partition(f"{names[subject]} ")[2])
    is_in_order = tail.startswith(f"{predicate_forms(predicate)[:2][-1]} ")
    fits = is_in_order and subject != target and tail.endswith(f" {names[target]}")
    return _Phrase(text, subject, target, tail) if fits else None

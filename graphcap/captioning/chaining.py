"""Joins short training graphs into longer ones, so that a model learns to say several relations.

a man riding a horse  +  the dog is in a field  =  a man riding a horse in a field
a man riding a horse  +  woman wearing a hat    =  a man riding a horse and wearing a hat
"""

import re

import torch

from graphcap.graph.scene_graph import SceneGraph
from graphcap.text.forms import predicate_forms

_ARTICLE, _COPULA = re.compile(r"^(?:an?|the) "), re.compile(r"^(?:is|are) ")
_OF_THE_SUBJECT = 0.4


def chained(
    graph: SceneGraph, captions: list[list[str]], rate: float
) -> tuple[SceneGraph, list[list[str]]]:
    """Lets this share of a batch's pairs of graphs become one, where their captions allow it.

    The second graph's first object gives way to an end of the first's last relation. The second
    graph stays in the batch, empty.
    """
    names = graph.object_names()
    relations: list[list[tuple[int, str, int]]] = [[] for _ in captions]
    for owner, relation in zip(
        graph.batch[graph.edge_index[0]].tolist(), graph.relations(), strict=True
    ):
        relations[owner].append(relation)
    captions, ptr, node = list(captions), graph.ptr.tolist(), list(range(len(names)))
    draws = torch.rand(len(captions) // 2, 2, device="cpu").tolist()
    for host, (chance, end) in zip(range(0, len(captions), 2), draws, strict=False):
        donor = host + 1
        if chance >= rate or not all(
            len(captions[g]) == len(relations[g]) == 1 for g in (host, donor)
        ):
            continue
        [(subject, verb, target)], [(head, next_verb, _)] = relations[host], relations[donor]
        first, second = (captions[g][0].lower().rstrip(". ") for g in (host, donor))
        tail = _tail(_ARTICLE.sub("", second), names[head], next_verb)
        is_in_order = _tail(first[max(first.find(names[subject]), 0) :], names[subject], verb)
        repeats = {*names[ptr[host] : ptr[donor]]} & {*names[ptr[donor] : ptr[donor + 1]]} - {
            names[head]
        }
        if tail and is_in_order and first.endswith(names[target]) and not repeats:
            node[head], joint = (subject, " and ") if end < _OF_THE_SUBJECT else (target, " ")
            captions[host], captions[donor] = [first + joint + tail], []
            ptr[donor] = ptr[donor + 1]
    moved = graph.label.new_tensor(node)
    graph = graph.replace(
        ptr=graph.ptr.new_tensor(ptr),
        edge_index=moved[graph.edge_index],
        attribute_node=moved[graph.attribute_node],
    )
    return graph.subgraph(moved == torch.arange(len(node), device=moved.device)), captions


def _tail(text: str, subject: str, predicate: str) -> str | None:
    """What follows the subject and any "is", if the text says the subject and then the predicate."""
    rest = text.removeprefix(f"{subject} ")
    tail = _COPULA.sub("", rest)
    forms = predicate_forms(predicate)
    return tail if rest != text and tail.startswith(f"{forms[min(1, len(forms) - 1)]} ") else None

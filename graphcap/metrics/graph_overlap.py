"""How far a caption's graph overlaps those of its references."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from graphcap.graph.notation import PlainGraph
from graphcap.metrics.lexicon import are_synonyms, converse, read_graph, split_verb

Fact = tuple[str, ...]
"""(object,), (object, attribute) or (subject, predicate, object)."""


def facts_of(graph: PlainGraph) -> set[Fact]:
    """`tennis player` also gives an attribute, and `sit on` the attribute `sit` and an `on`."""
    objects, relations, attributes = read_graph(graph)
    facts: set[Fact] = {(noun.name,) for noun in objects}
    facts |= {(noun.name, modifier) for noun in objects for modifier in noun.modifiers}
    facts |= {(objects[node].name, attribute) for node, attribute in attributes}
    for subject, predicate, target in relations:
        first, (verb, rest), second = (
            objects[subject].name,
            split_verb(predicate),
            objects[target].name,
        )
        relation = first, rest, second
        facts.add(min(relation, (second, back, first)) if (back := converse(rest)) else relation)
        if verb:
            facts.add((first, verb))
    return facts


@lru_cache(maxsize=1 << 16)
def _agree(first: Fact, second: Fact) -> bool:
    if len(first) != len(second) or (len(first) == 3 and first[1] != second[1]):
        return False
    return all(map(are_synonyms, first, second))


def _f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision and recall else 0.0


def fact_f1(said: Collection[Fact], true: Collection[Fact]) -> float:
    """The F1 of the facts on each side that have a synonymous one on the other."""
    pairs = [(ours, theirs) for ours in said for theirs in true if _agree(ours, theirs)]
    if not pairs:
        return 0.0
    ours, theirs = map(set, zip(*pairs, strict=True))
    return _f1(len(ours) / len(said), len(theirs) / len(true))


def phrases_of(graph: PlainGraph) -> list[str]:
    """Its facts as `dog`, `brown dog` and `dog sit on bench`."""
    objects, relations, attributes = graph
    described = [f"{name} {objects[node]}" for node, name in attributes]
    related = [f"{objects[first]} {name} {objects[second]}" for first, name, second in relations]
    return list(dict.fromkeys([*objects, *described, *related]))


def soft_f1(said: np.ndarray, true: np.ndarray) -> float:
    """For [facts, width] unit vectors, the F1 of each one's best cosine with the other side."""
    if not (len(said) and len(true)):
        return 0.0
    cosines = (said @ true.T).clip(0, 1)
    return _f1(float(cosines.max(1).mean()), float(cosines.max(0).mean()))

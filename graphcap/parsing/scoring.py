"""Parses against gold graphs, by the two scores of FACTUAL (Li et al., 2023).

Labels must be equal as written: FACTUAL's own scorer also takes plurals and WordNet's synonyms.
"""

from collections.abc import Sequence

from graphcap.graph.notation import PlainGraph


def tuples(graph: PlainGraph) -> set[tuple[str, ...]]:
    """(object,), (object, attribute) and (subject, predicate, object), by name."""
    names = graph.objects
    return (
        {(name,) for name in names}
        | {(names[node], attribute) for node, attribute in graph.attributes}
        | {(names[subject], name, names[target]) for subject, name, target in graph.relations}
    )


def parsing_scores(parses: Sequence[PlainGraph], golds: Sequence[PlainGraph]) -> dict[str, float]:
    """In percent: the parses that have exactly the gold facts, and their mean F1 over tuples."""
    pairs = [(tuples(parse), tuples(gold)) for parse, gold in zip(parses, golds, strict=True)]
    f1 = [2 * len(ours & gold) / (len(ours) + len(gold)) for ours, gold in pairs]
    return {
        "set_match": 100 * sum(ours == gold for ours, gold in pairs) / len(pairs),
        "tuple_f1": 100 * sum(f1) / len(pairs),
    }

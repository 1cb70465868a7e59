"""Which of a caption's facts a graph holds.

Each object of the caption is first tied to nodes of the graph, in the way that makes the most facts
true. So an attribute or a relation counts only on the object that has it.
"""

from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest

from graphcap.graph.notation import PlainGraph
from graphcap.metrics import lexicon
from graphcap.metrics.lexicon import SEVERAL, Noun, ReadGraph

Nodes = frozenset[int]
"""What an object of a caption refers to: one node, all that a plural names, or none."""

_BEAM = 32


def _amount(attribute: str) -> int:
    """How many it says that there are at least, or 0 if it is no count."""
    is_number = attribute.isdecimal() and len(attribute) < 4  # Not a year or a plate.
    return int(attribute) if is_number else 2 * (attribute == SEVERAL)


class Scene:
    """A graph, with all that its labels imply."""

    def __init__(self, graph: PlainGraph) -> None:
        self.objects, relations, attributes = lexicon.read_graph(graph)
        self.qualities = [set(noun.modifiers) for noun in self.objects]
        for node, name in attributes:
            words = () if "not" in name.split() else map(lexicon.read_attribute, name.split())
            self.qualities[node] |= {name, *words}  # What is light blue is blue.
        self.sizes = [
            max([1 + noun.is_plural, *map(_amount, own)])
            for noun, own in zip(self.objects, self.qualities, strict=True)
        ]
        self.links: list[dict[int, set[str]]] = [defaultdict(set) for _ in self.objects]
        for subject, predicate, target in relations:
            self.qualities[subject].add(predicate.partition(" ")[0])  # Who stands on it stands.
            self._link(subject, predicate, target)
            if predicate in ("in", "have") and self._is(target, "clothing"):
                self._link(subject, "wear", target)
            elif predicate == "on" and self._is(subject, "clothing") and self._is(target, "person"):
                self._link(target, "wear", subject)

    def _is(self, node: int, kind: str) -> bool:
        return kind in lexicon.generalisations(self.objects[node].name)

    def _link(self, subject: int, predicate: str, target: int) -> None:
        forth, back = lexicon.implications(predicate)
        self.links[subject][target] |= forth
        self.links[target][subject] |= back

    def named(self, said: Noun) -> list[int]:
        """The nodes that it may mean. A school bus may be a bus, but not a city bus."""
        return [
            node
            for node, (name, modifiers, _) in enumerate(self.objects)
            if lexicon.may_name(said.name, name)
            and (not (modifiers and said.modifiers) or self.qualities[node] & {*said.modifiers})
        ]

    def has(self, nodes: Nodes, attribute: str) -> bool:
        if amount := _amount(attribute):
            return sum(self.sizes[node] for node in nodes) >= amount
        words = {lexicon.read_attribute(word) for word in attribute.split() if word != "and"}
        return any(
            words <= own or any(lexicon.are_synonyms(attribute, quality) for quality in own)
            for own in map(self.qualities.__getitem__, nodes)
        )

    def relates(self, subjects: Nodes, predicate: str, targets: Nodes) -> bool:
        verb, rest = lexicon.split_verb(predicate)
        return any(
            predicate in said or (rest in said and verb in self.qualities[subject])
            for subject in subjects
            for target, said in self.links[subject].items()
            if target in targets
        )


def share_held(caption: PlainGraph, scene: Scene) -> float:
    """Of the caption's objects, attributes and relations. A caption without any has 0.

    A plural without a count is one more fact: that there are several.
    """
    said = lexicon.read_graph(caption)
    counted = {place for place, name in said.attributes if _amount(name)}
    plurals = {place for place, noun in enumerate(said.objects) if noun.is_plural}
    said.attributes.update((place, SEVERAL) for place in plurals - counted)
    if not said.objects:
        return 0.0
    return _most_held(said, scene) / sum(map(len, said))


def _most_held(said: ReadGraph, scene: Scene) -> int:
    """A beam search that ties one object after another. Two single objects never share a node."""
    named = [frozenset(scene.named(noun)) for noun in said.objects]
    beam: list[tuple[int, tuple[Nodes, ...], tuple[int, ...]]] = [(0, (), ())]
    for place in range(len(named)):
        options = _options(place, said, named, scene)
        earlier = [fact for fact in said.relations if max(fact[0], fact[2]) == place]
        extended = []
        for held, tied, taken in beam:
            extended.append((held, (*tied, frozenset()), taken))
            for own, nodes, single in options:
                if all(taken.count(node) < scene.sizes[node] for node in single):
                    ties = (*tied, nodes)
                    related = sum(scene.relates(ties[s], name, ties[t]) for s, name, t in earlier)
                    extended.append((held + own + related, ties, taken + single))
        beam = nlargest(_BEAM, extended, key=lambda state: state[0])
    return beam[0][0]


def _options(
    place: int, said: ReadGraph, named: list[Nodes], scene: Scene
) -> list[tuple[int, Nodes, tuple[int, ...]]]:
    """What an object may refer to, the likeliest first.

    Each comes after the number of its own facts that it holds, and before the node that it uses up.
    """
    attributes = [name for node, name in said.attributes if node == place]

    def own(nodes: Nodes) -> int:
        return 1 + sum(scene.has(nodes, name) for name in attributes)

    def possible_relations(nodes: Nodes) -> Iterator[bool]:
        for subject, name, target in said.relations:
            if place in (subject, target):
                ends = [nodes if end == place else named[end] for end in (subject, target)]
                yield scene.relates(ends[0], name, ends[1])

    if named[place] and any(_amount(name) > 1 for name in attributes):
        return [(own(named[place]), named[place], ())]
    singles = [frozenset({node}) for node in sorted(named[place])]
    best = nlargest(len(named) + 2, singles, lambda one: own(one) + sum(possible_relations(one)))
    return [(own(nodes), nodes, tuple(nodes)) for nodes in best]

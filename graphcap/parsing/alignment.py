"""Finds a gold graph's labels among the words of its sentence, to give the training targets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import product

from graphcap.graph.notation import PlainGraph
from graphcap.parsing.tagging import (
    GLUE,
    IS,
    VERB,
    Link,
    Role,
    Tagging,
    Word,
    apply_edit,
    find_edit,
)
from graphcap.parsing.words import base_forms, join_words, split_words

Span = tuple[int, int]
"""The first word and the head."""
Affinity = Mapping[tuple[str, str], float]

_MIN_SIMILARITY, _MIN_AFFINITY, _MAX_SPAN = 0.7, 0.04, 5
_NEVER_MENTIONS = {"a", "an", "the", "of", "on", "in", "is", "are", "and", "with", "'s", ","}


def align_all(sentences: Sequence[Sequence[str]], graphs: Sequence[PlainGraph]) -> list[Tagging]:
    """A label that resembles no word, as "2" for "two", goes to the word that it meets most."""
    together, words, labels = Counter[tuple[str, str]](), Counter[str](), Counter[str]()
    for sentence, graph in zip(sentences, graphs, strict=True):
        aligner = _Aligner(sentence, graph, {})
        spare = {aligner.words[place] for place in aligner.free}
        words.update(spare)
        labels.update(aligner.missing())
        together.update(product(spare, aligner.missing()))
    affinity = {
        (word, label): 2 * count / (words[word] + labels[label])  # Dice's coefficient.
        for (word, label), count in together.items()
    }
    return [_Aligner(*pair, affinity).tagging() for pair in zip(sentences, graphs, strict=True)]


class _Aligner:
    def __init__(self, sentence: Sequence[str], graph: PlainGraph, affinity: Affinity) -> None:
        self.words, self.graph = ("", *sentence), graph
        self.free = set(range(1, len(self.words)))
        labels = {*graph.objects, *(name for _, name in graph.attributes)}
        self.spans: dict[str, list[Span]] = {
            label: [] for label in sorted(labels, key=lambda label: (-len(label), label))
        }
        for label in self.spans:
            parts = tuple(split_words(label))
            for first in range(1, len(self.words)):
                if parts and self.words[first : first + len(parts)] == parts:
                    self._take(label, (first, first + len(parts) - 1))
        self._match_best(_MIN_SIMILARITY, self._similarities())
        self._match_best(_MIN_AFFINITY, self._affinities(affinity))
        if affinity and (implied := [name for name in self.missing() if name in graph.objects]):
            self.spans[implied[0]].append((0, 0))

    def missing(self) -> list[str]:
        return [label for label, spans in self.spans.items() if not spans]

    def _take(self, label: str, span: Span) -> None:
        if self.free.issuperset(places := range(span[0], span[1] + 1)):
            self.free.difference_update(places)
            self.spans[label].append(span)

    def _match_best(self, least: float, matches: Iterator[tuple[float, str, Span]]) -> None:
        for score, label, span in sorted(matches, reverse=True):
            if score >= least and not self.spans[label]:
                self._take(label, span)

    def _text(self, span: Span) -> str:
        return join_words(self.words[span[0] : span[1] + 1])

    def _similarities(self) -> Iterator[tuple[float, str, Span]]:
        for label, first, extra in product(self.missing(), self.free, range(_MAX_SPAN)):
            span = first, first + extra
            if span[1] in self.free and _NEVER_MENTIONS.isdisjoint(self.words[i] for i in span):
                glued = apply_edit(self._text(span), GLUE), apply_edit(label, GLUE)
                yield SequenceMatcher(None, *glued).ratio(), label, span

    def _affinities(self, affinity: Affinity) -> Iterator[tuple[float, str, Span]]:
        for label, place in product(self.missing(), self.free):
            if self.words[place] not in _NEVER_MENTIONS:
                yield affinity.get((self.words[place], label), 0), label, (place, place)

    def _mentions(self, node: int) -> list[Span]:
        """Objects of one name take its mentions in turn. A single object may be any of them."""
        name = self.graph.objects[node]
        if self.graph.objects.count(name) == 1:
            return self.spans[name]
        return self.spans[name][self.graph.objects[:node].count(name) :][:1] or self.spans[name]

    def _verb(self, predicate: str, subject: int, target: int) -> tuple[int, str]:
        """The word that a predicate begins with, best just before its target, and the template."""
        verb, space, rest = predicate.partition(" ")
        places = [
            place
            for place in range(1, len(self.words))
            if place not in (subject, target) and verb in base_forms(self.words[place])
        ]
        if not places or predicate == IS:
            return 0, predicate
        return min(places, key=lambda at: (at > target, abs(at - target))), VERB + space + rest

    def tagging(self) -> Tagging:
        words, links = [Word(text) for text in self.words], dict[tuple[int, int], Link]()

        def mark(span: Span, label: str, role: Role) -> int:
            first, head = span
            words[first:head] = [Word(text, Role.INSIDE) for text in self.words[first:head]]
            edit = find_edit(self._text(span), label)
            words[head] = Word(self.words[head], max(role, words[head].role), edit)
            return head

        names = self.graph.objects
        facts = [(s, name, names[t], self._mentions(t)) for s, name, t in self.graph.relations]
        facts += [(node, IS, name, self.spans[name]) for node, name in self.graph.attributes]
        for node, predicate, name, targets in facts:
            if pairs := list(product(self._mentions(node), targets)):
                source, end = min(pairs, key=lambda pair: _distance(pair, predicate))
                subject = mark(source, names[node], Role.OBJECT)
                target = mark(end, name, Role.ATTRIBUTE if predicate == IS else Role.OBJECT)
                link = Link(subject, target, *self._verb(predicate, subject, target))
                links.setdefault((subject, target), link)
        for node, name in enumerate(names):
            spans = self._mentions(node)
            if spans and not any(words[head].role == Role.OBJECT for _, head in spans):
                mark(spans[0], name, Role.OBJECT)
        return Tagging(words, list(links.values()))


def _distance(pair: tuple[Span, Span], predicate: str) -> tuple[bool, int]:
    """Attributes tend to come before their object, and targets after their subject."""
    gap = pair[1][1] - pair[0][1]
    return gap == 0, abs(gap) + 3 * ((gap > 0) == (predicate == IS))

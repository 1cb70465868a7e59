"""Beginnings of captions that say their graph word for word, and nothing else.

a man riding a horse on a sunny day  →  a man riding a horse, (man, ride, horse)
"""

from collections.abc import Iterator
from functools import lru_cache

from graphcap.graph.notation import PlainGraph
from graphcap.text.forms import attribute_forms, predicate_forms
from graphcap.text.tokenizer import DEFAULT_TOKENIZER

_GLUE = frozenset(["a", "an", "the", "is", "are", "and", "that", "his", "her", "its", "their"])


@lru_cache(maxsize=1 << 16)
def _spellings(label: str, is_predicate: bool = False) -> list[list[str]]:
    forms = predicate_forms(label) if is_predicate else attribute_forms(label)
    return [words for form in forms if (words := DEFAULT_TOKENIZER.tokenize(form))]


def _spans(words: list[str], spellings: list[list[str]], start: int, end: int) -> Iterator[range]:
    for place in range(start, end):
        for own in spellings:
            if own[0] == words[place] and words[place : min(place + len(own), end)] == own:
                yield range(place, place + len(own))


def literal_phrases(
    caption: str, parse: PlainGraph, *, as_written: bool = False
) -> list[tuple[str, PlainGraph]]:
    """The shortest first. Each ends on an object, and each relation reads from left to right.

    With `as_written`, labels are the caption's own words: "riding" and "two".
    """
    words, phrases, ends = DEFAULT_TOKENIZER.tokenize(caption), [], [0]
    relations, attributes, said = list[tuple[int, str, int]](), list[tuple[int, str]](), set[int]()

    def read(label: str, start: int, end: int, is_predicate: bool = False) -> str | None:
        if not (spans := list(_spans(words, _spellings(label, is_predicate), start, end))):
            return None
        said.update(spans[-1])
        return " ".join(words[place] for place in spans[-1]) if as_written else label

    for node, name in enumerate(parse.objects):
        if not (span := next(_spans(words, _spellings(name), ends[-1], len(words)), None)):
            break
        said.update(span)
        ends.append(span.stop)
        for label in (label for at, label in parse.attributes if at == node):
            if found := read(label, ends[node], span.start):
                attributes.append((node, found))
        for subject, label, _ in (r for r in parse.relations if r[0] < r[2] == node):
            if found := read(label, ends[subject + 1], span.start, is_predicate=True):
                relations.append((subject, found, node))
        if any(place not in said and words[place] not in _GLUE for place in range(span.stop)):
            break
        graph = PlainGraph(parse.objects[: node + 1], [*relations], [*attributes])
        phrases.append((" ".join(words[: span.stop]), graph))
    return phrases

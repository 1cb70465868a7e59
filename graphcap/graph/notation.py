"""Graphs as text, in FACTUAL's notation (Li et al., 2023). Nothing here needs torch.

    ( woman , feed , giraffe ) , ( giraffe , is , tall ) , ( dog ) , ( monkey , hug , monkey:1 )

`is` gives an attribute, a name alone an object without facts, and `:1` a second object of that
name. One name is otherwise one object, so `( tower , by , tower )` is a loop. Two additions let any
graph be written: a label in quotes is taken as it is, and `( man , is , doctor:0 )` is a relation,
since only objects are numbered.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphcap.graph.labels import clean_name
from graphcap.runtime.errors import GraphcapError

_BETWEEN_FACTS = re.compile(r"[\s,;.\[\]]*")
_QUOTED = re.compile(
    r"""\s*+(["'])((?:(?!\1)[^\\]|\\.)*+)\1\s*+(?::\s*(\d{1,9})\s*)?(?=[,)])""", re.DOTALL
)
_BARE = re.compile(r"[^(),]*")
_NUMBERED = re.compile(r"(.*[^\d ]) ?: ?(\d{1,9})")  # Not 3:15, which is a label.
_NEEDS_QUOTES = re.compile(r"""^$|^["']|[(),]""")
_FORMS = "Write (woman, feed, giraffe), (giraffe, is, tall) or (dog)."


class PlainGraph(NamedTuple):
    """A graph as lists. Relations and attributes refer to objects by position."""

    objects: Sequence[str]
    relations: Sequence[tuple[int, str, int]] = ()
    attributes: Sequence[tuple[int, str]] = ()


class _Term(NamedTuple):
    """One part of a fact. `name` and `number` are its reading as an object."""

    label: str
    name: str
    number: int | None


def read_notation(text: str) -> PlainGraph:
    """Objects come in the order of first mention, and labels in lower case unless they are quoted.

    Repeated facts are kept, and a blank text is an empty graph.
    """
    objects: list[str] = []
    nodes: dict[tuple[str, int], int] = {}
    relations, attributes = [], []

    def node(term: _Term) -> int:
        key = clean_name(term.name), term.number or 0
        if key not in nodes:
            nodes[key] = len(objects)
            objects.append(term.name)
        return nodes[key]

    for first, *rest in _facts(text):
        subject = node(first)
        if not rest:
            continue
        predicate, last = rest
        if predicate.label == "is" and last.number is None:
            attributes.append((subject, last.label))
        else:
            relations.append((subject, predicate.label, node(last)))
    return PlainGraph(objects, relations, attributes)


def write_notation(graph: PlainGraph) -> str:
    """Relations, attributes, then objects that have neither.

    `read_notation` gives the same graph back, with its objects in the order of first mention.
    """
    numbers: dict[int, int] = {}
    namesakes = Counter[str]()

    def mention(node: int, *, numbered: bool = False) -> str:
        name = graph.objects[node]
        if node not in numbers:
            numbers[node] = namesakes[key := clean_name(name)]
            namesakes[key] += 1
        if not (numbers[node] or numbered):
            return _written(name)
        return f"{_quoted(name) if name[-1:].isdecimal() else _written(name)}:{numbers[node]}"

    facts = [
        f"{mention(subject)} , {_written(name)} , {mention(target, numbered=name == 'is')}"
        for subject, name, target in graph.relations
    ]
    facts += [f"{mention(node)} , is , {_written(name)}" for node, name in graph.attributes]
    facts += [mention(node) for node in range(len(graph.objects)) if node not in numbers]
    return " , ".join(f"( {fact} )" for fact in facts)


def _written(label: str) -> str:
    is_plain = not _NEEDS_QUOTES.search(label) and _bare_term(label) == (label, label, None)
    return label if is_plain else _quoted(label)


def _quoted(label: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", label) + '"'


def _bare_term(text: str) -> _Term:
    label = clean_name(text)
    if numbered := _NUMBERED.fullmatch(label):
        return _Term(label, numbered[1], int(numbered[2]))
    return _Term(label, label, None)


def _facts(text: str) -> Iterator[list[_Term]]:
    end = 0
    while (start := _skip(_BETWEEN_FACTS, text, end)) < len(text):
        if text[start] != "(":
            raise _error(text, start, f"has text outside brackets. {_FORMS}")
        terms, end = [], start
        while text[end] != ")":
            term, end = _term(text, start, end + 1)
            terms.append(term)
        if len(terms) not in (1, 3):
            cure = _FORMS + " Put a label that has a comma in quotes." * (len(terms) > 3)
            raise _error(text, start, f"has a fact of {len(terms)} parts. {cure}")
        yield terms
        end += 1


def _term(text: str, fact: int, start: int) -> tuple[_Term, int]:
    """The term at `start`, of the fact that opens at `fact`, and the comma or bracket after it."""
    if quoted := _QUOTED.match(text, start):
        label = re.sub(r"\\(.)", r"\1", quoted[2], flags=re.DOTALL)
        return _Term(label, label, int(quoted[3]) if quoted[3] else None), quoted.end()
    end = _skip(_BARE, text, start)
    if text[end : end + 1] in ("", "("):
        cure = "Close it, or put a label that has a bracket in quotes."
        raise _error(text, fact, f"has a bracket that is not closed. {cure}")
    if not (term := _bare_term(text[start:end])).label:
        raise _error(text, fact, f"has a fact with an empty part. {_FORMS}")
    return term, end


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    return match.end() if (match := pattern.match(text, start)) else start


def _error(text: str, place: int, problem: str) -> GraphcapError:
    lines = text[:place].split("\n")
    line = f"line {len(lines)}, " if "\n" in text.strip() else ""
    excerpt = re.split(r"(?<=\))|\n", text[place : place + 60])[0].strip()
    return GraphcapError(f"At {line}column {len(lines[-1]) + 1}, '{excerpt}', the graph {problem}")

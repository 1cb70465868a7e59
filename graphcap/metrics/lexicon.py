"""Reads the labels of graphs as English, and says when two of them agree."""

import re
import tomllib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from graphcap.graph.notation import PlainGraph
from graphcap.metrics.grounding import SYNONYMS
from graphcap.metrics.wordnet import infinitive, share_a_sense, singular

SEVERAL = "several"

_cached = lru_cache(maxsize=1 << 16)
_FILLERS = {"a", "an", "the", "is", "are", "his", "her", "its", "their"}
_COLLECTIVES = {"crowd", "couple", "family", "cattle", "skis"}


def _names(line: str) -> list[str]:
    return [name.strip() for name in line.split(",") if name]


def _first_names(lines: Iterable[str]) -> dict[str, str]:
    return {name: _names(line)[0] for line in lines for name in _names(line)}


_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_OBJECTS = _first_names(_LISTS["same_objects"])
_ATTRIBUTES = _first_names(_LISTS["same_attributes"])
_PREDICATES = _first_names(_LISTS["same_predicates"])
_PREPOSITIONS, _POSTURES = _names(_LISTS["prepositions"]), _names(_LISTS["postures"])
_CONVERSES = _LISTS["converses"] | {second: first for first, second in _LISTS["converses"].items()}
_KINDS = {(label, name) for name, label in SYNONYMS.items() if name != label}
_COCO_LABELS = set(SYNONYMS.values())
_KINDS |= {
    (general, kind)
    for generals, kinds in _LISTS["kinds"].items()
    for general in _names(generals)
    for kind in _names(kinds)
}
_LISTED = {*_OBJECTS, *(name for pair in _KINDS for name in pair)}


class Noun(NamedTuple):
    """`tennis players` has the name `player` and the modifier `tennis`. A hot dog is no dog."""

    name: str
    modifiers: tuple[str, ...]
    is_plural: bool


class ReadGraph(NamedTuple):
    """A `PlainGraph` with its labels in standard forms, and no fact twice."""

    objects: list[Noun]
    relations: set[tuple[int, str, int]]
    attributes: set[tuple[int, str]]


def read_graph(graph: PlainGraph) -> ReadGraph:
    objects, attributes = list(map(read_object, graph.objects)), set()
    for node, label in graph.attributes:
        whole = read_object(f"{label} {graph.objects[node]}")
        if whole.modifiers:
            attributes.add((node, read_attribute(label)))
        else:  # The two are one name, as a stuffed bear is.
            objects[node] = whole
    relations = {(first, read_predicate(label), second) for first, label, second in graph.relations}
    return ReadGraph(objects, relations, attributes)


def _words(label: str) -> list[str]:
    words = re.findall(r"[^\s_]+", label.lower()) or [""]
    return [word for word in words if word not in _FILLERS] or words


@_cached
def read_object(label: str) -> Noun:
    *words, last = _words(label)
    words.append(last if last in _LISTED else singular(last))
    start = next((n for n in range(len(words)) if " ".join(words[n:]) in _LISTED), len(words) - 1)
    name, is_plural = " ".join(words[start:]), words[-1] != last or last in _COLLECTIVES
    modifiers = tuple(read_attribute(word) for word in words[:start] if word != "of")
    return Noun(_OBJECTS.get(name, name), modifiers, is_plural)


@_cached
def read_attribute(label: str) -> str:
    """Numbers become digits, vaguer amounts `SEVERAL`, and `standing` becomes `stand`."""
    if (name := " ".join(_words(label))) in _ATTRIBUTES:
        return _ATTRIBUTES[name]
    first, space, rest = name.partition(" ")
    return (read_verb(first) if first.endswith(("ing", "ed")) else first) + space + rest


def read_verb(word: str) -> str:
    verb = word if word in _PREPOSITIONS else infinitive(word)
    return "lie" if verb == "lay" else verb


@_cached
def read_predicate(label: str) -> str:
    """`is SITTING on top of` becomes `sit on`."""
    first, *others = _words(label)
    verb, rest = read_verb(first), " ".join(others)
    if (whole := f"{verb} {rest}".strip()) not in _PREDICATES:
        whole = f"{verb} {_PREDICATES.get(rest, rest)}".strip()
    return _PREDICATES.get(whole, whole)


def split_verb(predicate: str) -> tuple[str, str]:
    """`sit on` as `sit` and `on`. Any other kind of predicate stays whole, after an empty verb."""
    verb, _, rest = predicate.partition(" ")
    is_split = rest not in ("", "of") and verb not in _PREPOSITIONS and predicate not in _CONVERSES
    return (verb, rest) if is_split else ("", predicate)


def converse(predicate: str) -> str | None:
    """What says the same of the two objects in the other order."""
    return _CONVERSES.get(predicate)


@_cached
def implications(predicate: str) -> tuple[frozenset[str], frozenset[str]]:
    """All that a relation says from its subject to its object, and from its object back.

    Without a verb it leaves the posture open: a cup on a table may be said to sit on it.
    """
    verb, rest = split_verb(predicate)
    forth = {predicate, rest, *_names(_LISTS["implications"].get(rest, ""))}
    back = {_CONVERSES[name] for name in forth if name in _CONVERSES}
    back |= {"under"} if "on" in forth else set()

    def with_postures(names: set[str]) -> frozenset[str]:
        return frozenset(names | {f"{posture} {name}" for posture in _POSTURES for name in names})

    return frozenset(forth) if verb else with_postures(forth), with_postures(back)


@_cached
def generalisations(name: str) -> frozenset[str]:
    """The name, and all that it is a kind of."""
    parents = (generalisations(general) for general, kind in _KINDS if kind == name)
    return frozenset({name}).union(*parents)


@_cached
def are_synonyms(first: str, second: str) -> bool:
    """Of two names in standard form. Where the lists know both, WordNet is not asked."""
    return first == second or (not {first, second} <= _LISTED and share_a_sense(first, second))


@_cached
def may_name(said: str, label: str) -> bool:
    """Whether a caption may call an object so: by a synonym, or by a more general word.

    COCO's labels leave much open, so within one of them the word may be more specific too.
    """
    if said in generalisations(label) or are_synonyms(said, label):
        return True
    return label in generalisations(said) and not generalisations(label).isdisjoint(_COCO_LABELS)

"""How well captions keep to their graphs: CHAIR (Rohrbach et al. 2018), recall and diversity."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from graphcap.formats.lists import read_aliases
from graphcap.graph.labels import UNLABELLED
from graphcap.text.forms import plurals, predicate_forms
from graphcap.text.tokenizer import DEFAULT_TOKENIZER, Tokenizer

SYNONYMS = read_aliases(Path(__file__).with_name("synonyms.txt"))
"""COCO's label for each other name of its objects."""
SURE = 0.5
"""A detection under this confidence is no evidence that the object is there."""

# Before another object these describe it: a baby elephant, a passenger train, an orange cat.
_MODIFIERS = {"baby", "adult", "mother", "passenger", "orange"}


class ObjectFinder:
    """Finds the objects of a label set in a caption, by name, plural or synonym."""

    def __init__(self, labels: Iterable[str], tokenizer: Tokenizer = DEFAULT_TOKENIZER) -> None:
        given = {label: SYNONYMS.get(label, label) for label in labels}
        kinds = set(given.values())
        self.kind = {name: kind for name, kind in SYNONYMS.items() if kind in kinds}
        self.kind |= {kind: kind for kind in kinds} | given
        self.phrases = {
            tuple(words): name for name in self.kind if (words := tokenizer.tokenize(name))
        }
        for (*start, last), name in list(self.phrases.items()):
            for plural in plurals(last):
                self.phrases.setdefault((*start, plural), name)
        self.longest = max(map(len, self.phrases), default=0)

    def mentions(self, words: Sequence[str]) -> list[str]:
        """Each object named, in the singular, the longest phrase first: a hot dog is no dog."""
        found, position = [], 0
        while position < len(words):
            length, name = self._match(words, position)
            if name and not (words[position] in _MODIFIERS and self._match(words, position + 1)[1]):
                found.append(name)
            position += length
        return found

    def _match(self, words: Sequence[str], position: int) -> tuple[int, str | None]:
        for length in range(min(self.longest, len(words) - position), 0, -1):
            if name := self.phrases.get(tuple(words[position : position + length])):
                return length, name
        return 1, None


class Grounding(NamedTuple):
    scores: dict[str, float]
    invented: list[list[str]]
    """For each caption, the objects that it names and its graph lacks."""


def grounding(
    captions: Sequence[str],
    objects: Sequence[Iterable[str]],
    labels: Iterable[str],
    *,
    descriptions: Sequence[Iterable[str]] = (),
    tokenizer: Tokenizer = DEFAULT_TOKENIZER,
) -> Grounding:
    """Percentages, given each image's object labels and all that the data set has.

    `chair_i`: of the objects that captions name, those not in their graph. `chair_s`: captions
    with such an object. `object_recall`: of the graphs' kinds of object, those that are named.

    `descriptions` are each image's attributes and predicates. Their words name no object, although
    "white" or "front" may be the label of one elsewhere.
    """
    if not (labels := [label for label in labels if label != UNLABELLED]):
        return Grounding({}, [[] for _ in captions])
    finder = ObjectFinder(labels, tokenizer)

    @cache
    def mistaken_for(label: str) -> list[str]:
        forms = map(tokenizer.tokenize, predicate_forms(label))
        return [name for words in forms for name in finder.mentions(words)]

    invented, named, covered, present = [], 0, 0, 0
    for caption, given, described in zip(
        captions, objects, descriptions or repeat(()), strict=False
    ):
        own, others = set(given), set(described)
        kinds = {finder.kind[label] for label in own if label != UNLABELLED}
        said = {name for label in others for name in mistaken_for(label)}
        # Where "young boy" is a label too, it may be just this graph's boy.
        shorter = {f"{other} {label}": label for other in others for label in own}
        mentions = [
            shorter.get(name, name) for name in finder.mentions(tokenizer.tokenize(caption))
        ]
        mentions = [name for name in mentions if name not in said or finder.kind[name] in kinds]
        invented.append([name for name in mentions if finder.kind[name] not in kinds])
        named, present = named + len(mentions), present + len(kinds)
        covered += len(kinds & {finder.kind[name] for name in mentions})
    scores = {
        "chair_i": 100 * sum(map(len, invented)) / max(named, 1),
        "chair_s": 100 * sum(map(bool, invented)) / len(captions),
        "object_recall": 100 * covered / max(present, 1),
    }
    return Grounding(scores, [list(dict.fromkeys(names)) for names in invented])


def distinct_share(captions: Sequence[str]) -> float:
    return 100 * len(set(captions)) / len(captions)

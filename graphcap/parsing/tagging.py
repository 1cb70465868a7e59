"""A graph as marks on the words of its sentence, which is what the model predicts.

    a   young      man     riding  a  wood       surf    board
        ATTRIBUTE  OBJECT             ATTRIBUTE  INSIDE  OBJECT
                                      ">en"              GLUE

A mention is a run of words that ends in its head, and a label is a mention after its edit. A link
joins two heads: man to board has the verb "riding" and the template "{}", and board to wood has
the template "is". Word 0 is empty, and stands for an object that the sentence only implies.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from graphcap.graph.notation import PlainGraph
from graphcap.parsing.words import join_words

COPY, GLUE = ">", "glue"
"""Edits. Any other is "old>new", and replaces an ending."""
IS, VERB = "is", "{}"
"""The template of an attribute, and the place of the verb in a template."""
_PRONOUNS = {"he", "she", "they", "his", "her", "their"}
_COUNTS = {"two": "2", "three": "3", "four": "4", "five": "5", "six": "6"}


class Role(IntEnum):
    NONE = 0
    INSIDE = 1
    ATTRIBUTE = 2
    OBJECT = 3


class Word(NamedTuple):
    text: str
    role: int = Role.NONE
    edit: str = COPY


class Link(NamedTuple):
    """Places among the words. `verb` is 0 where the template is the whole predicate."""

    subject: int
    target: int
    verb: int
    template: str


class Tagging(NamedTuple):
    words: list[Word]
    links: list[Link]

    def start(self, head: int) -> int:
        """The first word of a mention."""
        while head > 1 and self.words[head - 1].role == Role.INSIDE:
            head -= 1
        return head

    def mention(self, head: int) -> str:
        return join_words([word.text for word in self.words[self.start(head) : head + 1]])

    def label(self, head: int) -> str:
        return apply_edit(self.mention(head), self.words[head].edit)

    def objects(self) -> list[int]:
        return [place for place, word in enumerate(self.words) if word.role == Role.OBJECT]

    def determiner(self, head: int) -> Word:
        """The word before a mention and its attributes."""
        place = self.start(head) - 1
        while place > 0 and self.words[place].role in (Role.ATTRIBUTE, Role.INSIDE):
            place -= 1
        return self.words[max(place, 0)]

    def is_definite(self, head: int) -> bool:
        return self.determiner(head).text == "the" or self.words[head].text in _PRONOUNS

    def unmarked_count(self, head: int) -> str | None:
        """A number before an object that the tags leave out.

        FACTUAL teaches this for "two zebras side by side", which it writes as one zebra's loop.
        """
        word = self.determiner(head)
        return _COUNTS.get(word.text) if word.role == Role.NONE else None


def find_edit(mention: str, label: str) -> str:
    if mention != label == apply_edit(mention, GLUE):
        return GLUE
    kept = max(n for n in range(len(mention) + 1) if label.startswith(mention[:n]))
    kept = kept if kept > 2 or mention == label else 0  # So that "two" to "2" fits no other word.
    return f"{mention[kept:]}>{label[kept:]}"


def apply_edit(mention: str, edit: str) -> str:
    """The label, which is empty if the edit does not fit the mention."""
    if edit == GLUE:
        return mention.replace(" ", "").replace("-", "")
    old, _, new = edit.partition(">")
    return mention.removesuffix(old) + new if mention.endswith(old) else ""


def to_graph(sentences: Iterable[Tagging], base_form: Callable[[str], str]) -> PlainGraph:
    """The graph of a text. A name that comes again is a new object, unless it is definite."""
    objects: list[str] = []
    latest: dict[str, int] = {}
    relations, attributes = {}, {}  # Ordered sets.
    for tagging in sentences:
        nodes = {}
        for head in tagging.objects():
            count = tagging.unmarked_count(head)
            if not (name := tagging.mention(head) if count else tagging.label(head)):
                continue
            if name not in latest or not tagging.is_definite(head):
                latest[name] = len(objects)
                objects.append(name)
            nodes[head] = latest[name]
            if count:
                attributes[nodes[head], count] = True
        for subject, target, verb, template in tagging.links:
            if subject in nodes and template == IS and (name := tagging.label(target)):
                attributes[nodes[subject], name] = True
            elif subject in nodes and target in nodes:
                predicate = template.replace(VERB, base_form(tagging.words[verb].text))
                relations[nodes[subject], predicate, nodes[target]] = True
    return PlainGraph(tuple(objects), tuple(relations), tuple(attributes))

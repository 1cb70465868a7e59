"""Longer training sentences, made by letting one sentence describe an object of another.

a man riding a horse  +  brown horse with a mane  =  a man riding a brown horse with a mane
a man riding a horse  +  the man is wearing a hat  =  a man riding a horse and wearing a hat
"""

from collections.abc import Sequence
from random import Random

from graphcap.parsing.tagging import IS, Link, Tagging, Word

_ARTICLES, _COPULAS = {"a", "an", "the"}, {"is", "are"}
_MAX_WORDS = 21
"""Of two sentences together."""


class Composer:
    """Holds the sentences that can describe an object, by its name."""

    def __init__(self, taggings: Sequence[Tagging]) -> None:
        self.donors: dict[str, list[Tagging]] = {}
        for tagging in filter(_is_phrase, taggings):
            self.donors.setdefault(tagging.mention(tagging.objects()[0]), []).append(tagging)

    def extend(self, tagging: Tagging, random: Random) -> Tagging:
        """With more said of its first or last object, if another sentence can say it."""
        objects, last = tagging.objects(), len(tagging.words) - 1
        if not objects or not objects[0]:
            return tagging
        head = random.choice([objects[0], objects[-1] if objects[-1] == last else objects[0]])
        if not (donors := self.donors.get(tagging.mention(head))):
            return tagging
        donor = random.choice(donors)
        names = {tagging.label(place) for place in objects}
        repeats = any(donor.label(place) in names for place in donor.objects()[1:])
        if repeats or last + len(donor.words) > _MAX_WORDS:
            return tagging
        return _graft(tagging, head, donor, random)


def _is_phrase(tagging: Tagging) -> bool:
    """Whether it is an object, with only attributes before it and a relation of it just after."""
    objects, words = tagging.objects(), tagging.words
    if len(objects) < 2 or not (head := objects[0]) or head + 2 >= len(words):
        return False
    before = all(word.role or word.text in _ARTICLES for word in words[1:head])
    following = head + 1 + (words[head + 1].text in _COPULAS)
    return before and any(link.subject == head and link.verb == following for link in tagging.links)


def _graft(host: Tagging, head: int, donor: Tagging, random: Random) -> Tagging:
    """The donor's attributes go before the head, and its tail after the head or after all."""
    own_head, start = donor.objects()[0], host.start(head)
    attributes = [place for place in range(1, donor.start(own_head)) if donor.words[place].role]
    if any(link.subject == head and link.template == IS for link in host.links):
        attributes = []
    tail = list(range(own_head + 1, len(donor.words)))
    tail = tail[donor.words[tail[0]].text in _COPULAS :]
    opening, end = donor.words[tail[0]].text, len(host.words)
    is_finite, is_verb = opening.endswith("s") and opening != "across", opening.endswith("ing")
    if head == end - 1:
        # After a bare "riding a horse", "in a field" would be said of the rider.
        is_clear = is_verb or opening == "with"
        place, joints = end, ["that"] if is_finite else [""] if is_clear else ["that is"]
    elif is_finite:
        place, joints = end, ["and"]
    elif random.random() < 0.5 and host.words[head + 1].text not in ("of", "'s", "and"):
        place, joints = head + 1, [""]
    else:
        place, joints = end, ["and", "while", ""] if is_verb else [""]
    joint = Tagging([Word(text) for text in random.choice(joints).split()], [])

    parts = [
        (host, range(start)),
        (donor, attributes),
        (host, range(start, place)),
        (joint, range(len(joint.words))),
        (donor, tail),
        (host, range(place, end)),
    ]
    order = [(source, index) for source, indices in parts for index in indices]
    moved = {(id(source), index): new for new, (source, index) in enumerate(order)}
    moved |= {(id(donor), 0): 0, (id(donor), own_head): moved[id(host), head]}
    links = []
    for source in (host, donor):
        for link in source.links:
            subject, target, verb = (moved.get((id(source), at)) for at in link[:3])
            if subject is not None and target is not None and verb is not None:
                links.append(Link(subject, target, verb, link.template))
    return Tagging([source.words[index] for source, index in order], links)

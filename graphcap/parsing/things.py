"""The things that an image's captions name, each once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from graphcap.formats.lists import read_aliases
from graphcap.graph.notation import PlainGraph
from graphcap.metrics.grounding import ObjectFinder
from graphcap.metrics.wordnet import singular
from graphcap.text.tokenizer import DEFAULT_TOKENIZER

_tokenize, _singular = DEFAULT_TOKENIZER.tokenize, lru_cache(1 << 16)(singular)
_MALE = {"man", "boy", "guy", "father", "groom"}
_FEMALE = {"woman", "girl", "lady", "mother", "bride"}
_COUNTS = {str(count): count for count in range(1, 21)}  # A larger number is a name: bus 42.


def is_amount(attribute: str) -> bool:
    return attribute in _COUNTS or attribute.endswith(" of")


class Noun(NamedTuple):
    """What a name says. `kind` is the label that it is a synonym of, or else None."""

    singular: str
    kind: str | None = None
    is_plural: bool = False

    @property
    def sort(self) -> str:
        """Its kind, or else its last word in the singular: tennis courts are courts."""
        return self.kind or _singular(self.singular.rpartition(" ")[2])

    def contradicts(self, other: "Noun") -> bool:
        heads = {noun.singular.rpartition(" ")[2] for noun in (self, other)}
        return bool(heads & _MALE and heads & _FEMALE)


@lru_cache(1 << 16)
def _forms(*labels: str) -> dict[str, Noun]:
    """The names of these labels: their own and their synonyms, singular and plural."""
    finder = ObjectFinder(labels)
    forms = {" ".join(words): name for words, name in finder.phrases.items()}
    plural = {form: Noun(name, finder.kind[name], True) for form, name in forms.items()}
    own = {form: name for name in finder.kind for form in (name, " ".join(_tokenize(name)))}
    return plural | {form: Noun(name, finder.kind[name]) for form, name in own.items()}


@cache
def _common_forms() -> dict[str, Noun]:
    return _forms(*read_aliases(Path(str(files("graphcap.metrics") / "synonyms.txt"))))


class Nouns(dict[str, Noun]):
    """Reads a name by its longest ending that is a synonym, or one of an image's `labels`.

    So a tennis player is a person, and a hot dog is no dog.
    """

    def __init__(self, labels: Iterable[str]) -> None:
        common = _common_forms()
        own = sorted({label for label in labels if label not in common})
        # Where an image has both, `trees` is that label and not the plural of `tree`.
        forms = {form: noun for label in own for form, noun in _forms(label).items()}
        self.known = common | forms if own else common

    def __missing__(self, name: str) -> Noun:
        words, self[name] = name.split(), Noun(name)
        for start in reversed(range(len(words))):
            ending = words[start:]  # A skate board is a skateboard.
            if noun := self.known.get(" ".join(ending)) or self.known.get("".join(ending)):
                self[name] = noun._replace(singular=" ".join([*words[:start], noun.singular]))
        return self[name]

    def described(self, name: str, attributes: Iterable[str]) -> Noun:
        """A parser may take half of a name for an attribute: glasses that are wine."""
        whole = (self.known.get(f"{attribute} {name}") for attribute in attributes)
        return next(filter(None, whole), self[name])


@dataclass(eq=False)
class Thing:
    """One object, or one group. `mentions` has its node in each caption that names it."""

    name: str
    noun: Noun
    mentions: dict[int, int] = field(default_factory=dict)
    attributes: list[str] = field(default_factory=list)

    @property
    def count(self) -> int | None:
        """The number that most captions give."""
        counts = [_COUNTS[name] for name in self.attributes if name in _COUNTS]
        return Counter(counts).most_common(1)[0][0] if counts else None

    @property
    def qualities(self) -> list[str]:
        """The attributes of each member of a group: not its count, nor "group of"."""
        return [name for name in self.attributes if not is_amount(name)]

    def may_overlap(self, other: "Thing") -> bool:
        """What one caption names side by side is not the same."""
        are_apart = self.mentions.keys().isdisjoint(other.mentions)
        return are_apart and not self.noun.contradicts(other.noun)

    def is_alike(self, other: "Thing") -> bool:
        """Synonyms, a name and its ending (`tennis court`), or its uncounted plural (`waves`)."""
        if self.noun.kind or other.noun.kind:
            return self.noun[1:] == other.noun[1:]
        short, long = sorted((self.name, other.name), key=len)
        is_plural = long in (f"{short}s", f"{short}es") and not (self.count or other.count)
        return is_plural or long.endswith(f" {short}")


Fact = tuple[Thing, str, Thing]


def find_things(parses: Sequence[PlainGraph], nouns: Nouns) -> tuple[list[Thing], list[Fact]]:
    """Those of one image's parsed captions, the most often named first, and their relations."""
    named: dict[tuple[str, int], Thing] = {}
    for caption, parse in enumerate(parses):
        for node, name in enumerate(parse.objects):
            key = name, parse.objects[:node].count(name)
            attributes = [attribute for at, attribute in parse.attributes if at == node]
            thing = named.setdefault(key, Thing(name, nouns.described(name, attributes)))
            thing.mentions[caption] = node
            thing.attributes += attributes

    things: list[Thing] = []
    for thing in sorted(named.values(), key=lambda thing: -len(thing.mentions)):
        if same := next((t for t in things if t.is_alike(thing) and t.may_overlap(thing)), None):
            same.mentions |= thing.mentions
            same.attributes += thing.attributes
        else:
            things.append(thing)

    for thing in things:  # Each attribute once, and only one count.
        count = str(thing.count)
        kept = (name for name in thing.attributes if name == count or name not in _COUNTS)
        thing.attributes = list(dict.fromkeys(kept))
    thing_at = {mention: thing for thing in things for mention in thing.mentions.items()}
    return things, [
        (thing_at[caption, subject], predicate, thing_at[caption, target])
        for caption, parse in enumerate(parses)
        for subject, predicate, target in parse.relations
    ]

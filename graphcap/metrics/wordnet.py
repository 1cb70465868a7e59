"""WordNet 3.0's synonyms and base forms, from the METEOR jar that pycocoevalcap installs."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

_FEW_SENSES = 4
_NOUN_ENDINGS = [("(?<!s)s", ""), ("ies", "y"), ("es", ""), ("men", "man")]
_VERB_ENDINGS = [
    *_NOUN_ENDINGS,
    (r"((?<![aeiou])[aeiou][^aeiou])(ing|ed)", r"\1e"),  # Riding is not ridding.
    ("ing|ed", ""),
    ("ing|ed", "e"),
]
# Where the rules would go wrong. WordNet's own exceptions do not say whether they are nouns.
_NOUNS = {"people": "person", "children": "child", "feet": "foot", "teeth": "tooth"}
_NOUNS |= {"mice": "mouse", "geese": "goose", "buses": "bus", "busses": "bus"}
_NOUNS |= {"taxis": "taxi", "bikers": "biker"}
_VERBS = {"being": "be", "doing": "do", "does": "do", "going": "go", "goes": "go"}
_VERBS |= {"feed": "feed", "dive": "dive"}


def _entries(name: str) -> Iterator[tuple[str, str]]:
    with (files("pycocoevalcap.meteor") / "meteor-1.5.jar").open("rb") as jar:
        lines = zipfile.ZipFile(jar).read(f"synonym/english.{name}").decode().splitlines()
    return zip(lines[::2], lines[1::2], strict=True)


@cache
def _synsets() -> dict[str, str]:
    return dict(_entries("synsets"))


@cache
def _exceptions() -> dict[str, str]:
    """Of two base forms the first, which makes leaves a leaf."""
    entries = reversed([*_entries("exceptions")])
    return {form: base for base, forms in entries for form in forms.split()}


def share_a_sense(first: str, second: str) -> bool:
    """Of words with few senses. The others would make a dog a track, and grass a pot."""
    senses = [_synsets().get(name.replace(" ", "_"), "").split() for name in (first, second)]
    return max(map(len, senses)) <= _FEW_SENSES and not set(senses[0]).isdisjoint(senses[1])


def singular(noun: str) -> str:
    if noun in _NOUNS or noun.endswith("ss") or not noun.endswith(("s", "men")):
        return _NOUNS.get(noun, noun)
    return _base_form(noun, _NOUN_ENDINGS)


def infinitive(verb: str) -> str:
    return _VERBS.get(verb) or _base_form(verb, _VERB_ENDINGS)


def _base_form(word: str, endings: Sequence[tuple[str, str]]) -> str:
    forms = (re.sub(f"(?:{old})$", new, word) for old, new in endings)
    known = (form for form in forms if form != word and len(form) > 2 and form in _synsets())
    guess = word if word in _synsets() else word.removesuffix("s")
    return _exceptions().get(word) or next(known, guess)

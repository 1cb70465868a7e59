"""The forms in which an English caption says a label."""

import re

PREPOSITIONS = frozenset(
    """aboard about above across after against along alongside amid among around at atop before
    behind below beneath beside besides between beyond by close down during for from in inside into
    near next of off on onto opposite out outside over past through throughout to toward towards
    under underneath up upon with within without""".split()  # noqa: SIM905
)
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
NUMBER_WORDS = {str(number): word for number, word in enumerate(_NUMBERS, 1)}

_PLURALS = {"person": "people", "man": "men", "woman": "women", "child": "children"}
_PLURALS |= {"mouse": "mice", "goose": "geese", "knife": "knives", "calf": "calves"}
_PLURALS |= {"sheep": "sheep", "fish": "fish", "deer": "deer"}

_IS_INFLECTED = re.compile(r".*[aeiouy].*(?:ing|[^e]ed)|.*[^su]s|are|worn|held|made")
_DOUBLES_ITS_END = re.compile(r"(?:[^aeiou]|qu)*[aeiou][bdgmnprt]")


def plurals(noun: str) -> list[str]:
    """The ways to write it, the right one first."""
    start, space, last = noun.rpartition(" ")
    forms = [last + ("es" if last.endswith(("s", "x", "ch", "sh")) else "s")]
    if re.search(r"[^aeiou]y$", last):
        forms.insert(0, last[:-1] + "ies")
    if last in _PLURALS:
        forms.insert(0, _PLURALS[last])
    return [start + space + form for form in forms]


def noun_forms(name: str) -> tuple[str, ...]:
    """Itself, and then its plural, unless it may be one."""
    if name in NUMBER_WORDS or name.rpartition(" ")[2] in _PLURALS.values():
        return attribute_forms(name)
    return (name, plurals(name)[0]) if re.search(r"(?:[a-rt-z]|[su]s)$", name) else (name,)


def attribute_forms(attribute: str) -> tuple[str, ...]:
    return (NUMBER_WORDS.get(attribute, attribute),)


def predicate_forms(predicate: str) -> tuple[str, ...]:
    """Itself, then its regular forms in -ing, -s and -ed if it begins with an infinitive."""
    verb, space, rest = predicate.partition(" ")
    if verb in PREPOSITIONS or _IS_INFLECTED.fullmatch(verb) or len(verb) < 2:
        return (predicate,)
    stem = verb + verb[-1] if _DOUBLES_ITS_END.fullmatch(verb) else verb
    soft = re.sub(r"(?<=[^aeiou])y$", "i", stem)
    forms = (
        re.sub(r"(?<=[^eoy])e$", "", re.sub(r"ie$", "y", stem)) + "ing",
        re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"([sxzo]|[cs]h)$", r"\1e", verb)) + "s",
        soft.removesuffix("e") + "ed",
    )
    return predicate, *(form + space + rest for form in forms)

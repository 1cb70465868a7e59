"""Text as sentences of words, and the base forms of verbs."""

import unicodedata
from collections.abc import Container, Iterator, Sequence

import regex

MAX_WORDS = 40
"""A longer sentence is read in parts."""

_WORD = regex.compile(
    r"""(?:\p{L}\.){2,} | (?:mrs?|ms|dr|st|mt|jr|vs)\. | \d+(?:[.:,]\d+)+ | 's\b
    | \w+(?:(?:&|'(?!s\b))\w+)* | [^\s\p{C}]""",
    regex.VERBOSE,
)
_ENDS, _PAUSES = {".", "!", "?", ";", "。"}, {",", "and", "while"}
_VERBS = """bite bitten, blow blown, break broken, build built, catch caught, draw drawn,
    drive driven drove, eat eaten ate, fall fallen fell, feed fed, fly flown flew, grow grown,
    hang hung, hide hidden, hold held, keep kept, lay laid lying lies, lead led, light lit,
    make made, ride ridden rode, see seen, sell sold, show shown, sit sat, stand stood,
    stick stuck, string strung, swing swung, take taken took, throw thrown threw, tie tying,
    wear worn wore, write written"""
_IRREGULAR = {form: verb for verb, *forms in map(str.split, _VERBS.split(",")) for form in forms}
_ENDINGS = [("ies", "y"), ("ied", "y"), ("s", ""), ("es", "")]
_ENDINGS += [("ing", "e"), ("ed", "e"), ("ing", ""), ("ed", "")]


def split_words(text: str) -> list[str]:
    """In lower case. Each mark is a word, as is 's."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower().replace("’", "'"))


def split_sentences(text: str) -> Iterator[tuple[str, ...]]:
    """The words of each sentence, without its full stop, in parts of at most `MAX_WORDS`."""
    words: list[str] = []
    for word in (*split_words(text), "."):
        if word in _ENDS:
            if any(map(_has_letters, words)):
                yield tuple(words)
            words = []
            continue
        if len(words) == MAX_WORDS:
            pauses = (i for i in range(MAX_WORDS - 1, 0, -1) if words[i] in _PAUSES)
            cut = next(pauses, MAX_WORDS)
            yield tuple(words[:cut])
            words = words[cut:]
        words.append(word)


def _has_letters(word: str) -> bool:
    return any(map(str.isalnum, word))


def join_words(words: Sequence[str]) -> str:
    return " ".join(words).replace(" - ", "-").replace(" 's", "'s").strip()


def base_forms(word: str) -> list[str]:
    """The verbs that a word could be a form of, the likeliest first, and then the word itself."""
    if word in _IRREGULAR:
        return [_IRREGULAR[word], word]
    forms = [word.removesuffix(old) + new for old, new in _ENDINGS if word.endswith(old)]
    if doubled := regex.fullmatch(r"(.*([^aeiou]))\2(?:ing|ed)", word):
        forms.insert(len(forms) if doubled[2] in "flsz" else 0, doubled[1])
    return [form for form in forms if len(form) > 2 or form in ("go", "do")] + [word]


def base_form(word: str, lexicons: Sequence[Container[str]]) -> str:
    """The likeliest that the first lexicon has, or else the next one."""
    forms = base_forms(word)
    return next((form for known in lexicons for form in forms if form in known), word)

"""The tokenizer of training and scoring.

It gives the tokens of Stanford's PTB tokenizer as the COCO evaluation runs it (lower case, without
punctuation), and folds accents, so that "café" and "cafe" are one word however they are encoded.
"""

import re
import unicodedata
from functools import lru_cache

# Words that keep their full stop.
_ABBREVIATIONS = (
    "mr|mrs|ms|dr|drs|prof|sen|rep|lt|col|gen|gov|adm|rev|maj|sgt|cpl|pvt|capt|st|ste|ave|pres|"
    "hon|mt|ft|jr|sr|bros|blvd|rd|esq|etc|vs|inc|co|corp|ltd|dept|univ|assn|intl|bldg|sq|tel|est|"
    "jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|nov|dec|mon|tue|tues|wed|thu|thurs|fri|"
    "ala|ariz|calif|colo|conn|ct|fla|ga|ind|kan|ky|md|mich|minn|mo|mont|neb|nev|okla|penn|tenn|"
    "va|vt|wis|wyo|(?-i:Ark|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash)"
)
_LETTER, _ALNUM = r"[^\W\d_]", r"[^\W_]"
_PART = rf"(?:[dol]'(?={_ALNUM}{{2}}))?{_ALNUM}+"
_CLITIC = r"'(?:s|m|d|re|ve|ll)(?![a-z])"

# As in Stanford's lexer, the longest match wins, and the earlier rule among equals.
_RULES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:{_ABBREVIATIONS})\.",
        r"[a-z](?:\.[a-z])*\.",
        rf"{_PART}(?:[-_]{_PART})*",
        rf"{_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)+",
        r"[a-z0-9][a-z0-9.,]{0,40}(?:-[a-z0-9]+)+",
        r"[a-z0-9]+(?:-[a-z]+){0,2}(?:/[a-z0-9]+(?:-[a-z]+){0,2}){1,2}",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"(?-i:[A-Z]+(?:[+&][A-Z]+)+)",
        rf"{_LETTER}+[aeiouy](?!{_CLITIC})'(?-i:[aeiouA-Z]){_LETTER}*",
        rf"{_CLITIC}|n't|'n'|'n$|'em|'till?|'cause|'[2-9]0s|'\d\d$|dunkin'|ol'",
        rf"[#@]{_LETTER}+",
        r"-[lr][rsc]b-",
        r"[?!]+|\.{3,}|-+|\*+|_+|#+|.",
    )
]
_NEGATED = re.compile(r"[a-z]*[a-mo-z](?=n't)", re.IGNORECASE)
_CONTRACTIONS = {"cannot", "gonna", "gotta", "wanna", "lemme", "gimme"}
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_PUNCTUATION = re.compile(r"""['"`?!,:;]|\.+|-+""")
_ACCENTS = re.compile(r"(?<=[A-Za-z])[\u0300-\u036f]+")
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"  ", "\u200b\ufeff\u00ad")


def tokenize(text: str) -> list[str]:
    """The words of a caption."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).translate(_PLAIN_MARKS)
        text = unicodedata.normalize("NFC", text)
    # Bars separate the fields of METEOR's protocol.
    words = [token for chunk in text.replace("|", " ").split() for token in _split_chunk(chunk)]
    if words and words[-1][1:] == ".":  # The sentence's full stop, not an initial's.
        words[-1] = words[-1][0]
    return words


def detokenize(words: list[str]) -> str:
    """A sentence that `tokenize` turns into these words again."""
    return re.sub(r"(?<=\w) (?=(?:'s|n't)(?: |$))", "", " ".join(words))


@lru_cache(maxsize=1 << 17)
def _split_chunk(chunk: str) -> tuple[str, ...]:
    tokens, position = [], 0
    while position < len(chunk):
        if negated := _NEGATED.match(chunk, position):
            end = negated.end()
        else:
            end = max(match.end() for rule in _RULES if (match := rule.match(chunk, position)))
        token, position = chunk[position:end].lower(), end
        if token in _CONTRACTIONS:
            tokens += [token[:3], token[3:]]
        elif token.isprintable() and not _PUNCTUATION.fullmatch(token):
            tokens.append(_BRACKETS.get(token, token))
    return tuple(tokens)

"""The rules that cut text into tokens, after Stanford's PTB tokenizer."""

import unicodedata
from collections.abc import Callable
from functools import cached_property, lru_cache

import regex

BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
UNSPACED = r"(?=[\p{L}\p{Nl}])[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=SA}]"
"""A letter of Chinese, Japanese, or a South East Asian script that leaves no spaces."""

# Words that keep their full stop.
_ABBREVIATIONS = (
    "mr|mrs|ms|dr|drs|prof|sen|rep|lt|col|gen|gov|adm|rev|maj|sgt|cpl|pvt|capt|st|ste|ave|pres|"
    "hon|mt|ft|jr|sr|bros|blvd|rd|esq|etc|vs|inc|co|corp|ltd|dept|univ|assn|intl|bldg|sq|tel|est|"
    "jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|nov|dec|mon|tue|tues|wed|thu|thurs|fri|"
    "ala|ariz|calif|colo|conn|ct|fla|ga|ind|kan|ky|md|mich|minn|mo|mont|neb|nev|okla|penn|tenn|"
    "va|vt|wis|wyo|(?-i:Ark|Del|Ill|La|Mass|Miss|Ore|Pa|Tex|Wash)"
)
_CLITIC = r"'(?:s|m|d|re|ve|ll)(?![a-z])"
_NEGATED = regex.compile(r"[a-z]*[a-mo-z](?=n't)", regex.IGNORECASE)
_CONTRACTIONS = {"cannot", "gonna", "gotta", "wanna", "lemme", "gimme"}
_PUNCTUATION = r"""['"`?!,:;]|\.+|-+"""
_QUOTES_AND_DASHES = str.maketrans("‘’“”–—", "''\"\"  ", "\ufeff\u00ad")
_BRACKET_NAMES = str.maketrans(BRACKETS)


class Lexer:
    """Splits a text at spaces, and each chunk by the rule that matches the most of it."""

    def __init__(self, clean: Callable[[str], str], rules: list[str], dropped: str) -> None:
        self._clean, self._patterns, self._dropped = clean, rules, regex.compile(dropped)
        self.split_chunk = lru_cache(maxsize=1 << 17)(self._tokens_of)

    def split(self, text: str) -> list[str]:
        if not text.isascii() or "&" in text:
            text = self._clean(text)
        # Bars separate the fields of METEOR's protocol.
        tokens: list[str] = []
        for own in map(self.split_chunk, text.replace("|", " ").split()):
            tokens += own
        return tokens

    @cached_property
    def _rules(self) -> list[regex.Pattern[str]]:
        return [regex.compile(pattern, regex.IGNORECASE) for pattern in self._patterns]

    def _tokens_of(self, chunk: str) -> tuple[str, ...]:
        tokens, position = [], 0
        while position < len(chunk):
            if chunk.isascii() and chunk.isalpha():
                end = len(chunk)
            elif negated := _NEGATED.match(chunk, position):
                end = negated.end()
            else:
                end = max(found.end() for r in self._rules if (found := r.match(chunk, position)))
            token, position = unicodedata.normalize("NFC", chunk[position:end].lower()), end
            if token in _CONTRACTIONS:
                tokens += [token[:3], token[3:]]
            elif not self._dropped.fullmatch(token):
                tokens.append(token.translate(_BRACKET_NAMES))
        return tuple(tokens)


def _english_rules(letter: str, hyphen: str, end_of_word: str = "") -> list[str]:
    alnum = rf"[{letter}\d]"
    part = rf"(?:[dol]'(?={alnum}{{2}}))?{alnum}+{end_of_word}"
    return [
        rf"(?:{_ABBREVIATIONS})\.",
        r"[a-z](?:\.[a-z])*\.",
        rf"{part}(?:[{hyphen}_]{part})*",
        rf"[{letter}]{alnum}*(?:[.!?][{letter}]{alnum}*)+{end_of_word}",
        r"[a-z0-9][a-z0-9.,]{0,40}(?:-[a-z0-9]+)+" + end_of_word,
        r"[a-z0-9]+(?:-[a-z]+){0,2}(?:/[a-z0-9]+(?:-[a-z]+){0,2}){1,2}" + end_of_word,
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"(?-i:[A-Z]+(?:[+&][A-Z]+)+)" + end_of_word,
        rf"[{letter}]+[aeiouy](?!{_CLITIC})'(?-i:[aeiouA-Z])[{letter}]*",
        rf"{_CLITIC}|n't|'n'|'n$|'em|'till?|'cause|'[2-9]0s|'\d\d$|dunkin'|ol'",
        rf"[#@][{letter}]+",
        r"-[lr][rsc]b-",
        r"[?!]+|\.{3,}|-+|\*+|_+|#+|.",
    ]


_ACCENTS = regex.compile(r"(?<=[A-Za-z])[\u0300-\u036f]+")


def _fold(text: str) -> str:
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).replace("\u200b", "")
    return unicodedata.normalize("NFC", text.translate(_QUOTES_AND_DASHES))


# Runs of format 1 were trained with exactly these rules.
LATIN = Lexer(_fold, _english_rules(r"\p{L}\p{Nl}\p{No}", "-"), rf"{_PUNCTUATION}|\p{{C}}")

_MARKS = r"\p{M}\u200c\u200d"  # Vowel signs, accents, and the joiners of Persian and Malayalam.
_WORD = rf"\p{{L}}[\p{{L}}\d{_MARKS}]*"
_URL_PATH = r'[^"<>(){}]+[^"<>(){}.!?,-]'
_ENTITIES = {"&amp;": "&", "&quot;": '"', "&apos;": "'", "&lt;": "<", "&gt;": ">", "&nbsp;": " "}
_PLAIN = _QUOTES_AND_DASHES | str.maketrans(
    dict.fromkeys("«»‹›‛―…\u200b，。、！？：；．＂＇－～｡､｢｣･", " ")
    | dict.fromkeys(map(chr, range(0xFE00, 0xFE10)), "")  # Variation selectors.
    | {wide: f" {plain} " for wide, plain in zip("（）［］｛｝", BRACKETS, strict=True)}
    | {"¼": " 1/4 ", "½": " 1/2 ", "¾": " 3/4 ", "⅓": " 1/3 ", "⅔": " 2/3 "}
)
_CHARACTER = regex.compile(rf"({UNSPACED}\p{{M}}*)")
# What Stanford's tokenizer does not know it drops: emoji, and most scripts' own punctuation.
_UNKNOWN_SIGN = (
    r"(?![\p{L}\d\p{Sc}])[\u0800-\u0963\u0966-\u2015\u2024-\u2027\u2039-\u203a\u203c\u203d"
    r"\u2045-\u206f\u2150-\u2152\u215f-\u218f\u2c00-\uff00\U00010000-\U0010ffff]"
)


def _clean(text: str) -> str:
    for entity, character in _ENTITIES.items():
        text = text.replace(entity, character)
    return " ".join(_CHARACTER.split(unicodedata.normalize("NFC", text.translate(_PLAIN))))


UNICODE = Lexer(
    _clean,
    [
        # The dot is what lower case leaves of Turkish İ.
        *_english_rules(r"\p{L}\u0307", r"\-\u2010\u2011", rf"(?![\p{{L}}{_MARKS}])"),
        rf"{_WORD}(?:[.!?]{_WORD})*(?:\.(?=[,;:]))?",
        rf"(?-i:[A-HJ-XZn])'\p{{L}}{{2,}}|c'est|c'mon|s'mores|li'l|[dljy](?!{_CLITIC})'",
        r"</?[a-z][a-z0-9_:.-]*/?>|<<|>>",
        rf"https?://{_URL_PATH}",
        rf"(?:www\.[\w.-]+\.[a-z]{{2,4}}|(?:[a-z]+\.)+(?:com|net|org|edu))/{_URL_PATH}",
        r"[a-z0-9][\w.+-]{0,63}@(?:[\w-]+\.)*[\w-]+|@[a-z_][a-z0-9_]*",
        r"(?-i:[A-Z]+)\$|c\+\+|[cf]#|[:;=]-?[()dp](?![\p{L}\d])",
        r"\d+(?:[\u066b\u066c\u2044]\d+)+",
    ],
    rf"{_PUNCTUATION}|[\p{{C}}\p{{M}}]+|{_UNKNOWN_SIGN}",
)

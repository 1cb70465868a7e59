"""From captions to words and back, for training and scoring alike.

The words are those of Stanford's PTB tokenizer as the COCO evaluation runs it: in lower case and
without punctuation. docs/metrics.md lists where they differ.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import regex

from graphcap.text.lexers import BRACKETS, LATIN, UNICODE, UNSPACED, Lexer

TokenizerName = Literal["unicode", "latin"]

_OPENING = regex.compile(rf"[(\[{{¿¡„‚]|[dljy]'|{UNSPACED}\p{{M}}*")
_CLOSING = regex.compile(rf"[)\]}}%°¢²³،؛؟۔।॥]|'(?:s|m|d|re|ve|ll)|n't|{UNSPACED}\p{{M}}*")
_BEFORE_PRICES = set("$£€¥₹")
_BRACKET_NAME = regex.compile("|".join(BRACKETS.values()))
_BRACKET_OF = {name: bracket for bracket, name in BRACKETS.items()}


@dataclass(frozen=True, eq=False)
class Tokenizer:
    """`scored_as` respells words for the metrics alone, and an empty spelling leaves one out."""

    name: TokenizerName
    lexer: Lexer
    scored_as: dict[str, str]

    def __reduce__(self) -> tuple[object, ...]:
        """Copies of a run, in this process or another, share that process's lexer."""
        return get_tokenizer, (self.name,)

    def words(self, text: str) -> list[str]:
        """The words of a caption, as a model learns to write them."""
        words = self.lexer.split(text)
        if words and words[-1][1:] == ".":  # The sentence's full stop, not an initial's.
            words[-1] = words[-1][0]
        return words

    def tokenize(self, text: str) -> list[str]:
        """The words of a caption, as the metrics compare them."""
        if text.isascii():
            return self.words(text)
        return [scored for word in self.words(text) if (scored := self.scored_as.get(word, word))]

    def detokenize(self, words: list[str]) -> str:
        """The sentence as people write it, which is read back as these words."""
        spelled = [_spell(self.lexer, word) for word in words]
        gaps = ("" if _touch(self.lexer, *pair) else " " for pair in pairwise(spelled))
        text = "".join(word + next(gaps, "") for word in spelled)
        # Three words may run together where no two do, as in "a:)b".
        return text if self.lexer.split(text) == words else " ".join(spelled)


@lru_cache(maxsize=1 << 15)
def _spell(lexer: Lexer, word: str) -> str:
    """With brackets as brackets, and with the capitals or comma that keep it whole: AT&T."""
    plain = _BRACKET_NAME.sub(lambda name: _BRACKET_OF[name[0]], word)
    spellings = (plain, plain.capitalize(), plain.upper(), f"{plain},")
    return next((form for form in spellings if lexer.split(form) == [word]), plain)


@lru_cache(maxsize=1 << 15)
def _touch(lexer: Lexer, left: str, right: str) -> bool:
    """Whether two words are written without a space, and can still be told apart."""
    usual = _OPENING.fullmatch(left) or _CLOSING.fullmatch(right)
    price = left in _BEFORE_PRICES and right[0].isdigit()
    return bool(usual or price) and lexer.split(left + right) == lexer.split(f"{left} {right}")


# Stanford's tokenizer respells the currency signs that it knows, and drops the others.
_CURRENCIES = dict.fromkeys("₡₢₣₥₦₧₨₩₪₫₭₮₯₰₱₲₳₴₵₶₷₸₹₺₻₼₽₾₿৳៛﷼", "")
_CURRENCIES |= {"€": "$", "¤": "$", "₠": "$", "£": "#", "¢": "cents"}
DEFAULT_TOKENIZER = Tokenizer("unicode", UNICODE, _CURRENCIES)
_TOKENIZERS = {"unicode": DEFAULT_TOKENIZER, "latin": Tokenizer("latin", LATIN, {})}
tokenize, detokenize = DEFAULT_TOKENIZER.tokenize, DEFAULT_TOKENIZER.detokenize


def get_tokenizer(name: TokenizerName) -> Tokenizer:
    return _TOKENIZERS[name]

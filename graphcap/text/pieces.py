"""A vocabulary that can write any word: the common ones whole, and the others in pieces."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Self

from graphcap.text.tokenizer import DEFAULT_TOKENIZER, Tokenizer
from graphcap.text.vocabulary import RESERVED, SPECIAL_WORDS, UNKNOWN, Vocabulary

_JOINS = "##"
"""Marks where a piece joins the next or the last: "wombat" may be w## ##om ##bat."""
_WORD_START = f"<word>{_JOINS}"
"""Begins a word whose first character has no piece."""
_BYTES = {f"{_JOINS}<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
_BYTE_PIECES = list(_BYTES)
_COMMON_PIECES, _LONGEST_PIECE = 400, 3
_REMEMBERED_WORDS = 1 << 17


class PieceVocabulary(Vocabulary):
    """Spells a word that it lacks by the longest pieces from the left, as WordPiece does
    (Wu et al. 2016), and a character that it lacks by its UTF-8 bytes.
    """

    tokens_per_word = 3

    def __init__(self, words: Sequence[str], tokenizer: Tokenizer = DEFAULT_TOKENIZER) -> None:
        super().__init__(words, tokenizer)
        self._spellings: dict[str, list[int]] = {}

    @classmethod
    def build(cls, counts: Mapping[str, int], min_count: int = 1, most: int | None = None) -> Self:
        """Whole words as a `Vocabulary` has them, and pieces of all words, commonest first."""
        whole = Vocabulary.build(counts, min_count, most).words[len(SPECIAL_WORDS) :]
        words = sorted(counts.keys() - RESERVED)
        characters = set(chain.from_iterable(words))
        inner = Counter(
            word[start : start + length]
            for word in words
            for length in range(2, _LONGEST_PIECE + 1)
            for start in range(1, len(word) - length + 1)
        )
        common = [piece for piece, count in inner.most_common(_COMMON_PIECES) if count > 1]
        tokens = {word for word in whole if _JOINS not in word} | {_WORD_START, *_BYTES}
        tokens |= {letter + _JOINS for letter in characters - set(_JOINS)}
        tokens |= {_JOINS + piece for piece in (*characters, *common)}
        unordered = cls([*SPECIAL_WORDS, *tokens])
        uses = dict(zip(unordered.words, unordered.count(counts), strict=True))
        return cls([*SPECIAL_WORDS, *sorted(tokens, key=lambda token: (-uses[token], token))])

    def __contains__(self, word: str) -> bool:
        return word not in RESERVED

    def encode(self, words: Iterable[str]) -> list[int]:
        return [token for word in words for token in self.spell(word)]

    def spell(self, word: str) -> list[int]:
        """A word's tokens."""
        if (tokens := self._spellings.get(word)) is None:
            tokens = [self._indices[p] for p in self._pieces(word)] if word in self else [UNKNOWN]
            if len(self._spellings) < _REMEMBERED_WORDS:
                self._spellings[word] = tokens
        return tokens

    def _pieces(self, word: str) -> Iterator[str]:
        if word in self._indices and _JOINS not in word:
            yield word
            return
        start = int(word[0] not in _JOINS and word[0] + _JOINS in self._indices)
        yield word[0] + _JOINS if start else _WORD_START
        while start < len(word):
            parts = (word[start : start + size] for size in range(_LONGEST_PIECE, 0, -1))
            if part := next((own for own in parts if _JOINS + own in self._indices), ""):
                yield _JOINS + part
            else:
                yield from (_BYTE_PIECES[byte] for byte in word[start].encode(errors="replace"))
            start += len(part) or 1

    def spans(self, indices: Sequence[int]) -> list[tuple[str, int]]:
        words: list[list[bytes]] = []
        for piece in map(self.words.__getitem__, indices):
            if not (piece.startswith(_JOINS) and words):
                words.append([])
            text = piece[len(_JOINS) :] if piece.startswith(_JOINS) else piece.removesuffix(_JOINS)
            text = "" if piece == _WORD_START else text
            words[-1].append(_BYTES.get(piece) or text.encode())
        return [(b"".join(parts).decode(errors="ignore"), len(parts)) for parts in words]

    def words_of(self, indices: Sequence[int]) -> list[str]:
        # Bytes may spell nothing, a space or a control character.
        words = (word for word, _ in self.spans(indices))
        return [word for word in words if word.strip() and word.isprintable()]

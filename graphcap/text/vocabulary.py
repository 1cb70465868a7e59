"""The words that a captioner knows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from graphcap.text.tokenizer import DEFAULT_TOKENIZER, Tokenizer

END, START, UNKNOWN = 0, 1, 2
SPECIAL_WORDS = ("<end>", "<start>", "<unknown>")

# What other tools leave in captions that they have prepared.
_BOUNDARIES = {"<start>", "<end>", "<s>", "</s>", "<bos>", "<sos>", "<eos>", "<pad>"}
RESERVED = {"<unknown>", "<unk>", "unk", "<oov>"} | _BOUNDARIES


def training_words(text: str, tokenizer: Tokenizer) -> list[str]:
    """The words to learn from a caption. A marker of its start or end is none, and [UNK] is one."""
    words = tokenizer.words(text.replace("[UNK]", "<unk>").replace("[unk]", "<unk>"))
    return [word for word in words if word not in _BOUNDARIES] if "<" in text else words


class WordCounts(NamedTuple):
    """How often each word occurs in some captions, and how many of them have each length."""

    words: dict[str, int]
    lengths: list[int]

    @classmethod
    def of(cls, captions: Iterable[Sequence[str]]) -> "WordCounts":
        lengths: list[int] = []

        def measured(caption: Sequence[str]) -> Sequence[str]:
            lengths.append(len(caption))
            return caption

        words = Counter(chain.from_iterable(map(measured, captions)))
        return cls(words, np.bincount(np.array(lengths, dtype=int)).tolist())


class SpecialTokens(NamedTuple):
    """The ids that begin and end a caption, and those that no caption may hold."""

    start: int = START
    end: int = END
    forbidden: tuple[int, ...] = (START, UNKNOWN)


WORD_TOKENS = SpecialTokens()


class Vocabulary:
    """Words and their indices. `words` begins with `SPECIAL_WORDS`, which no text encodes to."""

    special = WORD_TOKENS
    tokens_per_word = 1
    """Turns the limits on a caption's words into limits on its tokens."""

    def __init__(self, words: Sequence[str], tokenizer: Tokenizer = DEFAULT_TOKENIZER) -> None:
        self.words, self.tokenizer = tuple(words), tokenizer
        self._indices = {word: index for index, word in enumerate(self.words) if index > UNKNOWN}

    @classmethod
    def build(cls, counts: Mapping[str, int], min_count: int = 1, most: int | None = None) -> Self:
        """At `most` so many of the words seen at least `min_count` times, commonest first."""
        kept = [word for word in counts.keys() - RESERVED if counts[word] >= min_count]
        return cls([*SPECIAL_WORDS, *sorted(kept, key=lambda word: (-counts[word], word))[:most]])

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self._indices

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._indices.get(word, UNKNOWN) for word in words]

    def tokens(self, text: str) -> list[int]:
        return self.encode(training_words(text, self.tokenizer))

    def count(self, counts: Mapping[str, int]) -> np.ndarray:
        """[tokens]: how often each occurs in these words."""
        spelled = [self.encode([word]) for word in counts]
        times = np.repeat(list(counts.values()), list(map(len, spelled)))
        return np.bincount(np.fromiter(chain.from_iterable(spelled), int), times, len(self))

    def spans(self, indices: Sequence[int]) -> list[tuple[str, int]]:
        """The words that these tokens spell, each with its number of tokens."""
        return [(self.words[index], 1) for index in indices]

    def words_of(self, indices: Sequence[int]) -> list[str]:
        return [self.words[index] for index in indices]

    def decode(self, indices: Sequence[int]) -> str:
        """The sentence up to the first end token."""
        length = indices.index(END) if END in indices else len(indices)
        return self.tokenizer.detokenize(self.words_of(indices[:length]))

"""The words that a captioner knows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from graphcap.text.tokenizer import detokenize

END, START, UNKNOWN = 0, 1, 2
SPECIAL_WORDS = ("<end>", "<start>", "<unknown>")


class Vocabulary:
    """Words and their indices. `words` begins with `SPECIAL_WORDS`."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self._indices = {word: index for index, word in enumerate(self.words)}

    @classmethod
    def build(cls, captions: Iterable[Sequence[str]], min_count: int = 1) -> Self:
        """The words seen at least `min_count` times, commonest first."""
        counts = Counter(word for caption in captions for word in caption)
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls([*SPECIAL_WORDS, *sorted(kept, key=lambda word: (-counts[word], word))])

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._indices.get(word, UNKNOWN) for word in words]

    def decode(self, indices: Sequence[int]) -> str:
        """The sentence up to the first end token."""
        length = indices.index(END) if END in indices else len(indices)
        return detokenize([self.words[index] for index in indices[:length]])

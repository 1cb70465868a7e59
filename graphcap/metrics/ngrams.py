"""The n-grams of many sentences as flat arrays, shared by BLEU and CIDEr-D.

An n-gram is known by a 64-bit hash, so counting and matching are sorts and searches.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import chain

import numpy as np

ORDERS = 4
Sentence = Sequence[str]

_NEXT_WORD, _SCOPE = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


@lru_cache(maxsize=1 << 17)
def _word_hash(word: str) -> int:
    return int.from_bytes(blake2b(word.encode(errors="replace"), digest_size=8).digest())


def scoped(key: np.ndarray, scope: np.ndarray) -> np.ndarray:
    """Keys that are equal only for the same n-gram in the same sentence or image."""
    return key + scope.astype(np.uint64) * _SCOPE


def look_up(sorted_keys: np.ndarray, values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The value of each key, or 0."""
    if not len(sorted_keys):
        return np.zeros(len(keys), values.dtype)
    order = np.argsort(keys)  # Searching in order stays in the cache.
    place = np.empty_like(order)
    place[order] = np.searchsorted(sorted_keys, keys[order]).clip(max=len(sorted_keys) - 1)
    return values[place] * (sorted_keys[place] == keys)


def expand(first: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The concatenated ranges first[i] .. first[i] + count[i], as (i, value)."""
    owner = np.arange(len(count)).repeat(count)
    return owner, np.arange(len(owner)) + (first - count.cumsum() + count)[owner]


class NGrams:
    """Each sentence's distinct n-grams, as `sentence`, `order` (n - 1), `key`, `count`."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.length = np.fromiter(map(len, sentences), np.int64, len(sentences))
        words = np.fromiter(map(_word_hash, chain.from_iterable(sentences)), np.uint64)
        sentence, position = expand(np.zeros_like(self.length), self.length)
        keys, key = [], words
        for order in range(ORDERS):
            keys.append(key[position >= order])
            key = np.roll(key, 1) * _NEXT_WORD + words
        key = np.concatenate(keys)
        sentence = np.concatenate([sentence[position >= order] for order in range(ORDERS)])
        orders = np.arange(ORDERS).repeat([len(part) for part in keys])

        identity = scoped(key, sentence)
        by_identity = identity.argsort()
        identity = identity[by_identity]
        starts = np.flatnonzero(np.r_[True, identity[1:] != identity[:-1]][: len(identity)])
        first = by_identity[starts]
        self.identity, self.count = identity[starts], np.diff(starts, append=len(identity))
        self.sentence, self.order, self.key = sentence[first], orders[first], key[first]

    def sum_by_order(self, values: np.ndarray) -> np.ndarray:
        """[sentences, ORDERS]: the sums of a value per entry."""
        cells = len(self.length) * ORDERS
        return np.bincount(self.sentence * ORDERS + self.order, values, cells).reshape(-1, ORDERS)


class Comparison:
    """Candidates beside the references of their images.

    A *pair* is a candidate with one of its references. A *match* is an n-gram entry of a candidate
    with one of its references, which holds that n-gram `match_count` times.
    """

    def __init__(
        self,
        candidates: Sequence[Sentence],
        references: Sequence[Sequence[Sentence]],
        images: np.ndarray | None = None,
    ) -> None:
        """`images` gives each candidate's place in `references`: by default, its own."""
        self.candidates = NGrams(candidates)
        self.references = NGrams(list(chain.from_iterable(references)))
        self.references_per_image = sizes = np.fromiter(map(len, references), np.int64)
        images = np.arange(len(candidates)) if images is None else images
        self.reference_count = sizes[images]
        self.first_pair = self.reference_count.cumsum() - self.reference_count
        self.pair_candidate, self.pair_reference = expand(
            (sizes.cumsum() - sizes)[images], self.reference_count
        )
        owner = self.candidates.sentence
        self.match_entry, self.match_pair = expand(
            self.first_pair[owner], self.reference_count[owner]
        )
        wanted = scoped(self.candidates.key[self.match_entry], self.pair_reference[self.match_pair])
        self.match_count = look_up(self.references.identity, self.references.count, wanted)

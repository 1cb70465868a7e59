"""CIDEr-D (Vedantam et al. 2015), as the COCO evaluation computes it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from graphcap.metrics.corpus import Corpus, Unavailable
from graphcap.metrics.ngrams import ORDERS, Comparison, NGrams, Sentence, look_up, scoped
from graphcap.text.tokenizer import DEFAULT_TOKENIZER, Tokenizer

FEW_IMAGES = 100
"""Document frequencies from fewer images than this say little."""
SCORED = "the scored images"
_LENGTH_SIGMA = 6.0


class DocumentFrequencies:
    """In how many images' references each n-gram occurs."""

    def __init__(self, references: NGrams, references_per_image: np.ndarray) -> None:
        self.images = len(references_per_image)
        image = np.arange(self.images).repeat(references_per_image)[references.sentence]
        _, once_per_image = np.unique(scoped(references.key, image), return_index=True)
        self._keys, counts = np.unique(references.key[once_per_image], return_counts=True)
        self._log_counts = np.log(counts)

    @classmethod
    def of(cls, references: Sequence[Sequence[Sentence]]) -> Self:
        sizes = np.fromiter(map(len, references), np.int64)
        return cls(NGrams(list(chain.from_iterable(references))), sizes)

    def inverse(self, keys: np.ndarray) -> np.ndarray:
        return np.log(self.images) - look_up(self._keys, self._log_counts, keys)


@dataclass
class Frequencies:
    """CIDEr-D's document frequencies, and a name for where they came from."""

    origin: str
    table: DocumentFrequencies

    @classmethod
    def of(
        cls,
        origin: str,
        references: Iterable[Sequence[str]],
        tokenizer: Tokenizer = DEFAULT_TOKENIZER,
    ) -> Self:
        tokens = [[tokenizer.tokenize(text) for text in image] for image in references]
        return cls(origin, DocumentFrequencies.of(tokens))


def cider_d(corpus: Corpus) -> np.ndarray:
    """[captions], unless the frequencies give every word a weight of zero."""
    frequencies = _frequencies(corpus)
    images = frequencies.table.images
    origin = f"{frequencies.origin} ({images:,} image{'' if images == 1 else 's'})"
    if not frequencies.table.inverse(corpus.comparison.references.key).any():
        raise Unavailable(
            f"it weighs a word by how few images use it, and {origin} tell no word from another. "
            "Give references for more images, or choose other --frequencies"
        )
    if images < FEW_IMAGES:
        corpus.notes.append(f"CIDEr-D's word weights rest on only {images} images.")
    corpus.frequencies_used = origin
    return _similarity(corpus.comparison, frequencies.table)


def cider_reward(corpus: Corpus) -> np.ndarray:
    return _similarity(corpus.comparison, _frequencies(corpus).table)


def _frequencies(corpus: Corpus) -> Frequencies:
    references, sizes = corpus.comparison.references, corpus.comparison.references_per_image
    return corpus.frequencies or Frequencies(SCORED, DocumentFrequencies(references, sizes))


def _similarity(comparison: Comparison, frequencies: DocumentFrequencies) -> np.ndarray:
    """[candidates]: 10 × the mean, over orders and references, of the clipped cosine between
    tf-idf vectors, under a Gaussian penalty on the difference in length.
    """
    candidates, references = comparison.candidates, comparison.references
    candidate, reference = comparison.pair_candidate, comparison.pair_reference
    weight = frequencies.inverse(candidates.key)
    reference_weight = frequencies.inverse(references.key)
    norms = np.sqrt(
        candidates.sum_by_order((candidates.count * weight) ** 2)[candidate]
        * references.sum_by_order((references.count * reference_weight) ** 2)[reference]
    )
    entry, count = comparison.match_entry, comparison.match_count
    clipped = np.minimum(candidates.count[entry], count) * count * weight[entry] ** 2
    cell = comparison.match_pair * ORDERS + candidates.order[entry]
    dots = np.bincount(cell, clipped, norms.size).reshape(norms.shape)
    cosine = (dots / np.where(norms > 0, norms, 1)).mean(-1)

    difference = candidates.length[candidate] - references.length[reference]
    penalty = np.exp(-(difference**2) / (2 * _LENGTH_SIGMA**2))
    return 10 * np.bincount(candidate, cosine * penalty) / comparison.reference_count

"""The words of a store's captions. Counting a large store's takes seconds, so they are cached."""

from pathlib import Path

import numpy as np

from graphcap.data.store import Store
from graphcap.runtime.cache import cached, code_of
from graphcap.text.tokenizer import Tokenizer
from graphcap.text.vocabulary import WordCounts, training_words

_CACHED_FROM_IMAGES = 2000
_TEXT_CODE = Path(__file__).parents[1] / "text"


def count_words(store: Store, indices: np.ndarray, tokenizer: Tokenizer) -> WordCounts:
    if len(indices) < _CACHED_FROM_IMAGES:
        return _count(store, indices, tokenizer)
    code = code_of(_TEXT_CODE, "lexers", "tokenizer", "vocabulary")
    key = store.manifest.digest, tokenizer.name, indices.tobytes(), code
    return cached("word-counts", key, WordCounts, lambda: _count(store, indices, tokenizer))


def _count(store: Store, indices: np.ndarray, tokenizer: Tokenizer) -> WordCounts:
    images = (
        own
        for part in np.array_split(indices, 1 + len(indices) // 4096)
        for own in store.captions(part)
    )
    return WordCounts.of(training_words(caption, tokenizer) for own in images for caption in own)

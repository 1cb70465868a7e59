"""The words of a store's captions. Counting a large store's takes seconds, so they are cached."""

import json
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import msgspec
import numpy as np
from platformdirs import user_cache_path

from graphcap.data.store import Store
from graphcap.runtime.outputs import write_json
from graphcap.text.tokenizer import Tokenizer
from graphcap.text.vocabulary import WordCounts, training_words

_CACHED_FROM_IMAGES = 2000
_TEXT_CODE = Path(__file__).parents[1] / "text"


def count_words(store: Store, indices: np.ndarray, tokenizer: Tokenizer) -> WordCounts:
    if len(indices) < _CACHED_FROM_IMAGES:
        return _count(store, indices, tokenizer)
    key = blake2b(json.dumps([store.manifest.digest, tokenizer.name]).encode(), digest_size=16)
    for part in (indices.tobytes(), *map(Path.read_bytes, sorted(_TEXT_CODE.glob("*.py")))):
        key.update(part)
    file = user_cache_path("graphcap") / "word-counts" / f"{key.hexdigest()}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=WordCounts)
    counts = _count(store, indices, tokenizer)
    with suppress(OSError):  # A read-only home only costs the time.
        write_json(file, counts)
    return counts


def _count(store: Store, indices: np.ndarray, tokenizer: Tokenizer) -> WordCounts:
    images = (
        own
        for part in np.array_split(indices, 1 + len(indices) // 4096)
        for own in store.captions(part)
    )
    return WordCounts.of(training_words(caption, tokenizer) for own in images for caption in own)

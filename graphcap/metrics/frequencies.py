"""Which images CIDEr-D takes its document frequencies from."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphcap.data.store import Store
from graphcap.metrics.cider import DocumentFrequencies
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.text.tokenizer import DEFAULT_TOKENIZER, Tokenizer

FEW_IMAGES = 100
"""Document frequencies from fewer images than this say little."""
SCORED = "the scored images"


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


def choose_source(choice: str, sources: Mapping[str, Sized]) -> str:
    """The name of one of these sets of images, of which the first is those that are scored.

    "auto" takes the first that is large enough, which gives pycocoevalcap's figure wherever that
    means something, and else the largest.
    """
    if choice == "auto":
        return max(sources, key=lambda name: min(len(sources[name]), FEW_IMAGES))
    if choice not in sources:
        raise unknown_name("--frequencies value", choice, ["auto", *sources])
    if not len(sources[choice]):
        raise GraphcapError(f"No {choice} image has a caption. Choose other --frequencies.")
    return choice


def captioned(store: Store, split: str) -> np.ndarray:
    indices = store.split(split)
    return indices[store.lengths("captions")[indices] > 0]


def stored_source(
    store: Store, split: str, scored: np.ndarray, choice: str = "auto"
) -> tuple[str, np.ndarray]:
    """A name for the source and its images, when these images of a store's split are scored."""
    whole = captioned(store, split)
    sources = {"scored": scored, "split": whole, "train": captioned(store, "train")}
    source = choose_source(choice, sources)
    if source == "train":
        return "the training split", sources[source]
    return f"the {split} split" if len(sources[source]) == len(whole) else SCORED, sources[source]

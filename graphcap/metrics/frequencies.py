"""Which images CIDEr-D takes its document frequencies from."""

from collections.abc import Mapping, Sized

import numpy as np

from graphcap.data.store import Store
from graphcap.metrics.cider import FEW_IMAGES, SCORED
from graphcap.runtime.errors import GraphcapError, unknown_name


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

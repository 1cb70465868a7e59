"""What a metric reads, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphcap.metrics.ngrams import Comparison
from graphcap.runtime.errors import GraphcapError
from graphcap.text.tokenizer import DEFAULT_TOKENIZER, Tokenizer

if TYPE_CHECKING:
    from graphcap.graph.scene_graph import SceneGraph
    from graphcap.metrics.cider import Frequencies


class Unavailable(GraphcapError):
    """Says in one line why a metric has no score. The other metrics still come."""


class Score(NamedTuple):
    value: float
    per_image: np.ndarray | None = None
    """[images]: each one's share, whose mean is `value`. A paired test needs them."""
    sentences: np.ndarray | None = None
    """[images]: each caption's own score. It is the share too, unless `value` is no mean."""


def jackknife(value: float, without_each: np.ndarray, sentences: np.ndarray) -> Score:
    """A corpus score that is no mean, with shares from its values when one image is left out."""
    shares = value + (len(without_each) - 1) * (without_each.mean() - without_each)
    return Score(value, shares, sentences)


@dataclass
class Corpus:
    """A caption per image beside its references. The metrics share its words and n-grams."""

    captions: Sequence[str]
    references: Sequence[Sequence[str]]
    graphs: "Sequence[SceneGraph] | None" = None
    tokenizer: Tokenizer = DEFAULT_TOKENIZER
    frequencies: "Frequencies | None" = None
    """CIDEr-D's, by default those of `references`."""
    frequencies_used: str | None = None
    device: str = "cpu"
    """Where a parser runs."""
    parsers: dict[str, None] = field(default_factory=dict)
    """The signatures of those that ran."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        nested = not any(isinstance(own, str) or not len(own) for own in self.references)
        same_length = len(self.captions) == len(self.references) > 0
        if isinstance(self.captions, str) or not (nested and same_length):
            raise GraphcapError(
                "Give a list of captions, and for each of them a list of one or more references."
            )

    @cached_property
    def words(self) -> list[list[str]]:
        return list(map(self.tokenizer.tokenize, self.captions))

    @cached_property
    def reference_words(self) -> list[list[list[str]]]:
        return [list(map(self.tokenizer.tokenize, own)) for own in self.references]

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison(self.words, self.reference_words)


Scorer = Callable[[Corpus], object]
"""Gives a number per caption, one number, a `Score`, or a dict of those."""

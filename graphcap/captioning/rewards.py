"""What self-critical training maximises."""

from collections.abc import Sequence

import numpy as np

from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.cider import DocumentFrequencies, cider_d
from graphcap.metrics.ngrams import Comparison
from graphcap.text.tokenizer import Tokenizer
from graphcap.text.vocabulary import END, SPECIAL_WORDS, training_words


class CiderReward:
    """CIDEr-D in which a caption's end counts as a word, or captions learn to stop at "with a".

    Args:
        corpus: Each training image's references, for the document frequencies.
        max_words: A longer sample was cut off, and has no end.
    """

    def __init__(self, corpus: list[list[str]], tokenizer: Tokenizer, max_words: int) -> None:
        self.tokenizer, self.max_words = tokenizer, max_words
        self.frequencies = DocumentFrequencies.of([list(map(self._ended, own)) for own in corpus])

    def _ended(self, text: str) -> list[str]:
        return [*training_words(text, self.tokenizer), SPECIAL_WORDS[END]]

    def __call__(
        self, captions: list[str], references: list[list[str]], graphs: Sequence[SceneGraph]
    ) -> np.ndarray:
        places = {tuple(own): None for own in references}
        index = {own: place for place, own in enumerate(places)}
        comparison = Comparison(
            [self._ended(caption)[: self.max_words + 1] for caption in captions],
            [list(map(self._ended, own)) for own in places],
            np.array([index[tuple(own)] for own in references]),
        )
        return cider_d(comparison, self.frequencies)

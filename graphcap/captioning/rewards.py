"""What self-critical training maximises."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphcap.captioning.model import Captioner
from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.graph.pruning import Pruning, prune
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.cider import DocumentFrequencies, Frequencies
from graphcap.metrics.corpus import Corpus
from graphcap.metrics.ngrams import Comparison
from graphcap.metrics.registry import find_metric
from graphcap.runtime.errors import GraphcapError
from graphcap.text.tokenizer import DEFAULT_TOKENIZER, Tokenizer
from graphcap.text.vocabulary import END, SPECIAL_WORDS, training_words


def input_graphs(model: Captioner, store: Store, indices: np.ndarray) -> list[SceneGraph]:
    return pruned_graphs(store, indices, model.config.pruning)


def pruned_graphs(store: Store, indices: np.ndarray, pruning: Pruning) -> list[SceneGraph]:
    """As a metric gets them: pruned as the model reads them, and without region features."""
    return prune(read_batch(store, indices, features=False), pruning).unbatch()


class Reward:
    """A metric as a number for each sampled caption. More is better.

    The n-gram metrics count a caption's end as a word, or captions learn to stop at "with a".

    Args:
        metric: As `loss.reward` takes it, such as "cider+0.5*faithfulness".
        corpus: Each training image's references, for CIDEr-D's document frequencies. Or another
            reward's `frequencies`.
        max_words: A longer sample was cut off, and has no end.
    """

    def __init__(
        self,
        metric: Any,
        corpus: Sequence[Sequence[str]] | Frequencies = (),
        *,
        tokenizer: Tokenizer = DEFAULT_TOKENIZER,
        max_words: int = 20,
    ) -> None:
        self.metric, self.tokenizer, self.max_words = find_metric(metric), tokenizer, max_words
        if self.metric.reward is None:
            raise GraphcapError(
                f"{self.metric.title} cannot be a reward, since it would start Java at every "
                "step. Set loss.reward to another metric."
            )
        self.function, self.frequencies = self.metric.reward, None
        if isinstance(corpus, Frequencies):
            self.frequencies = corpus
        elif "cider" in self.metric.rows:
            if not corpus:
                raise GraphcapError('Give CIDEr-D the training captions: Reward("cider", corpus).')
            table = DocumentFrequencies.of([list(map(self._ended, own)) for own in corpus])
            self.frequencies = Frequencies("the training split", table)

    def _ended(self, text: str) -> list[str]:
        return [*training_words(text, self.tokenizer), SPECIAL_WORDS[END]]

    def __call__(
        self,
        captions: list[str],
        references: list[list[str]],
        graphs: Sequence[SceneGraph] | None = None,
        *,
        device: str = "cpu",
    ) -> np.ndarray:
        """[captions]. The graph metrics parse on `device`."""
        corpus = Corpus(
            captions, references, graphs, self.tokenizer, self.frequencies, device=device
        )
        if self.metric.is_built_in:
            self._count_ends(corpus)
        scores = self.metric.checked(self.function(corpus), corpus)
        if (rewards := scores[self.metric.main_key(scores)].per_image) is None:
            raise GraphcapError(
                f"The metric {self.metric.name} gave one number for all captions, which is no "
                "reward. Return a number for each caption."
            )
        return rewards

    def _count_ends(self, corpus: Corpus) -> None:
        """An image's samples share its references, which are read once."""
        places: dict[tuple[str, ...], int] = {}
        images = [places.setdefault(tuple(own), len(places)) for own in corpus.references]
        distinct = [list(map(self._ended, own)) for own in places]
        corpus.words = [self._ended(caption)[: self.max_words + 1] for caption in corpus.captions]
        corpus.reference_words = [distinct[image] for image in images]
        corpus.comparison = Comparison(corpus.words, distinct, np.array(images))

"""Labels as vectors, from their text, so that none is unknown."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.encoders.text_model import TextModel
from graphcap.graph.labels import UNKNOWN, distinct
from graphcap.ops.products import Linear

_EARLIER_WORD = 0.7
"""The weight of a word beside the next, so that "dog house" is not "house dog"."""


@lru_cache(maxsize=1 << 17)
def spelling_features(label: str) -> tuple[tuple[str, float], ...]:
    """A label's words as "<word>", and their runs of three characters, each with its weight."""
    words = [] if label == UNKNOWN else label.casefold().replace("_", " ").split()
    weights = [_EARLIER_WORD**distance for distance in reversed(range(len(words)))]
    norm, features = (2 * sum(weight**2 for weight in weights)) ** 0.5, []
    for word, weight in zip(words, weights, strict=True):
        features.append((marked := f"<{word}>", weight / norm))
        runs = [marked[start : start + 3] for start in range(len(word))]
        features += [(run, weight / norm / len(runs) ** 0.5) for run in runs]
    return tuple(features)


class LabelEmbedding(nn.Module):
    """The weighted sum of vectors for a label's words and runs of characters, as in fastText
    (Bojanowski et al. 2017). Those that no training label has add nothing.

    Args:
        names: The training labels.
        channels: The width of the result.
        text_model: A pretrained sentence encoder, which stays frozen. Its vector is added.
    """

    def __init__(self, names: Iterable[str], channels: int, text_model: str | None = None) -> None:
        super().__init__()
        self.features = distinct(key for name in names for key, _ in spelling_features(name))
        self._rows = {feature: row for row, feature in enumerate(self.features)}
        self.weight = nn.Parameter(torch.randn(len(self.features), channels))
        self.text_model, self.meaning = text_model, None
        if text_model:
            self.meaning = Linear(len(_meanings(text_model)([UNKNOWN])[0]), channels, bias=False)
            nn.init.normal_(self.meaning.weight)  # Its inputs have unit length.

    def forward(self, labels: Sequence[str]) -> Tensor:
        """[labels, channels]."""
        known = [
            [(self._rows[key], weight) for key, weight in own if key in self._rows]
            for own in map(spelling_features, labels)
        ]
        terms, device = [term for own in known for term in own], self.weight.device
        vectors = F.embedding_bag(
            torch.tensor([row for row, _ in terms], dtype=torch.long, device=device),
            self.weight,
            torch.tensor(list(accumulate(map(len, known), initial=0)), device=device),
            mode="sum",
            per_sample_weights=self.weight.new_tensor([weight for _, weight in terms]),
            include_last_offset=True,
        )
        if self.text_model and self.meaning and labels:
            vectors = vectors + self.meaning(_meanings(self.text_model)(labels).to(vectors))
        return vectors


class _Meanings:
    """A text model's vectors. Each label is encoded once, and the weights are no part of a run."""

    def __init__(self, name: str) -> None:
        self.model, self.vectors = TextModel(name).eval(), dict[str, Tensor]()

    def __call__(self, labels: Sequence[str]) -> Tensor:
        if new := distinct(label for label in labels if label not in self.vectors):
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                self.vectors.update(zip(new, self.model.embed(new), strict=True))
        return torch.stack([self.vectors[label] for label in labels])


_meanings = lru_cache(maxsize=2)(_Meanings)

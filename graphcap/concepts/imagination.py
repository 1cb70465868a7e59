"""Simulated vectors for images that have boxes and captions, and no photo.

A vector is a ridge regression on what is said, plus what that leaves unexplained in a real photo.
So a model meets far more scenes than there are photos, and each as noisily as a real one.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_PENALTY, _NEIGHBOURS, _CANDIDATES = 3.0, 24, 512


class Regression:
    """From sparse features to vectors. Each feature's weights are drawn to its text's vector.

    Args:
        features: [examples, features], sparse.
        vectors: [examples, width].
        texts: [features, width].
    """

    def __init__(self, features: Tensor, vectors: Tensor, texts: Tensor) -> None:
        self.centre, x = vectors.mean(0), features.to_dense()
        usual = x.mean(0)
        x, vectors = x.sub_(usual), vectors - self.centre
        guess = x @ texts
        prior = texts * (guess * vectors).sum() / guess.square().sum().clamp(min=1e-12)
        inverse = torch.linalg.inv(x.T @ x + _PENALTY * torch.eye(len(texts)))
        self.weights = prior + inverse @ (x.T @ (vectors - x @ prior))
        self.offset = usual @ self.weights
        # Each as if its own example had been left out, or they would be too small.
        leverage, fitted = ((x @ inverse) * x).sum(1, keepdim=True), x @ self.weights
        self.residuals = (vectors - fitted) / (1 - leverage)
        self.places = F.normalize(vectors - self.residuals)

    def draw(self, features: Tensor) -> Tensor:
        """A residual depends on the scene, so it comes from examples that are alike."""
        expected = features @ self.weights - self.offset
        pool = torch.randperm(len(self.places))[:_CANDIDATES]
        likeness = expected @ self.places[pool].T
        near = pool[likeness.topk(min(_NEIGHBOURS, len(pool)), sorted=False).indices]
        pairs = near.gather(1, torch.randint(near.size(1), (len(near), 2)))
        angle = torch.rand(len(near), 1) * 2 * torch.pi
        first, second = self.residuals[pairs.T]
        return self.centre + expected + angle.cos() * first + angle.sin() * second

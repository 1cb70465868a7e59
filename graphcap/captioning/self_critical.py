"""Self-critical training on CIDEr-D (Rennie et al. 2017)."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphcap.captioning.run import CaptioningRun
from graphcap.decoders.config import SearchConfig
from graphcap.decoders.interface import Memory
from graphcap.decoders.sampling import sample
from graphcap.decoders.search import beam_search
from graphcap.metrics.cider import DocumentFrequencies, cider_d
from graphcap.metrics.ngrams import Comparison
from graphcap.text.vocabulary import END, SPECIAL_WORDS

References = list[list[list[str]]]


def _ended(references: References) -> References:
    """The end token counts as a word in the reward, or captions learn to stop at "with a"."""
    return [[[*words, SPECIAL_WORDS[END]] for words in image] for image in references]


class Reward:
    """CIDEr-D against the tokenized references of a batch's images."""

    def __init__(self, references: References, frequencies: DocumentFrequencies) -> None:
        self.references, self.frequencies = _ended(references), frequencies

    @staticmethod
    def frequencies_of(references: References) -> DocumentFrequencies:
        return DocumentFrequencies.of(_ended(references))

    def __call__(self, captions: np.ndarray, words: Sequence[str]) -> np.ndarray:
        """[images, captions], for [images, captions, steps] indices into `words`."""
        images, each, steps = captions.shape
        rows = captions.reshape(-1, steps).tolist()
        sentences = [[words[w] for w in row[: [*row, END].index(END) + 1]] for row in rows]
        comparison = Comparison(sentences, self.references, np.arange(images).repeat(each))
        return cider_d(comparison, self.frequencies).reshape(images, each)


def self_critical_loss(
    run: CaptioningRun, memories: Sequence[Memory], reward: Reward
) -> tuple[Tensor, int]:
    """-Σ (reward - baseline) log p(sample) over a batch's samples, and their number of tokens.

    One pass both draws the samples and yields their gradient, which is thus the sampler's own.
    """
    decoder, loss, device = run.model.decoder, run.config.loss, run.device
    graphs, limit = len(reward.references), run.config.search.max_words
    decoder.eval()  # It samples from the model that search will use, without dropout.
    stepper = decoder.start(memories)
    words, log_probs = sample(stepper, graphs, loss.samples, limit, device, loss.temperature)
    if loss.baseline == "greedy":
        with torch.no_grad():
            greedy = SearchConfig(beam_size=1, max_words=limit)
            found = beam_search(decoder.start(memories), graphs, greedy, device)
        words = torch.cat([words, F.pad(found, (0, 1), value=END)[:, None]], dim=1)
    captions = words.cpu().numpy()
    own, greedy_reward = np.split(reward(captions, run.words), [loss.samples], axis=1)
    if loss.baseline == "greedy":
        advantage = own - greedy_reward
    else:
        advantage = own - (own.sum(1, keepdims=True) - own) / (loss.samples - 1)
    tokens = ((captions[:, : loss.samples] != END).sum(-1) + 1).clip(max=limit + 1).sum()
    return -(log_probs.new_tensor(advantage) * log_probs).sum(), int(tokens)

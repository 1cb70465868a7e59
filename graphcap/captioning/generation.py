"""Captions from one captioner, or from the late fusion of several."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch

from graphcap.captioning.config import SearchConfig
from graphcap.decoders.interface import Captions
from graphcap.decoders.sampling import sample
from graphcap.decoders.search import Hypotheses, LateFusion, beam_search, log_probabilities
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.devices import autocast
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.limits import MAX_CANDIDATES
from graphcap.runtime.modes import evaluating
from graphcap.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from graphcap.captioning.model import Captioner

log = logging.getLogger(__name__)

Inputs = Sequence[SceneGraph]
"""One batch, given once for each member."""


class Candidate(NamedTuple):
    """`log_prob` is log p(caption | graph), the end of the caption included."""

    caption: str
    log_prob: float


@dataclass
class Search:
    """`warns` logs unknown labels at once. Otherwise they wait in each member's `audit`."""

    members: Sequence["Captioner"]
    weights: Sequence[float]
    search: SearchConfig
    warns: bool = False

    def __post_init__(self) -> None:
        if len({member.vocabulary.words for member in self.members}) > 1:
            raise GraphcapError(
                "These runs have different vocabularies, so their words cannot be fused. "
                "Train them on the same captions, with the same `text.min_count`."
            )
        if len(self.weights) != len(self.members) or min(self.weights) < 0 or not any(self.weights):
            raise GraphcapError("Give `weights` one number, not negative, for each member.")

    @property
    def device(self) -> torch.device:
        return self.members[0].device

    @property
    def vocabulary(self) -> Vocabulary:
        return self.members[0].vocabulary

    @property
    def max_length(self) -> int:
        return self.search.max_words * self.vocabulary.tokens_per_word

    def accept(self, graphs: Inputs, audit: bool = True) -> list[SceneGraph]:
        """The batch as each member reads it."""
        pairs = list(zip(self.members, graphs, strict=True))
        inputs = [model.accept(graph, model.audit if audit else None) for model, graph in pairs]
        for model in self.members if self.warns else ():
            for note in model.audit.notes():
                log.warning(note)
        return inputs

    def caption(self, graphs: Inputs) -> list[str]:
        return self.write(self.accept(graphs))

    def write(self, inputs: Inputs) -> list[str]:
        """The captions of a batch that is accepted already."""
        return list(map(self.vocabulary.decode, self.beam_search(inputs).tokens[:, 0].tolist()))

    def beam_search(self, inputs: Inputs, n_best: int = 1) -> Hypotheses:
        """A graph without objects gets no tokens."""
        pairs = zip(self.members, inputs, strict=True)
        sizes = max((model.even_parts(graph) for model, graph in pairs), key=len)
        parts = zip(*(graph.split(sizes) for graph in inputs), strict=True)
        found = zip(*(self._beam_search(part, n_best) for part in parts), strict=True)
        return Hypotheses(*map(torch.cat, found))

    def _beam_search(self, inputs: Inputs, n_best: int) -> Hypotheses:
        options = self.search.model_dump(include={"beam_size", "no_repeat", "length_penalty"})
        with self._started(inputs) as stepper:
            tokens, log_probs = beam_search(
                stepper,
                len(inputs[0]),
                self.vocabulary.special,
                **options,
                max_length=self.max_length,
                n_best=n_best,
                device=self.device,
            )
        return Hypotheses(self._blank_if_empty(tokens, inputs), log_probs)

    def _blank_if_empty(self, tokens: torch.Tensor, inputs: Inputs) -> torch.Tensor:
        empty = torch.stack([graph.ptr.diff() == 0 for graph in inputs]).all(0).to(self.device)
        return tokens.masked_fill(empty[:, None, None], self.vocabulary.special.end)

    def n_best(self, graphs: Inputs, n: int) -> list[list[Candidate]]:
        _check_count(n)
        return self._candidates(self.beam_search(self.accept(graphs), n))

    def sample(self, graphs: Inputs, n: int, *, temperature: float = 1.0) -> list[list[Candidate]]:
        """Log-probabilities are the model's own, whatever the temperature."""
        _check_count(n)
        if not 0 < temperature < math.inf:
            raise GraphcapError(f"The temperature is {temperature}. Give one above 0.")
        inputs, special = self.accept(graphs), self.vocabulary.special
        with self._started(inputs) as stepper:
            drawn, _ = sample(
                stepper,
                len(inputs[0]),
                special,
                samples=n,
                max_length=self.max_length,
                temperature=temperature,
                device=self.device,
            )
        drawn = self._blank_if_empty(drawn[..., :-1], inputs)
        rows = [
            [row[: [*row, special.end].index(special.end)] for row in own] for own in drawn.tolist()
        ]
        return self._candidates(Hypotheses(drawn, self._log_probs(inputs, rows)))

    def log_prob(self, graphs: Inputs, captions: str | Sequence[str]) -> list[float]:
        inputs = self.accept(graphs)
        captions = [captions] * len(inputs[0]) if isinstance(captions, str) else captions
        if len(captions) != len(inputs[0]):
            raise GraphcapError(f"Give one caption for each of the {len(inputs[0])} graphs.")
        tokens = [[self.vocabulary.tokens(caption)] for caption in captions]
        return self._log_probs(inputs, tokens).flatten().tolist()

    def _log_probs(self, inputs: Inputs, tokens: list[list[list[int]]]) -> torch.Tensor:
        captions = Captions.of(tokens, self.vocabulary.special, device=self.device)
        with self._started(inputs) as stepper:
            return log_probabilities(stepper, captions, len(tokens)).view(len(tokens), -1)

    def _candidates(self, found: Hypotheses) -> list[list[Candidate]]:
        """An empty graph has none."""
        return [
            [
                Candidate(caption, log_prob)
                for row, log_prob in zip(rows, log_probs, strict=True)
                if log_prob > -math.inf and (caption := self.vocabulary.decode(row))
            ]
            for rows, log_probs in zip(*(part.tolist() for part in found), strict=True)
        ]

    @contextmanager
    def _started(self, inputs: Inputs) -> Iterator[LateFusion]:
        precision = autocast(self.search.precision, self.device)
        with torch.no_grad(), evaluating(*self.members), precision:
            pairs = zip(self.members, inputs, strict=True)
            shares = [weight / sum(self.weights) for weight in self.weights]
            yield LateFusion([model.start(graph) for model, graph in pairs], shares)


def _check_count(n: int) -> None:
    if not 1 <= n <= MAX_CANDIDATES:
        raise GraphcapError(f"Ask for 1 to {MAX_CANDIDATES:,} captions of each graph, not {n:,}.")

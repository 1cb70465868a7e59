"""Captions from one captioner, or from the late fusion of several."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from graphcap.captioning.config import SearchConfig
from graphcap.decoders.interface import Captions
from graphcap.decoders.sampling import sample
from graphcap.decoders.search import Hypotheses, LateFusion, beam_search, log_probabilities
from graphcap.graph.chunks import chunk_size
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

_CAPTIONS_AT_ONCE = 1024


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

    def n_best(self, graphs: Inputs, n: int) -> list[list[Candidate]]:
        return self.write_best(self.accept(graphs), n)

    def sample(self, graphs: Inputs, n: int, *, temperature: float = 1.0) -> list[list[Candidate]]:
        return self.write_samples(self.accept(graphs), n, temperature=temperature)

    def log_prob(self, graphs: Inputs, captions: str | Sequence[str]) -> list[float]:
        inputs = self.accept(graphs)
        captions = [captions] * len(inputs[0]) if isinstance(captions, str) else captions
        if len(captions) != len(inputs[0]):
            raise GraphcapError(f"Give one caption for each of the {len(inputs[0])} graphs.")
        tokens = [[self.vocabulary.tokens(caption)] for caption in captions]
        return self.log_probs(inputs, tokens).flatten().tolist()

    # The methods below take what `accept` returns.

    def write(self, inputs: Inputs) -> list[str]:
        return list(map(self.vocabulary.decode, self.beam_search(inputs).tokens[:, 0].tolist()))

    def write_best(self, inputs: Inputs, n: int) -> list[list[Candidate]]:
        """In the search's order: by `length_penalty`, and those cut at `max_words` last."""
        check_count(n)
        return self._candidates(self.beam_search(inputs, n))

    def write_samples(
        self, inputs: Inputs, n: int, *, temperature: float = 1.0
    ) -> list[list[Candidate]]:
        """Log-probabilities are the model's own, whatever the temperature."""
        check_count(n)
        check_temperature(temperature)
        special, parts = self.vocabulary.special, []
        for part in self._parts(inputs, n):
            with self._started(part) as stepper:
                tokens, _ = sample(
                    stepper,
                    len(part[0]),
                    special,
                    samples=n,
                    max_length=self.max_length,
                    temperature=temperature,
                    device=self.device,
                )
            parts.append(tokens[..., :-1])
        tokens = self._fill_empty(torch.cat(parts), inputs, special.end)
        unpadded = [
            [list(takewhile(lambda token: token != special.end, row)) for row in rows]
            for rows in tokens.tolist()
        ]
        return self._candidates(Hypotheses(tokens, self.log_probs(inputs, unpadded)))

    def beam_search(self, inputs: Inputs, n_best: int = 1) -> Hypotheses:
        """A graph without objects gets no tokens."""
        options = self.search.model_dump(include={"beam_size", "no_repeat", "length_penalty"})
        special, parts = self.vocabulary.special, []
        for part in self._parts(inputs, max(n_best, self.search.beam_size)):
            with self._started(part) as stepper:
                found = beam_search(
                    stepper,
                    len(part[0]),
                    special,
                    **options,
                    max_length=self.max_length,
                    n_best=n_best,
                    device=self.device,
                )
            parts.append(found)
        tokens, log_probs = map(torch.cat, zip(*parts, strict=True))
        return Hypotheses(self._fill_empty(tokens, inputs, special.end), log_probs)

    def log_probs(self, inputs: Inputs, tokens: Sequence[Sequence[Sequence[int]]]) -> Tensor:
        """[graphs, n], for n captions of each graph. -inf for a graph without objects."""
        remaining, parts = iter(tokens), []
        for part in self._parts(inputs, len(tokens[0])):
            own = list(islice(remaining, len(part[0])))
            captions = Captions.of(own, self.vocabulary.special, device=self.device)
            with self._started(part) as stepper:
                parts.append(log_probabilities(stepper, captions, len(own)).view(len(own), -1))
        return self._fill_empty(torch.cat(parts), inputs, -math.inf)

    def _parts(self, inputs: Inputs, captions_each: int) -> Iterator[Inputs]:
        """The batch in parts, which bound both the padding and the captions written at once."""
        pairs = zip(self.members, inputs, strict=True)
        even = max((model.even_parts(graph) for model, graph in pairs), key=len)
        most = max(1, chunk_size(_CAPTIONS_AT_ONCE, self.device) // captions_each)
        sizes = [min(most, size - start) for size in even for start in range(0, size, most)]
        return zip(*(graph.split(sizes) for graph in inputs), strict=True)

    def _fill_empty(self, values: Tensor, inputs: Inputs, fill: float) -> Tensor:
        """[graphs, ...], with `fill` for the graphs in which no member has an object."""
        empty = torch.stack([graph.ptr.diff() == 0 for graph in inputs]).all(0).to(self.device)
        return values.masked_fill(empty.view(-1, *[1] * (values.dim() - 1)), fill)

    def _candidates(self, found: Hypotheses) -> list[list[Candidate]]:
        """An empty graph has none."""
        return [
            [
                Candidate(caption, log_prob)
                for row, log_prob in zip(rows, log_probs, strict=True)
                if (caption := self.vocabulary.decode(row))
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


def check_count(n: int) -> None:
    if not 1 <= n <= MAX_CANDIDATES:
        raise GraphcapError(f"Ask for 1 to {MAX_CANDIDATES:,} captions of each graph, not {n:,}.")


def check_temperature(temperature: float) -> None:
    if not 1e-6 <= temperature <= 1e6:  # Beyond these, the logits overflow.
        raise GraphcapError(f"The temperature is {temperature}. Give one from 1e-6 to 1e6.")

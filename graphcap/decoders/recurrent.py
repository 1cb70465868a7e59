"""The time loop that all recurrent decoders share, for training and for search."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from graphcap.decoders.attention import Reader
from graphcap.decoders.interface import Decoder, Memory, Stepper
from graphcap.decoders.packing import PackedCaptions

State = tuple[Tensor, ...]


def lstm_update(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """(hidden, cell) from [rows, 4 × width] gates in the order input, forget, candidate, output."""
    let_in, keep, candidate, let_out = gates.to(cell.dtype).chunk(4, dim=1)
    cell = torch.addcmul(keep.sigmoid() * cell, let_in.sigmoid(), candidate.tanh())
    return let_out.sigmoid() * cell.tanh(), cell


@dataclass
class Recurrence:
    """A decoder bound to a batch of graphs. Only `advance` has to run step by step.

    Attributes:
        initial: The state of each graph before its first word.
        readers: The attentions that `advance` uses.
        word_term: What words add to the first layer's gates.
        graph_term: [graphs, gates], what the graph adds to them at every step.
        advance: From the sum of those terms and the state, to an output and the next state.
        readout: From outputs and their input words, to the vectors that predict the next words.
    """

    initial: State
    readers: list[Reader]
    word_term: Callable[[Tensor], Tensor]
    graph_term: Tensor | None
    advance: Callable[[Tensor, State], tuple[Tensor, State]]
    readout: Callable[[Tensor, Tensor], Tensor]

    def aim(self, graph: Tensor, slot: Tensor, slots: int) -> None:
        for reader in self.readers:
            reader.aim(graph, slot, slots)


class RecurrentDecoder(Decoder):
    @abstractmethod
    def bind(self, memories: Sequence[Memory]) -> Recurrence: ...

    def forward(self, memories: Sequence[Memory], captions: PackedCaptions) -> Tensor:
        recurrence = self.bind(memories)
        recurrence.aim(captions.graph, captions.slot, int(captions.slot.max()) + 1)
        # Words repeat, so each distinct one is projected once.
        words, word_of_token = captions.inputs.unique(return_inverse=True)
        exact = self.output.weight.dtype
        terms = F.embedding(word_of_token, recurrence.word_term(words).to(exact))
        if recurrence.graph_term is not None:
            terms += F.embedding(captions.graph[captions.row], recurrence.graph_term.to(exact))

        state = tuple(part.index_select(0, captions.graph) for part in recurrence.initial)
        outputs = []
        for term in terms.split(captions.sizes):
            if len(term) < len(state[0]):
                state = tuple(part[: len(term)] for part in state)
            output, state = recurrence.advance(term, state)
            outputs.append(output)
        return recurrence.readout(torch.cat(outputs), captions.inputs)

    def start(self, memories: Sequence[Memory]) -> Stepper:
        return RecurrentStepper(self.bind(memories), self.output)


class RecurrentStepper:
    def __init__(self, recurrence: Recurrence, output: torch.nn.Linear) -> None:
        self.recurrence, self.output, self.state = recurrence, output, recurrence.initial
        self.graph = torch.arange(len(self.state[0]), device=self.state[0].device)
        self.shape = (len(self.graph), 1)
        recurrence.aim(self.graph, torch.zeros_like(self.graph), 1)

    def step(self, words: Tensor) -> Tensor:
        recurrence, exact = self.recurrence, self.output.weight.dtype
        term = recurrence.word_term(words).to(exact)
        if recurrence.graph_term is not None:
            term += recurrence.graph_term.index_select(0, self.graph)
        output, self.state = recurrence.advance(term, self.state)
        return self.output(recurrence.readout(output, words)).log_softmax(-1, dtype=exact)

    def reorder(self, rows: Tensor) -> None:
        self.state = tuple(part.index_select(0, rows.flatten()) for part in self.state)
        if rows.shape != self.shape:
            self.shape, self.graph = (rows.size(0), rows.size(1)), self.graph[rows.flatten()]
            slot = torch.arange(rows.numel(), device=rows.device) % rows.size(1)
            self.recurrence.aim(self.graph, slot, rows.size(1))

    def attention(self) -> Tensor | None:
        readers = self.recurrence.readers
        return readers[0].weights.flatten(0, 1)[readers[0].line] if readers else None

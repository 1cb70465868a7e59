"""The time loop that all recurrent decoders share, for training and for search."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.decoders.attention import Reader
from graphcap.decoders.interface import Memories, Memory, Stepper
from graphcap.decoders.packing import PackedCaptions, PackedDecoder, listed
from graphcap.graph.indexing import place_in_run
from graphcap.ops.step_product import step_embedding, step_linear
from graphcap.runtime.devices import is_asynchronous

State = tuple[Tensor, ...]


@dataclass
class Recurrence:
    """A decoder bound to a batch of graphs. Only `advance` has to run step by step.

    Attributes:
        initial: The state of each graph before its first word.
        readers: The attentions that `advance` uses.
        graph_term: [graphs, gates], what the graph adds to the first layer's gates at every step.
        advance: From that plus the word's term and the state, to an output and the next state.
        readout: From outputs and their embedded input words, to what predicts the next words.
    """

    initial: State
    readers: list[Reader]
    graph_term: Tensor | None
    advance: Callable[[Tensor, State], tuple[Tensor, State]]
    readout: Callable[[Tensor, Tensor], Tensor]

    def assign_rows(self, graph: Tensor, slot: Tensor, slots: int) -> None:
        for reader in self.readers:
            reader.assign_rows(graph, slot, slots)


class RecurrentDecoder(PackedDecoder):
    embedding: nn.Embedding
    word_gates: nn.Linear

    @abstractmethod
    def bind(self, memories: Sequence[Memory]) -> Recurrence: ...

    def hidden_states(self, memories: Sequence[Memory], captions: PackedCaptions) -> Tensor:
        recurrence, exact, rows = (
            self.bind(memories),
            next(self.parameters()).dtype,
            captions.sizes[0],
        )
        # A graph's captions all begin alike, so the first step takes one row for each graph.
        each = torch.arange(len(recurrence.initial[0]), device=captions.graph.device)
        graph = torch.cat([each, captions.graph[captions.row[rows:]]])
        # Words repeat, so each distinct one is projected once.
        words, word_of_token = captions.inputs.unique(return_inverse=True)
        embedded = self.embedding(words)
        word = torch.cat([word_of_token[:1].expand_as(each), word_of_token[rows:]])
        terms = F.embedding(word, self.word_gates(embedded).to(exact))
        if recurrence.graph_term is not None:
            terms += F.embedding(graph, recurrence.graph_term.to(exact))
        first, *later = terms.split([len(each), *captions.sizes[1:]])

        recurrence.assign_rows(each, torch.zeros_like(each), 1)
        output, state = recurrence.advance(first, recurrence.initial)
        outputs = [output.index_select(0, captions.graph)]
        state = tuple(part.index_select(0, captions.graph) for part in state)
        recurrence.assign_rows(captions.graph, captions.slot, int(captions.slot.max()) + 1)
        for term in later:
            if len(term) < len(state[0]):
                state = tuple(part[: len(term)] for part in state)
            output, state = recurrence.advance(term, state)
            outputs.append(output)
        return recurrence.readout(torch.cat(outputs), F.embedding(word_of_token, embedded))

    def start(self, memory: Memories) -> Stepper:
        return RecurrentStepper(self, self.bind(listed(memory)))


class RecurrentStepper:
    def __init__(self, decoder: RecurrentDecoder, recurrence: Recurrence) -> None:
        self.recurrence, self.state = recurrence, recurrence.initial
        self.embed = step_embedding(decoder.embedding)
        self.word_gates, self.word_bias = step_linear(decoder.word_gates)
        self.output, self.output_bias = step_linear(decoder.output)
        self._assign_rows(torch.arange(len(self.state[0]), device=self.state[0].device), 1)

    def _assign_rows(self, graph: Tensor, width: int) -> None:
        self.graph = graph
        self.steady_term = self.word_bias
        if (graph_term := self.recurrence.graph_term) is not None:
            self.steady_term = self.steady_term + graph_term.index_select(0, graph)
        self.recurrence.assign_rows(graph, place_in_run(graph), width)

    def step(self, tokens: Tensor) -> Tensor:
        if is_asynchronous(tokens.device):
            embedded = self.embed(tokens)
            term = self.word_gates(embedded)
        else:  # Words repeat, so each distinct one is projected once.
            distinct, place = tokens.unique(return_inverse=True)
            embedded = self.embed(distinct)
            term, embedded = F.embedding(place, self.word_gates(embedded)), embedded[place]
        term = self.steady_term + term
        output, self.state = self.recurrence.advance(term, self.state)
        return self.output_bias + self.output(self.recurrence.readout(output, embedded))

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        self.state = tuple(part.index_select(0, rows) for part in self.state)
        if width is not None:
            self._assign_rows(self.graph[rows], width)

    def attention(self) -> Tensor | None:
        readers = self.recurrence.readers
        return readers[0].weights.flatten(0, 1)[readers[0].line] if readers else None

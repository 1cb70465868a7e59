"""Yao et al.'s decoder (section 3.3), after Anderson et al.; https://arxiv.org/abs/1809.07041."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from graphcap.decoders.attention import Attention, Reader
from graphcap.decoders.config import DecoderConfig
from graphcap.decoders.interface import Memory
from graphcap.decoders.recurrent import Recurrence, RecurrentDecoder, State, lstm_update
from graphcap.ops.dropout import Dropout
from graphcap.ops.products import Linear
from graphcap.ops.step_product import StepProduct


class TopDownDecoder(RecurrentDecoder):
    """An attention LSTM under a language LSTM.

    h¹_t = LSTM₁([h²_{t-1}, W_s w_t, mean v])   (equation 5)
    v̂_t = attend(v, h¹_t)                       (equation 6)
    h²_t = LSTM₂([v̂_t, h¹_t])                   (equation 7)
    """

    def __init__(self, config: DecoderConfig, channels: Sequence[int], words: int) -> None:
        super().__init__()
        hidden, width = config.hidden, sum(channels)
        self.embedding = nn.Embedding(words, config.embedding)
        self.word_gates = Linear(config.embedding, 4 * hidden)
        self.mean_gates = Linear(width, 4 * hidden, bias=False)
        self.first_gates = Linear(2 * hidden, 4 * hidden, bias=False)
        self.attentions = nn.ModuleList(Attention(c, hidden, config.attention) for c in channels)
        self.second_gates = Linear(width + 2 * hidden, 4 * hidden)
        self.dropout = Dropout(config.dropout)
        self.output = Linear(hidden, words)

    def bind(self, memories: Sequence[Memory]) -> Recurrence:
        mean = torch.cat([memory.mean() for memory in memories], dim=1)
        readers = list(map(Reader, self.attentions, memories))  # type: ignore[arg-type]
        first_gates = StepProduct(self.first_gates.weight.T)
        second_gates = StepProduct(self.second_gates.weight.T)
        low = first_gates.dtype

        def advance(term: Tensor, state: State) -> tuple[Tensor, State]:
            first, first_cell, second, second_cell = state
            gates = term + first_gates(torch.cat([second, first], dim=1))
            first, first_cell = lstm_update(gates, first_cell)
            first = first.to(low)
            inputs = torch.cat([*(read(first) for read in readers), first, second], dim=1)
            gates = self.second_gates.bias + second_gates(inputs)
            second, second_cell = lstm_update(gates, second_cell)
            second = second.to(low)
            return second, (first, first_cell, second, second_cell)

        cell = mean.new_zeros(len(mean), self.output.in_features)
        return Recurrence(
            initial=(cell.to(low), cell, cell.to(low), cell),
            readers=readers,
            graph_term=self.mean_gates(mean),
            advance=advance,
            readout=lambda outputs, embedded: self.dropout(outputs),
        )

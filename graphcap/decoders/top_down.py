"""Yao et al.'s decoder (section 3.3), after Anderson et al.; https://arxiv.org/abs/1809.07041."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from graphcap.decoders.attention import Attention, Reader
from graphcap.decoders.interface import Memory
from graphcap.decoders.packing import widths
from graphcap.decoders.recurrent import Recurrence, RecurrentDecoder, State
from graphcap.ops.lstm_cell import lstm_update
from graphcap.ops.products import Linear, product_dtype
from graphcap.ops.step_product import step_linear


class TopDownDecoder(RecurrentDecoder):
    """An attention LSTM under a language LSTM.

        h¹_t = LSTM₁([h²_{t-1}, W_s w_t, mean v])   (equation 5)
        v̂_t = attend(v, h¹_t)                       (equation 6)
        h²_t = LSTM₂([v̂_t, h¹_t])                   (equation 7)

    Args:
        channels: The width of the memory's rows, or of each of several memories.
        vocab_size: The number of tokens.
        embedding: The width of a word's embedding.
        hidden: The width of each LSTM.
        attention: The width of the attention's keys.
        dropout: Before the output layer.
    """

    def __init__(
        self,
        channels: int | Sequence[int],
        vocab_size: int,
        *,
        embedding: int = 256,
        hidden: int = 256,
        attention: int = 128,
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        self.hidden, channels = hidden, widths(channels)
        width = sum(channels)
        self.embedding = nn.Embedding(vocab_size, embedding)
        self.word_gates = Linear(embedding, 4 * hidden)
        self.mean_gates = Linear(width, 4 * hidden, bias=False)
        self.first_gates = Linear(2 * hidden, 4 * hidden, bias=False)
        self.attentions = nn.ModuleList(Attention(c, hidden, attention) for c in channels)
        self.second_gates = Linear(width + 2 * hidden, 4 * hidden)
        self.dropout = nn.Dropout(dropout)
        self.output = Linear(hidden, vocab_size)

    def bind(self, memories: Sequence[Memory]) -> Recurrence:
        mean = torch.cat([memory.mean() for memory in memories], dim=1)
        readers = list(map(Reader, self.attentions, memories))  # type: ignore[arg-type]
        first_gates, _ = step_linear(self.first_gates)
        second_gates, second_bias = step_linear(self.second_gates)
        low = product_dtype(mean)

        def advance(term: Tensor, state: State) -> tuple[Tensor, State]:
            first, first_cell, second, second_cell = state
            gates = first_gates(torch.cat([second, first], dim=1))
            first, first_cell = lstm_update(gates, term, first_cell)
            first = first.to(low)
            inputs = torch.cat([*(read(first) for read in readers), first, second], dim=1)
            second, second_cell = lstm_update(second_gates(inputs), second_bias, second_cell)
            second = second.to(low)
            return second, (first, first_cell, second, second_cell)

        cell = mean.new_zeros(len(mean), self.hidden)
        return Recurrence(
            initial=(cell.to(low), cell, cell.to(low), cell),
            readers=readers,
            graph_term=self.mean_gates(mean),
            advance=advance,
            readout=lambda outputs, embedded: self.dropout(outputs),
        )

"""Mozes et al.'s decoder (section 3.2), https://arxiv.org/abs/2109.11398."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.decoders.attention import Attention, Reader
from graphcap.decoders.interface import Memory
from graphcap.decoders.packing import widths
from graphcap.decoders.recurrent import Recurrence, RecurrentDecoder, State
from graphcap.ops.lstm_cell import lstm_update
from graphcap.ops.products import Linear, product_dtype
from graphcap.ops.step_product import step_linear


class LSTMDecoder(RecurrentDecoder):
    """One LSTM layer that starts from the mean node, with or without Xu et al.'s soft attention.

        h_0 = ψ_h(mean v),  c_0 = ψ_c(mean v)
        z_t = σ(f_β(h_{t-1})) · attend(v, h_{t-1})
        h_t, c_t = LSTM([E y_{t-1}, z_t], h_{t-1}, c_{t-1})
        p(y_t) ∝ exp(P_o tanh(E y_{t-1} + P_h h_t + P_z z_t))

    Without attention there is no z.

    Args:
        channels: The width of the memory's rows, or of each of several memories.
        vocab_size: The number of tokens.
        embedding: The width of a word's embedding.
        hidden: The width of the LSTM.
        attention: The width of the attention's keys, or None for no attention.
        dropout: Before the output layer.
        batch_norm: Normalise the mean node before it becomes the first state.
    """

    def __init__(
        self,
        channels: int | Sequence[int],
        vocab_size: int,
        *,
        embedding: int = 256,
        hidden: int = 256,
        attention: int | None = 128,
        dropout: float = 0.3,
        batch_norm: bool = True,
    ) -> None:
        super().__init__()
        width, attended = sum(widths(channels)), widths(channels) if attention else []
        self.embedding = nn.Embedding(vocab_size, embedding)
        nn.init.normal_(self.embedding.weight, std=0.3)  # It feeds a tanh directly.
        self.norm = nn.BatchNorm1d(width) if batch_norm else None
        self.initial = nn.ModuleList(
            nn.Sequential(Linear(width, hidden), nn.ReLU(), Linear(hidden, hidden), nn.Tanh())
            for _ in ("hidden", "cell")
        )
        self.attentions = nn.ModuleList(Attention(c, hidden, attention or 0) for c in attended)
        self.context_gate = Linear(hidden, 1) if attended else None
        self.word_gates = Linear(embedding, 4 * hidden)
        self.state_gates = Linear(hidden + sum(attended), 4 * hidden, bias=False)
        self.deep_output = Linear(hidden + sum(attended), embedding)
        self.dropout = nn.Dropout(dropout)
        self.output = Linear(embedding, vocab_size)

    def bind(self, memories: Sequence[Memory]) -> Recurrence:
        mean = self._normalise(torch.cat([memory.mean() for memory in memories], dim=1))
        readers = list(map(Reader, self.attentions, memories))  # type: ignore[arg-type]
        (state_gates, _), low = step_linear(self.state_gates), product_dtype(mean)

        def advance(term: Tensor, state: State) -> tuple[Tensor, State]:
            hidden, cell = state
            contexts = []
            if self.context_gate is not None:
                beta = self.context_gate(hidden).sigmoid()
                contexts = [beta * read(hidden) for read in readers]
            gates = state_gates(torch.cat([hidden.to(low), *contexts], dim=1))
            hidden, cell = lstm_update(gates, term, cell)
            return torch.cat([hidden.to(low), *contexts], dim=1), (hidden, cell)

        def readout(outputs: Tensor, embedded: Tensor) -> Tensor:
            return self.dropout((embedded + self.deep_output(outputs)).tanh())

        return Recurrence(
            initial=tuple(network(mean).to(mean.dtype) for network in self.initial),
            readers=readers,
            graph_term=None,
            advance=advance,
            readout=readout,
        )

    def _normalise(self, mean: Tensor) -> Tensor:
        norm = self.norm
        if norm is None:
            return mean
        if len(mean) > 1:
            return norm(mean)
        # A batch of one has no variance, so it takes the running statistics in training too.
        return F.batch_norm(mean, norm.running_mean, norm.running_var, norm.weight, norm.bias)

"""A Transformer decoder (Vaswani et al. 2017) over the graph's nodes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.decoders.interface import Memories, Memory, Stepper
from graphcap.decoders.packing import PackedCaptions, PackedDecoder, listed, widths
from graphcap.graph.indexing import Padding, place_in_run, rank_in_group
from graphcap.ops.products import Linear
from graphcap.ops.step_product import step_embedding, step_linear
from graphcap.runtime.errors import GraphcapError

Attend = Callable[[Tensor], Tensor]


class Layer(nn.Module):
    """Self-attention, attention to the nodes, and a feed-forward network, each after a norm."""

    def __init__(self, channels: Sequence[int], width: int, dropout: float) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.self_in, self.self_out = Linear(width, 3 * width), Linear(width, width)
        self.query, self.cross_out = Linear(width, width), Linear(width, width)
        self.node_keys = nn.ModuleList(Linear(size, 2 * width) for size in channels)
        self.feed_forward = nn.Sequential(
            Linear(width, 2 * width), nn.ReLU(), Linear(2 * width, width)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, to_words: Attend, to_nodes: Attend) -> Tensor:
        """[tokens, width]. Training and search differ only in how they attend."""
        x = x + self.dropout(self.self_out(to_words(self.self_in(self.norms[0](x)))))
        x = x + self.dropout(self.cross_out(to_nodes(self.query(self.norms[1](x)))))
        return x + self.dropout(self.feed_forward(self.norms[2](x)))


class Nodes:
    """Each layer's keys and values, made once per graph. Several memories stand side by side."""

    def __init__(self, decoder: "TransformerDecoder", memories: Sequence[Memory]) -> None:
        paddings = [Padding(memory.batch, memory.ptr) for memory in memories]
        real = [
            p.pad(torch.ones_like(m.batch, dtype=torch.bool))
            for p, m in zip(paddings, memories, strict=True)
        ]
        self.mask = torch.cat(real, dim=1)[:, None, None]
        self.mask[..., 0] |= ~self.mask.any(-1)  # An empty graph attends to a row of zeros.
        self.heads, self.first_width = decoder.heads, paddings[0].width
        self.keys_values = []
        for layer in decoder.layers:
            parts = zip(paddings, layer.node_keys, memories, strict=True)
            both = torch.cat([padding.pad(project(m.x)) for padding, project, m in parts], dim=1)
            self.keys_values.append(both.unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4))

    def attend(self, depth: int, queries: Tensor) -> Tensor:
        """[graphs, queries, width] in and out."""
        split = queries.unflatten(2, (self.heads, -1)).transpose(1, 2)
        keys, values = self.keys_values[depth]
        result = F.scaled_dot_product_attention(split, keys, values, self.mask)
        return result.transpose(1, 2).flatten(2)

    def weights(self, queries: Tensor) -> Tensor:
        """[graphs, queries, nodes]: the last layer's attention to the first memory, over heads."""
        split = queries.unflatten(2, (self.heads, -1)).transpose(1, 2)
        scores = split @ self.keys_values[-1][0].mT / split.size(-1) ** 0.5
        return (
            scores.masked_fill(~self.mask, -torch.inf).softmax(-1).mean(1)[..., : self.first_width]
        )


class TransformerDecoder(PackedDecoder):
    """Layers that attend to the words so far and to the memory, each after a norm.

    Args:
        channels: The width of the memory's rows, or of each of several memories.
        vocab_size: The number of tokens.
        hidden: The width of each layer.
        layers: Their number.
        heads: Of each attention.
        dropout: Half of it falls on the embeddings, on each sublayer and before the output layer.
    """

    def __init__(
        self,
        channels: int | Sequence[int],
        vocab_size: int,
        *,
        hidden: int = 256,
        layers: int = 2,
        heads: int = 4,
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        if hidden % (2 * heads):
            raise GraphcapError("decoder.hidden must be a multiple of twice decoder.heads.")
        self.heads, self.embedding = heads, nn.Embedding(vocab_size, hidden)
        self.layers: Any = nn.ModuleList(
            Layer(widths(channels), hidden, dropout / 2) for _ in range(layers)
        )
        self.norm, self.dropout = nn.LayerNorm(hidden), nn.Dropout(dropout / 2)
        self.output = Linear(hidden, vocab_size)

    def positioned(self, x: Tensor, position: Tensor) -> Tensor:
        """Word embeddings plus sinusoids of their positions."""
        rates = 1e-3 ** torch.linspace(0, 1, x.size(1) // 2, device=x.device, dtype=x.dtype)
        angles = position[:, None] * rates
        return self.dropout(x + torch.cat([angles.sin(), angles.cos()], dim=1))

    def hidden_states(self, memories: Sequence[Memory], captions: PackedCaptions) -> Tensor:
        """Tokens stay packed for the linear layers, and are padded only to attend."""
        nodes, rows, steps = Nodes(self, memories), len(captions.graph), len(captions.sizes)
        graph = captions.graph[captions.row]
        by_caption = Padding.at(captions.row, captions.position, rows, steps)
        place = rank_in_group(graph, graph)
        by_graph = Padding.at(graph, place, len(nodes.mask), int(place.max()) + 1)

        def to_words(projected: Tensor) -> Tensor:
            parts = (
                by_caption.pad(projected).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            )
            result = F.scaled_dot_product_attention(parts[0], parts[1], parts[2], is_causal=True)
            return by_caption.unpad(result.transpose(1, 2).flatten(2))

        x = self.positioned(self.embedding(captions.inputs), captions.position)
        for depth, layer in enumerate(self.layers):

            def to_nodes(queries: Tensor, depth: int = depth) -> Tensor:
                return by_graph.unpad(nodes.attend(depth, by_graph.pad(queries)))

            x = layer(x, to_words, to_nodes)
        return self.dropout(self.norm(x))

    def start(self, memory: Memories) -> Stepper:
        return TransformerStepper(self, Nodes(self, listed(memory)))


class TransformerStepper:
    """Caches each layer's keys and values of the words so far."""

    def __init__(self, decoder: TransformerDecoder, nodes: Nodes) -> None:
        self.decoder, self.nodes, self.position = decoder, nodes, 0
        self.cache: dict[int, Tensor] = {}
        self.embed = step_embedding(decoder.embedding)
        self.output, self.output_bias = step_linear(decoder.output)
        self._assign_rows(torch.arange(len(nodes.mask), device=nodes.mask.device), 1)

    def _assign_rows(self, graph: Tensor, width: int) -> None:
        self.graph = graph
        self.by_graph = Padding.at(graph, place_in_run(graph), len(self.nodes.mask), width)

    def step(self, tokens: Tensor) -> Tensor:
        decoder = self.decoder
        x = decoder.positioned(self.embed(tokens), torch.full_like(tokens, self.position))
        for depth, layer in enumerate(decoder.layers):
            x = layer(x, partial(self._to_words, depth), partial(self._to_nodes, depth))
        self.position += 1
        return self.output_bias + self.output(decoder.norm(x))

    def _to_words(self, depth: int, projected: Tensor) -> Tensor:
        parts = projected.unflatten(1, (3, self.decoder.heads, 1, -1))
        seen = parts[:, 1:]
        self.cache[depth] = seen = (
            torch.cat([self.cache[depth], seen], 3) if self.position else seen
        )
        return F.scaled_dot_product_attention(parts[:, 0], seen[:, 0], seen[:, 1]).flatten(1)

    def _to_nodes(self, depth: int, queries: Tensor) -> Tensor:
        self.queries = self.by_graph.pad(queries)
        return self.by_graph.unpad(self.nodes.attend(depth, self.queries))

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        self.cache = {depth: seen.index_select(0, rows) for depth, seen in self.cache.items()}
        if width is not None:
            self._assign_rows(self.graph[rows], width)

    def attention(self) -> Tensor | None:
        return self.by_graph.unpad(self.nodes.weights(self.queries))

"""A Transformer decoder (Vaswani et al. 2017) over the graph's nodes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.decoders.config import DecoderConfig
from graphcap.decoders.interface import Decoder, Memory, Stepper
from graphcap.decoders.packing import PackedCaptions
from graphcap.graph.indexing import Padding, place_in_run, rank_in_group
from graphcap.ops.dropout import Dropout
from graphcap.ops.products import Linear
from graphcap.ops.step_product import StepLookup, StepProduct
from graphcap.runtime.errors import GraphcapError

Attend = Callable[[Tensor], Tensor]


class Layer(nn.Module):
    """Self-attention, attention to the nodes, and a feed-forward network, each after a norm."""

    def __init__(self, config: DecoderConfig, channels: Sequence[int]) -> None:
        super().__init__()
        width = config.hidden
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.self_in, self.self_out = Linear(width, 3 * width), Linear(width, width)
        self.query, self.cross_out = Linear(width, width), Linear(width, width)
        self.node_keys = nn.ModuleList(Linear(size, 2 * width) for size in channels)
        self.feed_forward = nn.Sequential(
            Linear(width, 2 * width), nn.ReLU(), Linear(2 * width, width)
        )
        self.dropout = Dropout(config.dropout / 2)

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
        for layer in decoder.stack:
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


class TransformerDecoder(Decoder):
    def __init__(self, config: DecoderConfig, channels: Sequence[int], words: int) -> None:
        super().__init__()
        if config.hidden % (2 * config.heads):
            raise GraphcapError("decoder.hidden must be a multiple of twice decoder.heads.")
        self.heads, self.embedding = config.heads, nn.Embedding(words, config.hidden)
        self.stack = [Layer(config, channels) for _ in range(config.layers)]
        self.layers = nn.ModuleList(self.stack)
        self.norm, self.dropout = nn.LayerNorm(config.hidden), Dropout(config.dropout / 2)
        self.output = Linear(config.hidden, words)

    def positioned(self, x: Tensor, position: Tensor) -> Tensor:
        """Word embeddings plus sinusoids of their positions."""
        rates = 1e-3 ** torch.linspace(0, 1, x.size(1) // 2, device=x.device, dtype=x.dtype)
        angles = position[:, None] * rates
        return self.dropout(x + torch.cat([angles.sin(), angles.cos()], dim=1))

    def forward(self, memories: Sequence[Memory], captions: PackedCaptions) -> Tensor:
        """Tokens stay packed for the linear layers, and are padded only to attend."""
        nodes, rows, steps = Nodes(self, memories), len(captions.graph), len(captions.sizes)
        graph = captions.graph[captions.row]
        by_caption = _Table(captions.row, captions.position, rows, steps)
        place = rank_in_group(graph, graph)
        by_graph = _Table(graph, place, len(nodes.mask), int(place.max()) + 1)

        def to_words(projected: Tensor) -> Tensor:
            parts = (
                by_caption.fill(projected).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            )
            result = F.scaled_dot_product_attention(parts[0], parts[1], parts[2], is_causal=True)
            return by_caption.read(result.transpose(1, 2).flatten(2))

        x = self.positioned(self.embedding(captions.inputs), captions.position)
        for depth, layer in enumerate(self.stack):

            def to_nodes(queries: Tensor, depth: int = depth) -> Tensor:
                return by_graph.read(nodes.attend(depth, by_graph.fill(queries)))

            x = layer(x, to_words, to_nodes)
        return self.dropout(self.norm(x))

    def start(self, memories: Sequence[Memory]) -> Stepper:
        return TransformerStepper(self, Nodes(self, memories))


class _Table:
    """Moves packed tokens to the given lines and columns of a padded table, and back."""

    def __init__(self, line: Tensor, column: Tensor, lines: int, columns: int) -> None:
        self.cell, self.shape = line * columns + column, (lines, columns)

    def fill(self, x: Tensor) -> Tensor:
        table = x.new_zeros(self.shape[0] * self.shape[1], x.size(1))
        return table.index_copy_(0, self.cell, x).unflatten(0, self.shape)

    def read(self, table: Tensor) -> Tensor:
        return F.embedding(self.cell, table.flatten(0, 1))


class TransformerStepper:
    """Caches each layer's keys and values of the words so far."""

    def __init__(self, decoder: TransformerDecoder, nodes: Nodes) -> None:
        self.decoder, self.nodes, self.position = decoder, nodes, 0
        self.cache: dict[int, Tensor] = {}
        self.embed = StepLookup(decoder.embedding.weight)
        self.output = StepProduct(decoder.output.weight.T)
        self._aim(torch.arange(len(nodes.mask), device=nodes.mask.device), 1)

    def _aim(self, graph: Tensor, width: int) -> None:
        self.graph = graph
        self.by_graph = _Table(graph, place_in_run(graph), len(self.nodes.mask), width)

    def step(self, words: Tensor) -> Tensor:
        decoder = self.decoder
        x = decoder.positioned(self.embed(words), torch.full_like(words, self.position))
        for depth, layer in enumerate(decoder.stack):
            x = layer(x, partial(self._to_words, depth), partial(self._to_nodes, depth))
        self.position += 1
        return decoder.output.bias + self.output(decoder.norm(x))

    def _to_words(self, depth: int, projected: Tensor) -> Tensor:
        parts = projected.unflatten(1, (3, self.decoder.heads, 1, -1))
        seen = parts[:, 1:]
        self.cache[depth] = seen = (
            torch.cat([self.cache[depth], seen], 3) if self.position else seen
        )
        return F.scaled_dot_product_attention(parts[:, 0], seen[:, 0], seen[:, 1]).flatten(1)

    def _to_nodes(self, depth: int, queries: Tensor) -> Tensor:
        self.queries = self.by_graph.fill(queries)
        return self.by_graph.read(self.nodes.attend(depth, self.queries))

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        self.cache = {depth: seen.index_select(0, rows) for depth, seen in self.cache.items()}
        if width is not None:
            self._aim(self.graph[rows], width)

    def attention(self) -> Tensor | None:
        return self.by_graph.read(self.nodes.weights(self.queries))

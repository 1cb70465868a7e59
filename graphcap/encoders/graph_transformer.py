"""A Transformer over a graph's nodes that attends with edge labels and relative geometry."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
import torch.nn.functional as F
from pydantic import validate_call
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphcap.encoders.edge_labels import directed_labels
from graphcap.encoders.options import Depth, DropoutRate, Size, head_channels
from graphcap.encoders.pair_blocks import Block, Pairs, plan_blocks
from graphcap.graph.chunks import chunk_size, map_chunks
from graphcap.graph.geometry import PAIR_FEATURES, pair_features
from graphcap.ops.products import Linear, product_dtype
from graphcap.runtime.errors import GraphcapError

_BLOCK_PAIRS, _KEPT_BLOCKS = 1 << 16, 6
_MAX_NODES = 10_000  # Memory stays bounded past this, but one graph would take a CPU hours.

PairEmbedding = Callable[[int], tuple[Pairs, Tensor]]
"""From a block's number to its pairs and their [rows, width, pair_channels] vectors e_ij."""


class PairAttention(nn.Module):
    """Attention with a vector for each pair, after Shaw et al., https://arxiv.org/abs/1803.02155.

        α_ij = softmax_j(q_i · k_j / √d + w · e_ij),   out_i = W Σ_j α_ij [v_j, e_ij],   per head

    Args:
        channels: The width of a node, over all heads.
        heads: The number of heads.
        pair_channels: The width of e_ij.

    Shapes:
        x [nodes, channels] → [nodes, channels]
    """

    def __init__(self, channels: int, *, heads: int, pair_channels: int) -> None:
        super().__init__()
        self.heads, self.head_channels = heads, head_channels(channels, heads)
        self.project = Linear(channels, 3 * channels)
        self.pair_bias = Linear(pair_channels, heads, bias=False)
        self.output = Linear(channels + heads * pair_channels, channels)

    def forward(self, x: Tensor, blocks: Sequence[Block], embed: PairEmbedding) -> Tensor:
        queries, keys, values = self.project(x).unflatten(1, (3, self.heads, -1)).unbind(1)

        def attend(number: int) -> Tensor:
            (_, rows, columns), (pairs, pair) = blocks[number], embed(number)
            q = pairs.rows.pad(queries[rows]).transpose(1, 2)  # [graphs, heads, rows, d]
            k, v = (pairs.columns.pad(each[columns]).transpose(1, 2) for each in (keys, values))
            scores = pairs.rows.unpad((q @ k.mT).transpose(1, 2))  # [rows, heads, width]
            scores = scores.to(x.dtype) / self.head_channels**0.5 + self.pair_bias(pair).mT
            weights = scores.where(pairs.mask[:, None], -torch.inf).softmax(-1)

            nodes = pairs.rows.unpad((pairs.rows.pad(weights).transpose(1, 2) @ v).transpose(1, 2))
            return torch.cat([nodes.flatten(1), (weights @ pair).flatten(1)], dim=1)

        return self.output(map_chunks(attend, range(len(blocks)), keep=_KEPT_BLOCKS))


class GraphTransformer(nn.Module):
    """Every node attends to all nodes of its graph, through an embedding of each pair.

        e_ij = ReLU(MLP(geometry of j relative to i) + Σ label(i → j) + Σ label'(j → i))

    Edges do not limit who attends to whom, so without any it still sees the layout. The layers are
    a Transformer's, https://arxiv.org/abs/1706.03762, over `PairAttention` and with norms first.
    Time grows with the number of pairs, and memory with the number of nodes and edges.

    Args:
        channels: The width of a node.
        num_edge_types: The number of edge labels.
        layers: The number of layers.
        heads: The number of heads, which must divide `channels`.
        pair_channels: The width of e_ij.
        dropout: The rate of dropout on each update of a node.

    Shapes:
        x [nodes, channels] → [nodes, channels]
    """

    mixed_precision = takes_empty_graphs = True

    @validate_call
    def __init__(
        self,
        channels: int,
        num_edge_types: int,
        *,
        layers: Depth = 2,
        heads: Size = 4,
        pair_channels: Size = 32,
        dropout: DropoutRate = 0.1,
    ) -> None:
        super().__init__()
        self.edge_labels = nn.Embedding(2 * num_edge_types, pair_channels)
        self.geometry = nn.Sequential(
            Linear(PAIR_FEATURES, 64), nn.ReLU(), Linear(64, pair_channels)
        )
        self.attentions = nn.ModuleList(
            PairAttention(channels, heads=heads, pair_channels=pair_channels) for _ in range(layers)
        )
        self.networks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(channels),
                Linear(channels, 2 * channels),
                nn.ReLU(),
                Linear(2 * channels, channels),
            )
            for _ in range(layers)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(layers + 1))
        self.dropout = nn.Dropout(dropout)

    def expect_edge_labels(self) -> int:
        return 2 * nn.init.zeros_(self.edge_labels.weight).size(1)

    def forward(self, x: Tensor, graph: Batch) -> Tensor:
        sizes = graph.ptr.diff().tolist()
        if max(sizes) > _MAX_NODES:
            raise GraphcapError(
                f"graph-transformer attends over all pairs of at most {_MAX_NODES:,} nodes, and "
                f"this view gives a graph {max(sizes):,}. Use --set view=semantic, or another "
                "--encoder."
            )
        blocks = list(plan_blocks(sizes, chunk_size(_BLOCK_PAIRS, x.device)))
        embed = self._pair_embedding(graph, blocks)
        x = x.to(self.edge_labels.weight.dtype)
        for norm, attention, network in zip(
            self.norms, self.attentions, self.networks, strict=False
        ):
            x = x + self.dropout(attention(norm(x), blocks, embed))
            x = x + self.dropout(network(x))
        return self.norms[-1](x)

    def _pair_embedding(self, graph: Batch, blocks: Sequence[Block]) -> PairEmbedding:
        """The layers share the vectors of a few blocks. Of more, each layer computes its own."""
        i, order = graph.edge_index.flatten().sort(stable=True)  # Each edge in both directions.
        j = graph.edge_index.flip(0).flatten()[order]
        table, label = directed_labels(graph, self.edge_labels)
        first_edge = torch.searchsorted(i, torch.arange(graph.num_nodes + 1, device=i.device))
        bounds = first_edge[[0, *(block.rows.stop for block in blocks)]].tolist()

        def embed(number: int) -> tuple[Pairs, Tensor]:
            (_, rows, columns), edges = blocks[number], slice(*bounds[number : number + 2])
            pairs = Pairs(graph, blocks[number])
            places = pairs.place(i[edges] - rows.start, j[edges] - columns.start)
            labels = F.embedding(label[order[edges]], table)
            where = pair_features(graph.box[rows][pairs.i], graph.box[columns][pairs.j])
            pair = self.geometry(where).to(labels.dtype).index_add(0, places, labels)
            return pairs, pairs.by_row.pad(pair.relu().to(product_dtype(pair)))

        return cache(embed) if len(blocks) <= _KEPT_BLOCKS else embed

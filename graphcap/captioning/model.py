"""Branches that feed a decoder."""

from collections.abc import Callable

import torch
from torch import nn

from graphcap.captioning.config import CaptionerConfig
from graphcap.captioning.embedding import NodeEmbedding
from graphcap.decoders.interface import Decoder, Memory, Stepper
from graphcap.decoders.lstm import LSTMDecoder
from graphcap.decoders.top_down import TopDownDecoder
from graphcap.decoders.transformer import TransformerDecoder
from graphcap.encoders.registry import build_encoder
from graphcap.graph.controls import apply_control
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.graph.views import EdgeAsNode, View
from graphcap.runtime.errors import GraphcapError

DECODERS: dict[str, Callable[..., Decoder]] = {
    "lstm": LSTMDecoder,
    "lstm-attention": LSTMDecoder,
    "top-down": TopDownDecoder,
    "transformer": TransformerDecoder,
}


class Branch(nn.Module):
    """A view, an embedding and an encoder."""

    def __init__(self, config: CaptionerConfig, view: View, names: Labels, features: int) -> None:
        super().__init__()
        self.view, names = view, view.names(names)
        self.embedding = NodeEmbedding(config.nodes, names, features)
        self.encoder = build_encoder(config.encoder, config.nodes.channels, len(names.predicates))
        self.encoder_name, self.control = config.encoder.name, config.control

    def seen(self, graph: SceneGraph) -> SceneGraph:
        """The graph as the encoder gets it."""
        if self.control is None:
            return self.view.forward(graph)
        if isinstance(self.view, EdgeAsNode):  # Afterwards, the relations would survive as nodes.
            return self.view.forward(apply_control(graph, self.control))
        return apply_control(self.view.forward(graph), self.control)

    def forward(self, graph: SceneGraph) -> Memory:
        graph = self.seen(graph)
        x = self.embedding(graph)
        if getattr(self.encoder, "mixed_precision", False):
            encoded = self.encoder(x, graph)
        else:  # Many of PyG's layers, and most first drafts, mix dtypes under autocast.
            with torch.autocast(x.device.type, enabled=False):
                encoded = self.encoder(x.to(graph.box.dtype), graph)
        if getattr(encoded, "shape", None) != x.shape:
            raise GraphcapError(
                f"Encoder {self.encoder_name} must return a tensor of its input's shape, "
                f"{tuple(x.shape)}, but gave {getattr(encoded, 'shape', type(encoded))}."
            )
        return Memory(encoded, graph.batch, graph.ptr)


class Captioner(nn.Module):
    """Reads batches whose labels are indices into `names`."""

    def __init__(self, config: CaptionerConfig, names: Labels, features: int, words: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Branch(config, v, names, features) for v in config.views())
        channels = [config.nodes.channels] * len(self.branches)
        self.concatenates = len(channels) > 1 and config.fusion == "before-attention"
        if self.concatenates and "edge-as-node" in (config.view, config.second_view):
            raise GraphcapError(
                "Fusion before attention needs views with the same nodes, and edge-as-node adds "
                "some. Use --set fusion=after-attention."
            )
        channels = [sum(channels)] if self.concatenates else channels
        self.decoder = DECODERS[config.decoder.name](config.decoder, channels, words)

    def encode(self, graph: SceneGraph) -> list[Memory]:
        memories = [branch(graph) for branch in self.branches]
        if self.concatenates:
            return [memories[0]._replace(x=torch.cat([memory.x for memory in memories], dim=1))]
        return memories

    def start(self, graph: SceneGraph) -> Stepper:
        return self.decoder.start(self.encode(graph))

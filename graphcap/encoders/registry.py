"""The encoders by name."""

import inspect
from typing import Any

from pydantic import ConfigDict
from torch import nn

from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.registry import PartName, Registry, split_options
from graphcap.runtime.settings import Settings

ENCODERS = Registry(
    "encoder",
    {
        "none": ("graphcap.encoders:Identity", "The nodes' embeddings, unchanged"),
        "gat": ("graphcap.encoders:GAT", "Graph attention over undirected edges (Mozes et al.)"),
        "gated-gcn": (
            "graphcap.encoders:GatedGCN",
            "Directed, labelled and gated convolution (Yao et al.)",
        ),
        "graph-transformer": (
            "graphcap.encoders:GraphTransformer",
            "Attention over all pairs, with edge labels and relative geometry",
        ),
    },
    {"pyg": "graphcap.encoders.pyg:find_encoder"},
)
register_encoder = ENCODERS.register


class EncoderConfig(Settings):
    """Any other `encoder.KEY` is an option of that encoder."""

    model_config = ConfigDict(extra="allow")

    name: PartName = "gated-gcn"
    """As `--encoder`."""

    def build(self, channels: int, num_edge_types: int) -> nn.Module:
        encoder = ENCODERS.build(self.name, channels, num_edge_types, **self.model_extra or {})
        if not isinstance(encoder, nn.Module):
            raise GraphcapError(f"The encoder {self.name} must be a torch.nn.Module.")
        return encoder


def is_own(name: str) -> bool:
    """Whether graphcap wrote this encoder, which then embeds the edges' labels itself."""
    return ENCODERS.is_built_in(name) or name.startswith("pyg:")


def option_names(name: Any) -> set[str] | None:
    """The options that an encoder takes, or None if it takes any."""
    if not (isinstance(name, str) and name.startswith("pyg:")):
        return ENCODERS.option_names(name)
    factory = ENCODERS.find(split_options(name)[0])
    return {key for part in (factory, *factory.args) for key in inspect.signature(part).parameters}

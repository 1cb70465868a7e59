"""A Gaussian for each node, whose KL divergence from N(0, I) is added to the loss."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import SAGEConv

from graphcap import Encoded, SceneGraph


class Variational(nn.Module):
    def __init__(self, channels: int, num_edge_types: int, beta: float = 0.01) -> None:
        super().__init__()
        self.beta = beta
        self.mean, self.log_var = SAGEConv(channels, channels), SAGEConv(channels, channels)

    def forward(self, x: Tensor, graph: SceneGraph) -> Encoded:
        mean, log_var = self.mean(x, graph.edge_index), self.log_var(x, graph.edge_index)
        z = mean + torch.randn_like(mean) * (log_var / 2).exp() if self.training else mean
        kl = (mean.square() + log_var.exp() - log_var - 1).mean() / 2
        return Encoded(z, loss=self.beta * kl)

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.nn.pool.select.topk import topk
from torch_geometric.utils import (
    add_self_loops,
    degree,
    negative_sampling,
    to_dense_batch,
)

from graphcap import Encoded, GraphcapError
from graphcap.captioning import encoder_checks
from graphcap.encoders.registry import ENCODERS

WIDTH = 8
check_encoder = partial(encoder_checks.check_encoder, overrides={"nodes.channels": WIDTH})
PYG = "GCNConv SAGEConv GATv2Conv GINEConv TransformerConv RGCNConv RGATConv EdgeConv DirGNNConv"


@pytest.mark.parametrize("name", [*ENCODERS.summaries(), *(f"pyg:{x}" for x in PYG.split())])
def test_our_encoders_pass(name):
    assert check_encoder(name) == []


def encoder(forward, **attributes):
    class Encoder(nn.Module):
        def __init__(self, channels, num_edge_types):
            super().__init__()
            self.linear = nn.Linear(channels, channels)
            for key, value in attributes.items():
                setattr(self, key, value() if isinstance(value, partial) else value)

        def forward(self, x, graph):
            graph.own = self
            return forward(self.linear(x), graph)

    return Encoder


FAULTY = {
    "Return [nodes, channels]": encoder(lambda x, g: x[:, :3]),
    "changed graph.edge_type": encoder(lambda x, g: x + 0 * g.edge_type.zero_().sum()),
    "none reaches spare.weight": encoder(lambda x, g: x, spare=nn.Linear(1, 1)),
    "no gradient": encoder(lambda x, g: x.detach()),
    "nn.ModuleList": encoder(lambda x, g: x, layers=[nn.Linear(1, 1)]),
    "NaN or infinity on isolated": encoder(
        lambda x, g: x / degree(g.edge_index[1], len(x))[:, None]
    ),
    "infinity on graphs without edges": encoder(lambda x, g: Encoded(x, loss=g.edge_attr.mean())),
    "its loss has no gradient": encoder(lambda x, g: Encoded(x, loss=x.detach().mean())),
    "must be a tensor of one number": encoder(lambda x, g: Encoded(x, loss=x.sum(1))),
    "`batch` must be": encoder(lambda x, g: Encoded(x, g.batch + 1)),
    "depends on the order": encoder(lambda x, g: Encoded(x[g.ptr[:-1]], g.batch[g.ptr[:-1]])),
    "graphs leak": encoder(lambda x, g: Encoded(x, g.batch.flip(0))),
    "--set transforms": encoder(lambda x, g: x + g.random_walk_pe),
    "none reaches conv.att_edge": encoder(
        lambda x, g: g.own.conv(x, g.edge_index),
        conv=partial(pyg.GATConv, WIDTH, WIDTH, edge_dim=2),
    ),
    "is not saved": encoder(
        lambda x, g: x * g.own.scale,
        scale=partial(lambda: nn.Buffer(torch.randn(WIDTH), persistent=False)),
    ),
    "leak": encoder(lambda x, g: x - x.mean(0)),
    "random in eval mode": encoder(lambda x, g: F.dropout(x, 0.5)),
    "order of the nodes": encoder(lambda x, g: x * (g.batch == g.batch.roll(1)).cumsum(0)[:, None]),
    "two devices": encoder(lambda x, g: x + torch.ones(x.shape)),
    "add would get tensors": encoder(lambda x, g: x + torch.ones(x.shape, device="cpu")),
    "register_buffer": encoder(lambda x, g: x, scale=torch.ones(3)),
}


@pytest.mark.parametrize("message", FAULTY)
def test_each_fault_is_found_and_named(message):
    assert any(message in fault for fault in check_encoder(FAULTY[message]))


def pooled(x, graph):
    x, _, _, batch, *_ = graph.own.pool(x, graph.edge_index, batch=graph.batch)
    return Encoded(x, batch)


def by_degree(x, graph):
    kept = topk(degree(graph.edge_index[1], len(x)), 0.5, graph.batch)
    return Encoded(x[kept], graph.batch[kept])


def dense(x, graph):
    x, mask = to_dense_batch(x, graph.batch)
    return graph.own.layer(x, src_key_padding_mask=~mask)[mask]


def in_place(x, graph):
    graph.edge_index, _ = add_self_loops(graph.edge_index, num_nodes=len(x))
    return graph.own.conv(x.add_(1), graph.edge_index)


def sampled(x, graph):
    if not graph.own.training:
        return Encoded(x, loss=0.0)
    graph.own.spread = spread = graph.own.lazy(x).exp()
    source, target = negative_sampling(graph.edge_index, len(x), 3)
    return Encoded(x + spread * torch.randn_like(x), graph.batch, (x[source] * x[target]).sum())


SOUND = {
    "a norm over graphs": encoder(
        lambda x, g: x + g.own.norm(pyg.global_mean_pool(x, g.batch))[g.batch],
        norm=partial(nn.BatchNorm1d, WIDTH),
    ),
    "edges alone, under a norm": encoder(
        lambda x, g: Encoded(g.own.norm(x[g.edge_index[0]]), g.batch[g.edge_index[0]]),
        norm=partial(pyg.BatchNorm, WIDTH),
    ),
    "a bias before a norm": encoder(
        lambda x, g: g.own.norm(x, g.batch), norm=partial(pyg.InstanceNorm, WIDTH)
    ),
    "SAGPooling": encoder(pooled, pool=partial(pyg.SAGPooling, WIDTH, GNN=pyg.GCNConv)),
    "tied scores": encoder(by_degree),
    "dense": encoder(
        dense, layer=partial(nn.TransformerEncoderLayer, WIDTH, 2, 8, batch_first=True)
    ),
    "in place": encoder(in_place, conv=partial(pyg.GCNConv, WIDTH, WIDTH)),
    "lazy in training only": encoder(sampled, lazy=partial(nn.LazyLinear, WIDTH)),
}


@pytest.mark.parametrize("name", SOUND)
def test_no_false_alarm(name):
    assert check_encoder(SOUND[name]) == []


def test_a_module_is_checked_as_a_copy():
    module = SOUND["a norm over graphs"](WIDTH, 7)
    assert check_encoder(module) == []
    assert module.norm.num_batches_tracked == 0 and module.linear.weight.grad is None


def test_a_transform_that_needs_other_fields_is_refused():
    with pytest.raises(GraphcapError, match="pyg:Distance fails on a scene graph"):
        check_encoder("none", overrides=["transforms=pyg:Distance"])


def test_what_a_gpu_allows_is_no_fault():
    def careful(x, graph):
        x = x * torch.tensor(2.0) + torch.ones(x.shape).to(x.device) + torch.ones(1).to(x)
        return x[torch.arange(len(x))] * torch.ones(3).sum().item()

    assert check_encoder(encoder(careful)) == []


def test_the_command_shows_the_line_at_fault(cli, tmp_path):
    (tmp_path / "bad.py").write_text(
        "import torch\n"
        "class Bad(torch.nn.Module):\n"
        "    def __init__(self, channels, num_edge_types): super().__init__()\n"
        "    def forward(self, x, graph): return x + torch.zeros(x.shape)\n"
    )
    status, out, _ = cli("encoders", "--check", f"{tmp_path}/bad.py:Bad")
    assert status == 1 and "(bad.py, line 4)" in out and out.count("FAIL") == 1
    assert cli("encoders", "--check", "gat", "--set", "encoder.heads=4")[0] == 0

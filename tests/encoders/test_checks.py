import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.utils import degree, scatter

from graphcap import check_encoder
from graphcap.encoders.registry import ENCODERS

PYG = ["GCNConv", "SAGEConv", "GATv2Conv", "GINEConv", "TransformerConv", "RGCNConv"]


@pytest.mark.parametrize("name", [*ENCODERS.summaries(), *(f"pyg:{layer}" for layer in PYG)])
def test_our_encoders_pass(name):
    assert check_encoder(name) == []


def encoder(forward, **attributes):
    class Encoder(nn.Module):
        def __init__(self, channels, num_edge_types):
            super().__init__()
            self.linear = nn.Linear(channels, channels)
            for key, value in attributes.items():
                setattr(self, key, value)

        def forward(self, x, graph):
            return forward(self.linear(x), graph)

    return Encoder


def pooled_without_a_size(x, graph):
    return x + (scatter(x, graph.batch) * graph.ptr.diff()[:, None])[graph.batch]


FAULTY = {
    "Return [nodes, channels]": encoder(lambda x, g: x[:, :3]),
    "changed graph.edge_type": encoder(lambda x, g: x + 0 * g.edge_type.zero_().sum()),
    "none reaches spare.weight": encoder(lambda x, g: x, spare=nn.Linear(1, 1)),
    "no gradient": encoder(lambda x, g: x.detach()),
    "nn.ModuleList": encoder(lambda x, g: x, layers=[nn.Linear(1, 1)]),
    "NaN or infinity on isolated": encoder(
        lambda x, g: x / degree(g.edge_index[1], len(x))[:, None]
    ),
    "ends with an empty graph": encoder(pooled_without_a_size),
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

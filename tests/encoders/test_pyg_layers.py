"""Every class of `torch_geometric.nn.conv` works as `pyg:NAME`, or is refused when it is built."""

import pytest
import torch
from torch_geometric.nn import conv

from graphcap import GraphcapError, SceneGraph
from graphcap.encoders.contract import run_encoder
from graphcap.encoders.registry import EncoderConfig

GRAPHS = [
    SceneGraph.from_names("abc", [(0, "on", 2), (1, "by", 2), (0, "by", 1)]),
    SceneGraph.from_names([]),
    SceneGraph.from_names("abcde", [(4, "on", 1), (1, "by", 4)]),
]


def build(name):
    return EncoderConfig(name=f"pyg:{name}").build(8, 2).eval()


def test_no_layer_mixes_graphs_or_fails_later():
    torch.manual_seed(0)
    graph, x, working = SceneGraph.collate(GRAPHS), torch.randn(8, 8), set()
    for name in [*conv.__all__, "ChebConv[K=2]", "GCN2Conv[alpha=0.1]", "GPSConv[conv=RGCNConv]"]:
        try:
            encoder = build(name)
        except GraphcapError as error:
            assert name in str(error)
            continue
        parts = zip(x.split([3, 0, 5]), graph.split([1, 1, 1]), strict=True)
        alone = torch.cat([run_encoder(encoder, *part).rows for part in parts])
        torch.testing.assert_close(run_encoder(encoder, x, graph).rows, alone, msg=name)
        working.add(name)
    assert len(working) >= 35 and {"GPSConv", "FiLMConv", "GCN2Conv[alpha=0.1]"} <= working


def test_gps_reads_labels_and_attends_beyond_the_edges():
    torch.manual_seed(0)
    graph, encoder = SceneGraph.collate(GRAPHS), build("GPSConv")
    rows = run_encoder(encoder, x := torch.randn(8, 8, requires_grad=True), graph).rows
    (grad,) = torch.autograd.grad(rows[3, 0], x)  # A node without edges.
    assert grad.any(1).tolist() == [False] * 3 + [True] * 5
    relabelled = graph.replace(edge_type=1 - graph.edge_type)
    assert not torch.allclose(rows, run_encoder(encoder, x, relabelled).rows)


@pytest.mark.parametrize("name", ["GCNConv[cached=true]", "GPSConv[attn_type=performer]"])
def test_an_option_that_would_mix_graphs_is_refused(name):
    with pytest.raises(GraphcapError, match="wrong for batches"):
        build(name)

"""The built-in encoders against the papers' equations, one edge at a time."""

import pytest
import torch
import torch.nn.functional as F
from graph_strategies import graph_lists
from hypothesis import given, settings
from hypothesis.strategies import sampled_from
from torch_geometric.data import Batch
from torch_geometric.nn import GATConv
from torch_geometric.utils import to_undirected

from graphcap.encoders import gated_gcn, graph_transformer, pyg
from graphcap.encoders.gat import GAT
from graphcap.encoders.graph_transformer import GraphTransformer
from graphcap.encoders.registry import EncoderConfig
from graphcap.graph.geometry import pair_features

with_nodes = graph_lists.filter(lambda many: sum(graph.num_nodes for graph in many))


def assert_same_with_gradients(fast, plain, leaves):
    torch.testing.assert_close(fast, plain)
    pull = torch.randn_like(plain)
    gradients = [
        torch.autograd.grad(result, leaves, pull, retain_graph=True, materialize_grads=True)
        for result in (fast, plain)
    ]
    torch.testing.assert_close(*gradients)


def plain_gated_gcn(layer, x, graph):
    matrices, gates = layer.transform.weight.chunk(3), layer.gate.weight
    terms = [(node, node, 2, -1) for node in range(len(x))]
    for (subject, target), label in zip(graph.edge_index.T, graph.edge_type, strict=True):
        terms += [(subject, target, 0, label), (target, subject, 1, label)]
    sums = [0] * len(x)
    for i, j, direction, label in terms:
        gate = torch.sigmoid(gates[direction] @ x[j] + layer.label_gate[label])
        sums[i] = sums[i] + gate * (matrices[direction] @ x[j] + layer.label_bias[label])
    return torch.stack(sums)


@pytest.mark.parametrize("dense_limit", [0, 10**9], ids=["sparse", "dense"])
@given(many=with_nodes, residual=sampled_from([False, True, "inside"]))
def test_gated_gcn_is_equation_4(dense_limit, monkeypatch, many, residual):
    monkeypatch.setattr(gated_gcn, "_CELLS_PER_MESSAGE", dense_limit)
    torch.manual_seed(0)
    graph = Batch.from_data_list(many)
    encoder = gated_gcn.GatedGCN(4, 3, residual=residual, norm=False).double()
    for parameter in encoder.parameters():
        torch.nn.init.normal_(parameter)
    x = torch.randn(graph.num_nodes, 4).double().requires_grad_()
    summed = plain_gated_gcn(encoder.layers[0], x, graph)
    plain = {False: summed.relu(), True: x + summed.relu(), "inside": (x + summed).relu()}
    assert_same_with_gradients(encoder(x, graph), plain[residual], [x, *encoder.parameters()])


@pytest.mark.parametrize("residual", [False, True])
@given(many=graph_lists)
def test_gat_attends_over_undirected_edges_and_self_loops(residual, many):
    graph = Batch.from_data_list(many)
    encoder = GAT(4, 3, layers=1, residual=residual).eval()
    layer, x = encoder.layers[0], torch.randn(graph.num_nodes, 4)
    found, edges = encoder(x, graph), graph.edge_index.T.tolist()
    w, a = layer.lin(x), torch.cat([layer.att_dst.flatten(), layer.att_src.flatten()])
    for i in range(len(x)):
        near = [j for j in range(len(x)) if i == j or [i, j] in edges or [j, i] in edges]
        scores = torch.stack([F.leaky_relu(a @ torch.cat([w[i], w[j]]), 0.2) for j in near])
        torch.testing.assert_close(
            found[i], (scores.softmax(0) @ w[near]).sigmoid() + residual * x[i]
        )


@given(many=with_nodes)
def test_gat_is_pygs_layer_under_the_same_weights(many):
    torch.manual_seed(0)
    graph, encoder = Batch.from_data_list(many), GAT(4, 3, layers=1, heads=2).double().eval()
    theirs, weights = GATConv(4, 2, 2, bias=False), dict(encoder.layers[0].named_parameters())
    x = torch.randn(graph.num_nodes, 4).double().requires_grad_()
    inputs = x, to_undirected(graph.edge_index, num_nodes=len(x))
    plain = x + torch.func.functional_call(theirs, weights, inputs, strict=True).sigmoid()
    assert_same_with_gradients(encoder(x, graph), plain, [x, *weights.values()])


def plain_transformer_layer(encoder, depth, x, graph):
    layer = encoder.attentions[depth]
    q, k, v = layer.project(encoder.norms[depth](x)).view(-1, 3, 2, 2).unbind(1)
    edges = list(zip(graph.edge_index.T.tolist(), graph.edge_type, strict=True))

    def labels(i, j):
        kinds = [kind for ends, kind in edges if ends == [i, j]]
        kinds += [kind + 3 for ends, kind in edges if ends == [j, i]]
        return encoder.edge_labels(torch.tensor(kinds, dtype=torch.long)).sum(0)

    rows = []
    for i in range(len(x)):
        own = (graph.batch == graph.batch[i]).nonzero().flatten()
        where = encoder.geometry(pair_features(graph.box[[i] * len(own)], graph.box[own]))
        e = (where + torch.stack([labels(i, j) for j in own.tolist()])).relu()
        alpha = ((q[i] * k[own]).sum(-1) / 2**0.5 + layer.pair_bias(e)).softmax(0)
        nodes = (alpha[..., None] * v[own]).sum(0)
        rows.append(x[i] + layer.output(torch.cat([nodes.flatten(), (alpha.T @ e).flatten()])))
    y = torch.stack(rows)
    return y + encoder.networks[depth](y)


@pytest.mark.parametrize(
    ("block_pairs", "kept_blocks"),
    [(1000, 1), (9, 100), (12, 0)],
    ids=["whole", "blocks", "recomputed"],
)
@settings(max_examples=15)
@given(many=with_nodes)
def test_the_graph_transformer_attends_pair_by_pair(block_pairs, kept_blocks, monkeypatch, many):
    monkeypatch.setattr(graph_transformer, "_BLOCK_PAIRS", block_pairs)
    monkeypatch.setattr(graph_transformer, "_KEPT_BLOCKS", kept_blocks)
    torch.manual_seed(0)
    graph, encoder = Batch.from_data_list(many), GraphTransformer(4, 3, heads=2).double().eval()
    graph.box = graph.box.double()
    x = plain = torch.randn(graph.num_nodes, 4).double().requires_grad_()
    for depth in range(2):
        plain = plain_transformer_layer(encoder, depth, plain, graph)
    leaves = [x, *encoder.parameters()]
    assert_same_with_gradients(encoder(x, graph), encoder.norms[-1](plain), leaves)


@pytest.mark.parametrize("layer", pyg._LOCAL_LAYERS)
@settings(max_examples=4)
@given(many=with_nodes.filter(lambda many: sum(graph.num_edges for graph in many) > 2))
def test_a_pyg_layer_gives_the_same_in_chunks(layer, monkeypatch, many):
    torch.manual_seed(0)
    graph = Batch.from_data_list(many)
    encoder = EncoderConfig.build(EncoderConfig(name=f"pyg:{layer}"), 4, 3).double()
    x = torch.randn(graph.num_nodes, 4).double().requires_grad_()
    whole = encoder(x, graph)
    with monkeypatch.context() as patch:
        patch.setattr(pyg, "_CHUNK_EDGES", 2)
        patch.setattr(pyg, "_KEPT_CHUNKS", 0)
        assert_same_with_gradients(encoder(x, graph), whole, [x, *encoder.parameters()])

"""The built-in encoders against the papers' equations, one edge at a time."""

import pytest
import torch
import torch.nn.functional as F
from graph_strategies import graph_lists
from hypothesis import given
from torch_geometric.data import Batch

from graphcap.encoders import gated_gcn
from graphcap.encoders.gat import GAT
from graphcap.encoders.graph_transformer import GraphTransformer
from graphcap.graph.geometry import pair_features


def plain_gated_gcn(layer, x, graph):
    matrices, gates = layer.transform.weight.chunk(3), layer.gate.weight
    terms = [(node, node, 2, -1) for node in range(len(x))]
    for (subject, target), label in zip(graph.edge_index.T, graph.edge_type, strict=True):
        terms += [(subject, target, 0, label), (target, subject, 1, label)]
    sums = [0] * len(x)
    for i, j, direction, label in terms:
        gate = torch.sigmoid(gates[direction] @ x[j] + layer.label_gate[label])
        sums[i] = sums[i] + gate * (matrices[direction] @ x[j] + layer.label_bias[label])
    return torch.stack(sums).relu()


@pytest.mark.parametrize("dense_limit", [0, 10**9], ids=["sparse", "dense"])
@given(many=graph_lists.filter(lambda many: sum(graph.num_nodes for graph in many)))
def test_gated_gcn_is_equation_4(dense_limit, monkeypatch, many):
    monkeypatch.setattr(gated_gcn, "_DENSE_CELLS_PER_MESSAGE", dense_limit)
    torch.manual_seed(0)
    graph = Batch.from_data_list(many)
    encoder = gated_gcn.GatedGCN(4, 3, residual=False, norm=False).double()
    for parameter in encoder.parameters():
        torch.nn.init.normal_(parameter)
    x = torch.randn(graph.num_nodes, 4).double().requires_grad_()
    fast, plain = encoder(x, graph), plain_gated_gcn(encoder.layers[0], x, graph)
    torch.testing.assert_close(fast, plain)
    leaves, pull = [x, *encoder.parameters()], torch.randn_like(x)
    gradients = [torch.autograd.grad(result, leaves, pull) for result in (fast, plain)]
    torch.testing.assert_close(*gradients)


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


@given(many=graph_lists)
@torch.no_grad()
def test_the_graph_transformer_attends_pair_by_pair(many):
    graph, encoder = Batch.from_data_list(many), GraphTransformer(4, 3, layers=1, heads=2).eval()
    x, layer = torch.randn(graph.num_nodes, 4), encoder.attentions[0]
    q, k, v = layer.project(encoder.norms[0](x)).view(-1, 3, 2, 2).unbind(1)
    found, edges = (
        encoder(x, graph),
        list(zip(graph.edge_index.T.tolist(), graph.edge_type, strict=True)),
    )

    def pair(i, j):
        labels = [kind for ends, kind in edges if ends == [i, j]]
        labels += [kind + 3 for ends, kind in edges if ends == [j, i]]
        where = encoder.geometry(pair_features(graph.box[i], graph.box[j]))
        return (where + sum(map(encoder.edge_labels, labels))).relu()

    for i in range(len(x)):
        own = (graph.batch == graph.batch[i]).nonzero().flatten()
        e = torch.stack([pair(i, j) for j in own.tolist()])
        alpha = ((q[i] * k[own]).sum(-1) / 2**0.5 + layer.pair_bias(e)).softmax(0)
        y = x[i] + layer.output(
            torch.cat([(alpha[..., None] * v[own]).sum(0).flatten(), (alpha.T @ e).flatten()])
        )
        torch.testing.assert_close(
            found[i], encoder.norms[1](y + encoder.networks[0](y)), atol=1e-4, rtol=0
        )

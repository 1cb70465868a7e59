import math

import pytest
import torch
from graph_strategies import NAMES, graphs
from hypothesis import given, settings
from hypothesis import strategies as st

from graphcap import Labels, SceneGraph
from graphcap.graph.indexing import Padding, ordered_pairs
from graphcap.relations.config import RelationModelConfig
from graphcap.relations.frequency import FrequencyTable
from graphcap.relations.highway import AlternatingLSTM, Steps
from graphcap.relations.label_decoder import label_nms
from graphcap.relations.run import MODELS
from graphcap.relations.union import box_masks

SMALL = {"hidden": 6, "pair_width": 8, "label_embedding": 4, "union_channels": 2}


@pytest.mark.parametrize("pixels", [False, True])
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=8)
@given(graph=graphs(min_nodes=2), others=st.lists(graphs(), max_size=3))
@torch.no_grad()
def test_a_graphs_predictions_ignore_its_neighbours(name, pixels, graph, others):
    torch.manual_seed(0)
    model = MODELS[name](RelationModelConfig(name=name, pixels=pixels, **SMALL), NAMES, 3).eval()
    maps = torch.randn(len(others) + 1, 3, 4, 4)

    def predict(many):
        batch = SceneGraph.collate(many)
        pairs = ordered_pairs(batch.batch, batch.ptr)
        found = model(batch, pairs, maps[-len(many) :] if pixels else None, refine=True)
        return found.logits[batch.batch[pairs[0]] == len(many) - 1], found.label[-graph.num_nodes :]

    torch.testing.assert_close(predict([*others, graph]), predict([graph]), atol=1e-5, rtol=1e-4)


@torch.no_grad()
def test_highway_layers_follow_the_equations_and_alternate():
    stack, x = AlternatingLSTM(3, 4, layers=2, dropout=0), torch.randn(5, 3)

    def plain(layer, sequence):
        h = c = torch.zeros(4)
        for item in sequence:
            *gates, bypass = layer.from_input(item).chunk(6)
            i, f, o, r, g = (
                a + b for a, b in zip(gates, layer.from_state(h).chunk(5), strict=True)
            )
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = r.sigmoid() * o.sigmoid() * c.tanh() + (1 - r.sigmoid()) * bypass
            yield h

    expected = []
    for sequence in (x[:2], x[2:]):
        forwards = list(plain(stack.cells[0], sequence))
        expected += list(plain(stack.cells[1], forwards[::-1]))[::-1]
    steps = Steps(torch.tensor([0, 0, 1, 1, 1]), torch.tensor([0, 2, 5]))
    torch.testing.assert_close(stack(x, steps), torch.stack(expected))


def test_the_frequency_table_counts_repeats_and_overlapping_pairs():
    names = Labels(("man", "horse", "sun"), ("<unknown>", "ride"))
    boxes = [[0, 0, 0.5, 0.5], [0.2, 0.2, 0.7, 0.7], [0.8, 0.8, 1, 1]]
    graph = SceneGraph.from_names(names.objects, [(0, "ride", 1)], boxes, names=names)
    table = FrequencyTable(RelationModelConfig(), names)
    table.fit([SceneGraph.collate([graph.replace(edge_count=torch.tensor([3]))])])
    rows = table(graph.label, torch.tensor([[0, 0], [1, 2]])).tolist()
    assert rows[0] == pytest.approx([math.log(0.401), math.log(0.601)])
    assert rows[1] == pytest.approx([math.log(1.001), math.log(0.001)], abs=1e-6)


def test_label_nms_relabels_the_weaker_of_two_overlapping_boxes():
    probabilities = torch.tensor([[0, 0.6, 0.4], [0, 0.9, 0.1], [0.7, 0.2, 0.1]])
    boxes = torch.tensor([[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.6], [0.6, 0.6, 1, 1]])
    padding = Padding(torch.zeros(3, dtype=torch.long), torch.tensor([0, 3]))
    assert label_nms(probabilities, boxes, padding).tolist() == [2, 1, 1]


def test_masks_draw_each_box_within_their_union():
    masks = box_masks(torch.tensor([[0.2, 0.2, 0.4, 0.8]]), torch.tensor([[0.2, 0.5, 0.8, 0.8]]))[0]
    assert (masks + 0.5).mean((1, 2)).tolist() == pytest.approx([1 / 3, 1 / 2])
    assert masks[:, 0, 0].tolist() == [0.5, -0.5]

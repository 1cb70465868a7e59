"""Graphs from Python, with boxes and without, through `prepare` and `Pipeline`."""

import networkx as nx
import pytest
import torch
from torch_geometric.data import Data

from graphcap import (
    GraphcapError,
    Pipeline,
    SceneGraph,
    SceneGraphDataset,
    evaluate,
    prepare,
    train,
)
from graphcap.relations.run import RelationRun
from graphcap.runs.folder import relation_folder

TEXT = "( dog , on , table )"
BOXES = [[0.3, 0.1, 0.6, 0.6], [0.2, 0.4, 0.8, 0.9]]


def of_every_kind():
    network = nx.DiGraph()
    network.add_nodes_from([(0, {"label": "dog"}), (1, {"label": "table"})])
    network.add_edge(0, 1, label="on")
    data = Data(label=["dog", "table"], edge_index=torch.tensor([[0], [1]]), edge_label=["on"])
    return [TEXT, SceneGraph.from_text(TEXT), data, network]


def test_prepare_takes_every_kind(tmp_path):
    splits = ["train", "train", "val", "test"]
    prepare(tmp_path / "out", iter(of_every_kind()), ["a", ["b", "c"], "d", "e"], splits)
    dataset = SceneGraphDataset(tmp_path / "out")
    assert [graph.to_text() for graph in dataset] == [TEXT] * 4
    assert [graph.captions for graph in dataset] == [["a"], ["b", "c"], ["d"], ["e"]]
    assert SceneGraphDataset(tmp_path / "out", "test").captions(0) == ["e"]
    assert prepare(tmp_path / "again", dataset).captions == 5


def test_a_pipeline_takes_every_kind(beginner):
    pipeline = Pipeline(beginner)
    results = [*map(pipeline, of_every_kind()), *pipeline.caption(of_every_kind())]
    assert len({(result.caption, result.graph.to_text()) for result in results}) == 1
    graphs = dict(zip("abcd", of_every_kind(), strict=True))
    assert [result.image_id for result in pipeline.caption(graphs)] == [*"abcd"]
    assert "image_id" not in graphs["b"]


def test_a_relation_model_sees_only_nodes_with_boxes(tmp_path):
    boxed = SceneGraph.from_names(["person", "horse"], [(1, "gold", 0)], BOXES)
    mixed = SceneGraph.from_names(
        ["field", "person", "horse"], [(2, "in", 0), (2, "gold", 1)], [[0] * 4, *BOXES]
    )
    result = prepare(tmp_path / "out", [boxed, mixed, TEXT], relations="bundled")
    alone, beside, boxless = SceneGraphDataset(tmp_path / "out")
    assert alone.relations() and boxless.to_text() == TEXT
    assert beside.relations() == [
        (2, "in", 0),
        *((s + 1, p, o + 1) for s, p, o in alone.relations()),
    ]
    assert result.changes["relations kept: an end has no box to predict from"] == 2
    assert result.changes["relations replaced: by predictions"] == 2
    assert not RelationRun.load("bundled").relate(SceneGraph.collate([boxless])).num_edges


def test_graphs_without_boxes_get_no_regions_and_no_predictions(toy, tmp_path):
    graphs = {photo.name: TEXT for photo in toy.photos.iterdir()}
    result = prepare(tmp_path / "paths", graphs, images=toy.photos)
    assert (result.features, result.photos, result.relations) == (None, len(graphs), len(graphs))
    for options in ({"relations": "bundled"}, {"overrides": toy.features}):
        with pytest.raises(GraphcapError, match="need boxes"):
            prepare(tmp_path / "out", graphs, images=toy.photos, **options)


def test_a_relation_model_neither_learns_nor_is_scored_without_boxes(tmp_path):
    prepare(tmp_path / "data", [TEXT] * 9)
    with pytest.raises(GraphcapError, match="relations and boxes"):
        train(tmp_path / "data", tmp_path / "run", "frequency")
    with pytest.raises(GraphcapError, match="reads boxes"):
        evaluate(relation_folder("bundled"), tmp_path / "data")


def test_a_node_without_a_box_has_no_features(toy, tmp_path):
    graph = SceneGraph.from_names(["dog", "field"], boxes=[BOXES[0], [0] * 4])
    graphs = {next(toy.photos.iterdir()).name: graph}
    prepare(tmp_path / "out", graphs, images=toy.photos, overrides=toy.features)
    assert SceneGraphDataset(tmp_path / "out")[0].features.any(1).tolist() == [True, False]

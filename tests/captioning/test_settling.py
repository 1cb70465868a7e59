"""No gap in the data changes a model unsaid."""

import json
import logging
import shutil

import pytest
import torch
from toy import TINY, TINY_RELATIONS, write

from graphcap import Captioner, GraphcapError, Pipeline, SceneGraph, evaluate, prepare, train
from graphcap.samples import generate_dataset


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return generate_dataset(tmp_path_factory.mktemp("world") / "files", 60)


@pytest.fixture(autouse=True)
def messages(caplog):
    with caplog.at_level(logging.INFO, "graphcap"):
        yield


def edited_store(world, folder, edit):
    graphs = json.loads((world / "scene_graphs.json").read_text())
    edit(graphs)
    shutil.copy(world / "image_data.json", folder)
    prepare(folder / "data", write(folder / "graphs.json", graphs), world / "captions.json")
    return folder / "data"


@pytest.mark.parametrize(("lacking", "view"), [(1, "scene"), (40, "spatial")])
def test_the_view_follows_most_images_and_is_said(lacking, view, world, tmp_path, caplog):
    data = edited_store(
        world, tmp_path, lambda many: [g.pop("relationships") for g in many[:lacking]]
    )
    train(data, tmp_path / "run", overrides=TINY)
    assert Captioner.load(tmp_path / "run").config.view == view
    assert f"view {view}, node inputs labels + attributes + geometry" in caplog.text
    assert ("does not read them" in caplog.text) == (view == "spatial")
    notes = [
        n
        for split in ("train", "val", "test")
        for n in evaluate(tmp_path / "run", data, split, "bleu")["notes"]
    ]
    assert sum("lacks for 1 of these" in note for note in notes) == (view == "scene")


def test_a_view_that_is_asked_for_still_refuses_a_gap(world, tmp_path):
    data = edited_store(world, tmp_path, lambda many: [g.pop("relationships") for g in many[:9]])
    with pytest.raises(GraphcapError, match="reads relations"):
        train(data, tmp_path / "run", overrides=TINY | {"view": "scene"})


def test_one_missing_photo_leaves_the_features_in(toy, tmp_path, caplog):
    shutil.copytree(toy.photos, tmp_path / "photos")
    (tmp_path / "photos" / toy.photo().name).unlink()
    data = tmp_path / "data"
    prepare(data, toy.graphs, toy.captions, images=tmp_path / "photos", overrides=toy.features)
    train(data, tmp_path / "run", overrides=TINY)
    assert "features" in Captioner.load(tmp_path / "run").config.nodes.inputs
    assert "labels + geometry + features" in caplog.text


def rename_some(graphs):
    for graph in graphs[::2]:
        for item in graph["objects"]:
            item["names"] = [f"a {item['names'][0]}"]
        for relation in graph["relationships"]:
            relation["predicate"] = f"a {relation['predicate']}"


@pytest.mark.parametrize(
    ("encoder", "view"),
    [
        ("gated-gcn", "scene"),
        ("graph-transformer", "semantic"),
        ("pyg:RGCNConv", "scene"),
        ("gat", "edge-as-node"),
    ],
)
def test_init_learns_new_labels_and_keeps_what_it_knew(encoder, view, world, tmp_path):
    prepare(tmp_path / "first", world / "scene_graphs.json", world / "captions.json")
    train(tmp_path / "first", tmp_path / "start", encoder=encoder, overrides=TINY | {"view": view})
    data = edited_store(world, tmp_path, rename_some)
    train(data, tmp_path / "next", init=tmp_path / "start", overrides={"train.max_steps": 0})
    start, grown = Captioner.load(tmp_path / "start"), Captioner.load(tmp_path / "next")

    objects, predicate = start.names.objects[1:3], start.names.predicates[-1]
    assert {f"a {objects[0]}", *objects} <= set(grown.names.objects)
    assert f"a {predicate}" in grown.names.predicates
    boxes = [[0.1, 0.1, 0.4, 0.4], [0.3, 0.5, 0.9, 0.9]]
    graph = SceneGraph.collate([SceneGraph.from_names(objects, [(0, predicate, 1)], boxes)])
    torch.testing.assert_close(grown.encode(graph)[0].x, start.encode(graph)[0].x)


def test_init_of_a_relation_model_refuses_other_labels(world, store, tmp_path):
    train(store, tmp_path / "start", "motifnet-layout", overrides=TINY_RELATIONS)
    data = edited_store(world, tmp_path, lambda many: (rename_some(many), rename_some(many[1:])))
    with pytest.raises(GraphcapError, match="--init run does not know the labels"):
        train(data, tmp_path / "next", init=tmp_path / "start")


def test_a_graph_without_boxes_is_captioned_by_its_labels(store, tmp_path, caplog):
    train(store, tmp_path / "run", "boxes", overrides=TINY | {"train.max_steps": 36})
    caption = Pipeline(tmp_path / "run")(SceneGraph.from_names(["dog", "horse"])).caption
    assert "dog" in caption or "horse" in caption
    assert "takes 2 objects without one" in caplog.text


def test_a_graph_that_pruning_empties_is_named(caplog):
    graph = SceneGraph.from_names(["cat"], boxes=[[0, 0, 1, 1]], score=torch.tensor([0.2]))
    assert Pipeline(overrides=["pruning.min_score=0.4"])(graph).caption == ""
    assert "No caption for image 0: pruning leaves no object" in caplog.text


def test_unknown_labels_are_judged_over_the_whole_input(store, tmp_path):
    train(store, run := tmp_path / "run", overrides=TINY | {"nodes.labels": "index"})
    known = SceneGraph.from_names([Captioner.load(run).names.objects[1]])
    unknown, pipeline = (
        SceneGraph.from_names(["yak"]),
        Pipeline(run, overrides=["search.max_words=2"]),
    )
    graphs = [unknown] * 130 + [known] * 140
    first, last = ([r.caption for r in pipeline.caption(order)] for order in (graphs, graphs[::-1]))
    assert first == last[::-1] and len(first) == 270
    for order in (graphs[:250], graphs[:250][::-1]):
        with pytest.raises(GraphcapError, match="130 of 250"):
            pipeline.caption(order)

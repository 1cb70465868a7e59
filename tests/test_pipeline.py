import json
import re
import shutil
import sys

import pytest
import scene
import torch
from graph_strategies import assert_same
from PIL import Image
from toy import DETECTING, TINY, flags, write

from benchmarks.pairs import says
from graphcap import GraphcapError, Pipeline, SceneGraph, SceneGraphDataset, train
from graphcap.commands.caption import graph_document
from graphcap.relations.run import RelationRun
from graphcap.runs.folder import BUNDLED
from graphcap.samples import sample_photo


@pytest.fixture(scope="module")
def spatial_run(store, tmp_path_factory):
    out = tmp_path_factory.mktemp("spatial") / "run"
    train(store, out, overrides=TINY | {"view": "spatial", "train.max_steps": 30})
    return out


@pytest.mark.parametrize("preset", ["default", "g-lstm-enc-att"])
def test_each_graph_of_a_batch_is_captioned_as_if_alone(preset, store, tmp_path):
    settings = TINY | {"train.max_steps": 90, "train.epochs": 15, "train.validate_every": 90}
    train(store, tmp_path / "run", preset, overrides=settings)
    pipeline, dataset = Pipeline(tmp_path / "run"), SceneGraphDataset(store)
    edgeless = dataset[1].edge_subgraph(torch.tensor([False]))
    one_node = SceneGraph.from_names(["cup"], boxes=[[0, 0, 1, 1]])
    graphs = [SceneGraph(), dataset[0], edgeless, one_node, dataset[2], SceneGraph()]
    captions = [result.caption for result in pipeline.caption(graphs)]
    assert captions == [pipeline(graph).caption for graph in graphs]
    assert len(set(captions)) > 2  # One caption for all would hide a mix-up.
    assert [bool(caption) for caption in captions] == [False, True, True, True, True, False]


def test_a_photo_gives_the_same_alone_as_among_other_shapes(toy, spatial_run, detector, tmp_path):
    shutil.copy(toy.photo(), tmp_path / "b.JPG")
    for name, size in (("a.png", (1, 1)), ("c.png", (3, 4000)), ("d.jpg", (8660, 5774))):
        Image.new("RGB", size, "red").save(tmp_path / name)
    pipeline = Pipeline(spatial_run, detector, overrides=DETECTING)
    results, alone = pipeline.caption(tmp_path), pipeline(toy.photo())
    assert [result.image_id for result in results] == ["a.png", "b.JPG", "c.png", "d.jpg"]
    assert (alone.image_id, alone.caption) == (1, results[1].caption)
    assert_same(results[1].graph, alone.graph)
    assert all(result.caption for result in results)


def test_nothing_detected_gives_no_caption_and_says_so(toy, spatial_run, detector, cli, tmp_path):
    options = "--model", spatial_run, "--detector", detector, "--set", "pruning.min_score=1"
    status, _, err = cli("caption", toy.photo(), *options, "--output", tmp_path / "r.json")
    assert status == 0 and "nothing was detected" in err
    expected = {"image_id": 1, "caption": "", "file_name": toy.photo().name}
    assert json.loads((tmp_path / "r.json").read_text()) == [expected]


@pytest.mark.parametrize("command", ["caption", "detect"])
def test_a_broken_photo_is_named_and_the_rest_are_saved(
    command, toy, spatial_run, detector, cli, tmp_path
):
    (tmp_path / "broken.jpg").write_bytes(b"no photo")
    photos = toy.photo(1), tmp_path / "broken.jpg", toy.photo(2)
    options = "--model", spatial_run, "--detector", detector, *flags(DETECTING)
    status, _, err = cli(command, *photos, *options, "--output", tmp_path / "out.json")
    saved = json.loads((tmp_path / "out.json").read_text())
    assert status == 1 and "broken.jpg" in err
    assert len(saved if command == "caption" else saved["images"]) == 2


def test_detected_graphs_caption_as_their_photos_do(toy, spatial_run, detector, cli, tmp_path):
    photos = toy.photo(1), shutil.copy(toy.photo(2), tmp_path / "holiday [red].jpg")
    options = "--model", spatial_run, "--detector", detector, *flags(DETECTING)
    assert cli("detect", *photos, *options, "--output", tmp_path / "graphs.json")[0] == 0
    pipeline = Pipeline(spatial_run, detector, overrides=DETECTING)
    from_file, from_photos = pipeline.caption(tmp_path / "graphs.json"), pipeline.caption(photos)
    assert [(r.image_id, r.caption) for r in from_file] == [
        (r.image_id, r.caption) for r in from_photos
    ]
    for read, detected in zip(from_file, from_photos, strict=True):
        assert read.graph.object_names() == detected.graph.object_names() != []
        torch.testing.assert_close(read.graph.box, detected.graph.box)
    assert "holiday [red].jpg" in cli("caption", *photos, *options)[1]


def test_photos_of_one_name_keep_distinct_ids(toy, spatial_run, detector, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        shutil.copy(toy.photo(), tmp_path / folder / "same.jpg")
    results = Pipeline(spatial_run, detector, overrides=DETECTING).detect(
        [tmp_path / "a", tmp_path / "b"]
    )
    assert len({result.image_id for result in results}) == 2


@pytest.mark.parametrize("make", scene.GRAPH_FORMATS)
def test_a_graph_file_of_any_format_is_captioned(make, spatial_run, tmp_path, caplog):
    (result,) = Pipeline(spatial_run).caption(make(tmp_path))
    assert result.caption and "1 of 2 objects: man" in caplog.text


def test_relations_are_predicted_only_for_the_images_that_lack_them(toy, store, run, tmp_path):
    train(store, tmp_path / "relations", "frequency")
    boxes = json.loads(toy.instances.read_text())
    boxes["images"] = [{"id": 1000 + i["id"], "width": 80, "height": 64} for i in boxes["images"]]
    boxes["annotations"] = [a | {"image_id": 1000 + a["image_id"]} for a in boxes["annotations"]]
    files = [toy.graphs, write(tmp_path / "boxes.json", boxes)]
    pipeline = Pipeline(run, None, tmp_path / "relations", overrides=["relations.threshold=0"])
    together, apart = pipeline.caption(files), [r for file in files for r in pipeline.caption(file)]
    assert any(result.graph.num_edges for result in together[64:])
    assert [r.graph.relations() for r in together] == [r.graph.relations() for r in apart]


def test_mostly_unknown_labels_are_an_error_for_a_model_of_indices(store, tmp_path):
    train(store, tmp_path / "run", "boxes", overrides=TINY)
    with pytest.raises(GraphcapError, match="yak"):
        Pipeline(tmp_path / "run")(SceneGraph.from_names(["yak", "emu", "cup"]))


def test_the_bundle_is_small_and_takes_any_graph_without_a_download(monkeypatch, caplog):
    assert sum(path.stat().st_size for path in BUNDLED.parent.rglob("*")) < 40e6
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    boxes = [[0.35, 0.1, 0.6, 0.65], [0.15, 0.3, 0.85, 0.95]]
    pipeline, graph = Pipeline(), SceneGraph.from_names(["person", "horse"], boxes=boxes)
    assert re.search("(riding|sitting on).* horse", pipeline(graph).caption)
    for text in ("(wombat, tickle, girl), (wombat, is, mauve)", "(giraffe, feed, woman)"):
        assert says(pipeline(text).caption, SceneGraph.from_text(text))
    assert not caplog.text


def test_the_bundled_relation_model_relates_boxes():
    boxes = [[0.35, 0.1, 0.6, 0.65], [0.15, 0.3, 0.85, 0.95]]
    graph = SceneGraph.collate([SceneGraph.from_names(["person", "horse"], boxes=boxes)])
    assert (0, "ride", 1) in RelationRun.load("bundled", "cpu").relate(graph, None).relations()


def test_the_whole_chain_on_the_sample_photos(detr, tmp_path):
    photos, pipeline = [sample_photo("coffee"), sample_photo("chelsea")], Pipeline()
    coffee, cat = pipeline.caption(photos)
    assert {"cup", "coffee"} <= set(coffee.graph.object_names()) and coffee.graph.num_edges
    assert "coffee" in coffee.caption and "cat" in cat.caption

    document = graph_document([cat])
    assert pipeline(write(tmp_path / "same.json", document)).caption == cat.caption
    document["categories"][0]["name"] = "ocelot"
    document["annotations"][0]["attributes"] = ["purple"]
    assert "purple ocelot" in pipeline(write(tmp_path / "edited.json", document)).caption

"""The task, from photos with captions to rich graphs, on a tiny encoder.

The toy's boxes have their label's colour. Here captions call a person a woman, and say the colours.
"""

import json
import shutil

import numpy as np
import pytest
import torch
from device_doubles import StrictDevice
from PIL import Image
from toy import COLOURS, DETECTING, TINY, write
from trained import assert_same_weights

from graphcap import (
    ConceptRun,
    GraphcapError,
    Pipeline,
    SceneGraph,
    SceneGraphDataset,
    evaluate,
    export,
    prepare,
    train,
)
from graphcap.captioning.lessons import Lessons
from graphcap.concepts import examples, objective
from graphcap.concepts.imagination import Regression
from graphcap.data.store import Store
from graphcap.runtime.modes import seeded

SMALL = {"model.channels": 32, "model.precision": "fp32", "train.precision": "fp32"}
SMALL |= {"train.batch_size": 16, "train.learning_rate": 0.01, "train.validate_every": 40}
NO_FEATURES = {"features.kind": "none"}


@pytest.fixture(scope="module")
def folder(toy, siglip, minilm, tmp_path_factory):
    """`data` has all photos, and `concepts` is trained on it. `sparse` has every other photo."""
    folder, document = tmp_path_factory.mktemp("concepts"), json.loads(toy.captions.read_text())
    for entry in document["annotations"]:
        words = entry["caption"].lower().removeprefix("there is ").rstrip(".").split()
        names = [f"{COLOURS[w]} {w}" if w in COLOURS else w for w in words]
        entry["caption"] = " ".join(names).replace("red person", "woman") + " on a beach"
    captions, half = write(folder / "captions.json", document), folder / "half"
    half.mkdir()
    for image in range(1, 65, 2):
        shutil.copy(toy.photo(image), half)
    for name, photos in (("data", toy.photos), ("sparse", half)):
        prepare(folder / name, toy.instances, captions, images=photos, overrides=NO_FEATURES)
    settings = SMALL | {"model.encoder": siglip, "train.epochs": 60}
    train(folder / "data", folder / "concepts", "concepts", overrides=settings, device="cpu")
    return folder


@pytest.fixture
def few_photos_do(monkeypatch):
    for module in (examples, objective):
        monkeypatch.setattr(module, "FEW_PHOTOS", 10)


@pytest.fixture(scope="module")
def model(folder):
    return ConceptRun.load(folder / "concepts", "cpu")


def describe(model, toy, *graphs, keep="likely"):
    photos = [Image.open(toy.photo())] * len(graphs)
    return model.describe(photos, SceneGraph.collate(graphs), keep).unbatch()


def test_stored_graphs_have_what_the_captions_say(folder, toy, tmp_path):
    inputs = {"images": toy.photos, "concepts": folder / "concepts", "overrides": NO_FEATURES}
    prepare(tmp_path / "rich", folder / "data", **inputs)
    plain, rich = (SceneGraphDataset(root, "test") for root in (folder / "data", tmp_path / "rich"))
    for before, graph in zip(plain, rich, strict=True):
        names = [name.replace("person", "woman") for name in before.object_names()]
        assert graph.object_names() == [*names, "beach"] and graph.box[:2].allclose(before.box)
        assert graph.attributes() == [(n, COLOURS[w]) for n, w in enumerate(names) if w in COLOURS]
        assert graph.score[:2].tolist() == [1, 1] and 0.5 < graph.score[2] < 1
        assert graph.num_edges and (graph.edge_score < 1).all() and graph.attribute_score.max() < 1
    assert (tmp_path / "rich" / "concepts" / "model.safetensors").is_file()


def test_a_graph_is_the_same_alone_and_in_a_batch(model, toy, folder):
    graphs = [SceneGraph(), *(SceneGraphDataset(folder / "data")[n] for n in (0, 1)), SceneGraph()]
    graphs = [SceneGraph(**graph.fields(), names=graph.names) for graph in graphs]
    for graph, together in zip(graphs, describe(model, toy, *graphs), strict=True):
        (alone,) = describe(model, toy, graph)
        assert alone.num_nodes and alone.to_plain() == together.to_plain()
        torch.testing.assert_close(alone.score, together.score)


def test_given_facts_and_unknown_labels_stay(model, toy):
    boxes = [[0.1, 0.1, 0.4, 0.4], [0.1, 0.5, 0.4, 0.9], [0.5, 0.5, 0.9, 0.9]]
    given = SceneGraph.from_names(["person", "dog", "yak"], [(1, "lick", 0)], boxes, [(1, "wet")])
    (graph,) = describe(model, toy, given, keep="labels")
    assert graph.object_names()[:3] == given.object_names()
    assert [r for r in graph.relations() if {r[0], r[2]} == {0, 1}] == [(1, "lick", 0)]
    assert [fact for fact in graph.attributes() if fact[0] in (1, 2)] == [(1, "wet")]
    assert "yak" in describe(model, toy, given)[0].object_names()


def test_training_makes_captions_likelier(folder, siglip, tmp_path):
    settings = SMALL | {"model.encoder": siglip, "train.max_steps": 1}
    train(folder / "data", tmp_path / "new", "concepts", overrides=settings)
    new, old = (evaluate(run, folder / "data") for run in (tmp_path / "new", folder / "concepts"))
    assert new["log_likelihood"] < old["log_likelihood"] - 1 and old["images"] == 8


def test_images_without_a_photo_are_imagined_and_a_run_resumes(
    folder, siglip, few_photos_do, tmp_path, caplog
):
    caplog.set_level("INFO", "graphcap")
    settings = SMALL | {"model.encoder": siglip, "train.max_steps": 6}
    train(folder / "sparse", tmp_path / "whole", "concepts", overrides=settings)
    assert "24 of 48 training images have a photo" in caplog.text
    halfway = settings | {"train.max_steps": 3}
    train(folder / "sparse", tmp_path / "run", "concepts", overrides=halfway)
    train(folder / "sparse", tmp_path / "run", overrides={"train.max_steps": 6}, resume=True)
    assert_same_weights(tmp_path / "whole", tmp_path / "run")


def test_imagined_vectors_have_the_signal_and_the_noise_of_real_ones():
    with seeded(0):
        features, weights = (torch.rand(600, 5) < 0.4).float(), torch.randn(5, 16)
        real = features @ weights + 0.5 * torch.randn(600, 16) + 3
        drawn = Regression(features.to_sparse(), real, torch.randn(5, 16)).draw(features)
    errors = drawn - features @ weights - 3
    assert errors.mean().abs() < 0.05 and errors.std() == pytest.approx(0.5, abs=0.05)


def test_no_tensor_strays_from_the_device(model, toy):
    graph = SceneGraph.from_names(["dog"], boxes=[[0, 0, 0.5, 0.5]])
    (expected,) = describe(model, toy, graph)
    with StrictDevice():
        assert describe(model, toy, graph)[0].to_text() == expected.to_text()


def test_data_without_photos_is_refused(store, siglip, tmp_path):
    with pytest.raises(GraphcapError, match="both a photo and captions"):
        train(store, tmp_path / "run", "concepts", overrides={"model.encoder": siglip})
    with pytest.raises(GraphcapError, match="come from photos"):
        prepare(tmp_path / "data", store, concepts="bundled")


@pytest.mark.parametrize("seed", range(3))
def test_what_is_certain_in_an_edited_graph_is_in_its_caption(seed, folder, model):
    store = Store(folder / "data")
    lessons = Lessons(store, store.split("train"), model)
    with seeded(seed):
        graphs = lessons.edited(np.arange(16)).unbatch()
    pinned = 0
    for graph in graphs:
        facts = [*graph.attributes(), *graph.relations()]
        scores = torch.cat([graph.attribute_score, graph.edge_score]).tolist()
        certain = [fact[1] for fact, score in zip(facts, scores, strict=True) if score == 1]
        assert all(name in graph.captions[0] for name in certain)
        pinned += len(certain)
    assert pinned > len(graphs) / 2


def test_sparse_and_doubted_graphs_are_small_and_have_no_certain_fact(folder, model):
    store, images = Store(folder / "data"), np.arange(16)
    lessons = Lessons(store, store.split("train"), model)
    with seeded(0):
        sparse = lessons.sparse(images)
    assert set(sparse.ptr.diff().tolist()) == {1, 2, 3}
    assert sparse.captions == store.captions(images)
    with seeded(0):
        parsed = lessons.parsed(images)
    with seeded(0):
        doubted = lessons.doubted(images)
    assert doubted.captions == parsed.captions and doubted.relations() == parsed.relations()
    for graph in sparse, doubted:
        assert torch.cat([graph.score, graph.attribute_score, graph.edge_score]).max() < 1


def test_the_bundled_recipe_gives_a_run_that_needs_no_other(
    folder, toy, detector, few_photos_do, cli, tmp_path
):
    concepts = shutil.copytree(folder / "concepts", tmp_path / "concepts")
    settings = TINY | {"mix.concepts": str(concepts), "train.max_steps": 24}
    train(folder / "sparse", tmp_path / "first", "bundled", overrides=settings)
    shutil.rmtree(concepts)
    second = {
        "overrides": {"train.max_steps": 12, "train.batch_size": 4},
        "init": tmp_path / "first",
    }
    train(folder / "sparse", tmp_path / "second", "bundled-self-critical", **second)
    export(tmp_path / "second", bundle := tmp_path / "bundle", overrides=["detector.size=64"])
    shutil.rmtree(tmp_path / "first"), shutil.rmtree(tmp_path / "second")

    settings = DETECTING | {"detector.min_score": 0.01}
    pipeline = Pipeline(bundle, detector, overrides=settings)
    result = pipeline(toy.photo())
    assert Pipeline(bundle).recipes[0].detector.size == 64
    assert result.caption and "beach" in result.graph.object_names()
    bare = Pipeline(bundle, detector, overrides=settings, concepts="none")(toy.photo()).graph
    assert bare.num_nodes and "beach" not in bare.object_names() and not bare.num_edges
    assert not any(r.graph.num_edges for r in pipeline.caption(toy.instances))
    scores = evaluate(bundle, folder / "data", "train", "bleu", from_photos=True, detector=detector)
    assert scores["training_overlap"]["concept_model"] == 48

    options = "--model", bundle, "--detector", detector
    assert cli("detect", toy.photo(), *options, "--output", tmp_path / "graph.json")[0] == 0
    direct = Pipeline(bundle, detector)(toy.photo())
    read = pipeline(tmp_path / "graph.json")
    assert read.caption == direct.caption and read.graph.to_text() == direct.graph.to_text()
    torch.testing.assert_close(read.graph.attribute_score, direct.graph.attribute_score)

    # Fine-tuning needs neither photos nor the mix.
    plain = tmp_path / "plain"
    prepare(plain, toy.instances, toy.captions)
    train(plain, tmp_path / "tuned", overrides={"train.max_steps": 1}, init=bundle)
    assert (tmp_path / "tuned" / "concepts" / "run.json").is_file()

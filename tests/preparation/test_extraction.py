import shutil

import numpy as np
import pytest
import scene
from graph_strategies import assert_same
from msgspec.structs import replace
from PIL import Image
from toy import TINY, TINY_RELATIONS, flags, in_two_processes

from graphcap import GraphcapError, Pipeline, SceneGraphDataset, evaluate, prepare, train
from graphcap.data.store import Store
from graphcap.pipeline.builder import GraphBuilder


def test_extraction_resumes_after_a_kill(toy, photo_store, tmp_path, monkeypatch):
    build, seen = GraphBuilder.build, []

    def counted(self, photos, given=None):
        seen.extend(photos)
        if len(seen) == 48:
            raise KeyboardInterrupt
        return build(self, photos, given)

    monkeypatch.setattr(GraphBuilder, "build", counted)
    arguments = tmp_path / "store", toy.graphs, toy.captions
    settings = toy.features | {"features.union": True}
    with pytest.raises(KeyboardInterrupt):
        prepare(*arguments, images=toy.photos, overrides=settings)
    assert not (tmp_path / "store").exists()
    prepare(*arguments, images=toy.photos, overrides=settings)
    assert len(seen) == 48 + 32
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    for name in ("features.f16", "maps.f16", "images.arrow"):
        assert (tmp_path / "store" / name).read_bytes() == (photo_store / name).read_bytes()


def test_two_processes_extract_what_one_does(toy, photo_store, tmp_path):
    inputs = "--graphs", toy.graphs, "--captions", toy.captions, "--images", toy.photos
    options = *flags(toy.features | {"features.union": True}), "--device", "cpu"
    in_two_processes(
        "-m", "graphcap_cli", "prepare", *inputs, *options, "--out", tmp_path / "store"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    two, one = Store(tmp_path / "store"), Store(photo_store)
    assert replace(two.manifest, written_in=None) == replace(one.manifest, written_in=None)
    assert abs(two.features[np.arange(128)] - one.features[np.arange(128)]).max() < 1e-2


def test_a_broken_photo_is_named_and_the_rest_are_saved(toy, tmp_path, cli):
    photos = shutil.copytree(toy.photos, tmp_path / "photos")
    (photos / toy.photo(3).name).write_bytes(b"no photo")
    inputs = "--graphs", toy.graphs, "--captions", toy.captions, "--images", photos
    status, out, _ = cli("prepare", *inputs, *flags(toy.features), "--out", tmp_path / "store")
    assert status == 1 and toy.photo(3).name in out
    assert Store(tmp_path / "store").has_features().sum() == 63
    with pytest.raises(GraphcapError, match="lacks for 1 of"):
        train(tmp_path / "store", tmp_path / "run", "up-down")
    assert (
        prepare(tmp_path / "whole", tmp_path / "store", overrides=["keep=photos"])["images"] == 63
    )


def test_missing_features_are_added_by_the_stores_own_extractor(toy, photo_store, tmp_path):
    (tmp_path / "few").mkdir()
    shutil.copy(toy.photo(), tmp_path / "few")
    prepare(tmp_path / "part", toy.graphs, images=tmp_path / "few", overrides=toy.features)
    prepare(tmp_path / "whole", tmp_path / "part", images=toy.photos)
    assert SceneGraphDataset(tmp_path / "whole")[9].features.equal(
        SceneGraphDataset(photo_store)[9].features
    )


def test_a_new_photo_gets_the_graph_that_the_store_would_hold(toy, store, detector, tmp_path):
    train(store, tmp_path / "relations", "motifnet-layout", overrides=TINY_RELATIONS)
    settings = toy.features | {"detector.size": 64, "detector.precision": "fp32"}
    settings |= {"relations.threshold": 0.0, "features.backbone": "detector"}
    inputs = {"images": toy.photos, "detector": detector, "relations": tmp_path / "relations"}
    prepare(tmp_path / "data", captions=toy.captions, overrides=settings, **inputs)
    train(tmp_path / "data", tmp_path / "run", overrides=TINY)
    stored, fresh = (
        SceneGraphDataset(tmp_path / "data")[0],
        Pipeline(tmp_path / "run")(toy.photo()).graph,
    )
    assert (stored.object_names(), stored.relations()) == (fresh.object_names(), fresh.relations())
    assert stored.num_edges and (stored.features - fresh.features).abs().max() < 1e-2


def test_relations_are_added_to_a_store_without_touching_its_features(photo_store, tmp_path):
    train(photo_store, tmp_path / "run", "frequency")
    summary = prepare(
        tmp_path / "data",
        photo_store,
        relations=tmp_path / "run",
        overrides=["relations.threshold=0"],
    )
    assert (summary["relations"], summary["changes"]) == (
        128,
        {"relations replaced: by predictions": 64},
    )
    before, after = SceneGraphDataset(photo_store)[5], SceneGraphDataset(tmp_path / "data")[5]
    assert_same(*(g.relabel(before.names).edge_subgraph(g.edge_type < 0) for g in (before, after)))
    assert Store(tmp_path / "data").manifest.extractor == Store(photo_store).manifest.extractor


def test_relations_leave_the_features_of_a_store_that_lacks_some(toy, store, tmp_path):
    (tmp_path / "few").mkdir()
    shutil.copy(toy.photo(), tmp_path / "few")
    prepare(tmp_path / "part", toy.graphs, images=tmp_path / "few", overrides=toy.features)
    train(store, tmp_path / "run", "frequency")
    prepare(tmp_path / "related", tmp_path / "part", relations=tmp_path / "run")
    before, after = (SceneGraphDataset(tmp_path / name) for name in ("part", "related"))
    assert after[0].features.equal(before[0].features) and after.store.has_features().sum() == 1


def test_relations_are_predicted_from_the_photos_on_bottom_up_boxes(photo_store, tmp_path):
    train(photo_store, tmp_path / "run", "pair-classifier", overrides=TINY_RELATIONS)
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (200, 100)).save(tmp_path / "photos" / scene.FILE_NAME)
    inputs = {"images": tmp_path / "photos", "relations": tmp_path / "run"}
    prepare(
        tmp_path / "data",
        scene.bottom_up_tsv(tmp_path),
        overrides=["relations.threshold=0"],
        **inputs,
    )
    (graph,) = SceneGraphDataset(tmp_path / "data")
    assert (graph.num_edges, graph.features.tolist()) == (6, scene.FEATURES.tolist())


def test_features_from_another_extractor_are_refused_at_the_same_width(toy, photo_store, tmp_path):
    train(photo_store, tmp_path / "run", overrides=TINY)
    other = toy.features | {"features.size": 48}
    prepare(tmp_path / "other", toy.graphs, toy.captions, images=toy.photos, overrides=other)
    assert Store(tmp_path / "other").features.shape == Store(photo_store).features.shape
    with pytest.raises(GraphcapError, match="48 px"):
        evaluate(tmp_path / "run", tmp_path / "other")
    with pytest.raises(GraphcapError, match="48 px"):
        Pipeline(tmp_path / "run").caption(tmp_path / "other")
    assert len(Pipeline(tmp_path / "run").caption(photo_store)) == 64

"""What a released version wrote still opens, whole, and scores as it did."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from trained import logged

from graphcap import SceneGraphDataset, ablate, evaluate, prepare, train
from graphcap.runs.export import export

RELEASED = Path(__file__).parent / "released" / "format-1"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
METRICS = "bleu,rouge,cider"


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "old")


def assert_scores_as_released(name, run, store):
    output = store.parent / "captions.json" if name in EXPECTED["captions"] else None
    result = evaluate(run, store, metrics=METRICS, modes=["predcls"], output=output, device="cpu")
    scores = EXPECTED["scores"][name]
    assert {key: result[key] for key in scores} == pytest.approx(scores)
    if output:
        assert json.loads(output.read_text()) == EXPECTED["captions"][name]


def contents(folder, pattern="*"):
    return {path: path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_the_store_holds_the_toy_data(split, old, store):
    released, fresh = (SceneGraphDataset(data, split=split) for data in (old / "store", store))
    assert len(released) == len(fresh)
    for index in range(len(fresh)):
        assert released.image_id(index) == fresh.image_id(index)
        assert released.captions(index) == fresh.captions(index)
        assert released[index].object_names() == fresh[index].object_names()
        assert released[index].relations() == fresh[index].relations()
        torch.testing.assert_close(released[index].box, fresh[index].box)
        assert released[index].features.shape == (2, 192)


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_a_run_scores_as_it_did_and_is_left_as_it_was(name, old):
    before = contents(old / name), contents(old / "store")
    assert_scores_as_released(name, old / name, old / "store")
    assert (contents(old / name), contents(old / "store")) == before


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_an_export_scores_as_its_run_did(name, old):
    export(old / name, old / "exported")
    assert_scores_as_released(name, old / "exported", old / "store")


def test_a_run_with_loosely_typed_encoder_options_scores_as_it_did(old):
    config = old / "run" / "config.toml"
    loose = 'name = "gat"\nresidual = 1\nheads = true\ndropout = 1'
    config.write_text(config.read_text().replace('name = "gat"', loose))
    assert_scores_as_released("run", old / "run", old / "store")


def test_the_run_resumes_as_it_would_have(old):
    """Its decoder's dropout draws other numbers than that of 0.1.0."""
    step, loss = EXPECTED["resumed_loss"]
    earlier = logged(old / "run", "loss")
    settings = {"train.max_steps": step}
    train(old / "store", old / "run", overrides=settings, resume=True, device="cpu")
    assert logged(old / "run", "loss") == [*earlier, (step, pytest.approx(loss, rel=2e-2))]


@pytest.mark.parametrize("name", ["run", "relations"])
def test_a_new_run_starts_from_its_weights(name, old):
    train(old / "store", old / "next", init=old / name, overrides={"train.max_steps": 0})
    assert_scores_as_released(name, old / "next", old / "store")


def test_a_store_prepared_from_it_keeps_its_features_and_splits(old):
    prepare(old / "again", old / "store")
    assert_scores_as_released("run", old / "run", old / "again")


def test_the_ablation_is_extended_without_training_its_cells_again(old):
    study, plan = old / "ablation", {"seeds": 1, "overrides": EXPECTED["settings"]}
    released = json.loads((study / "results.json").read_text())["systems"]
    weights = {path: path.stat().st_mtime_ns for path in study.rglob("*.safetensors")}
    result = ablate(old / "store", study, encoders=["none", "gat", "gated-gcn"], **plan)
    assert {path: path.stat().st_mtime_ns for path in weights} == weights
    assert [system["name"] for system in result["systems"]] == ["none", "gat", "gated-gcn"]
    for system, was in zip(result["systems"], released, strict=False):
        assert system["scores"]["cider_d"]["mean"] == pytest.approx(
            was["scores"]["cider_d"]["mean"]
        )
        assert system["training_seconds"] == was["training_seconds"]

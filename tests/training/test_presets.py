"""Every preset, shrunk, through train, reload and use on a new photo."""

import json
import shutil

import pytest
from toy import TINY, TINY_DETECTOR, TINY_RELATIONS

from graphcap import Pipeline, evaluate, prepare, train
from graphcap.captioning.config import CaptioningConfig
from graphcap.data.store import Store
from graphcap.preparation.config import PrepareConfig
from graphcap.presets import load_preset, preset_files
from graphcap.relations.run import RelationRun

TASKS = {name: load_preset(name).get("task", "captioning") for name in preset_files("train")}
DETECTING = {"detector.size": 64, "detector.min_score": 0, "pruning.min_score": 0}


def presets(*tasks):
    """Those with a mix need a concept model, and are tested beside it."""
    return [
        name for name, task in TASKS.items() if task in tasks and "mix" not in load_preset(name)
    ]


@pytest.fixture(scope="module")
def stores(toy, store, detector, tmp_path_factory):
    """A grid store, and one of detected regions with predicted relations."""
    folder = tmp_path_factory.mktemp("stores")
    train(store, folder / "relations", "frequency", overrides={"edges.threshold": 0.0})
    common = {"captions": toy.captions, "images": toy.photos}
    prepare(folder / "grid", preset="grid", overrides=toy.features, **common)
    prepare(
        folder / "regions",
        preset="yao",
        overrides=toy.features | {"detector.size": 64},
        detector=detector,
        relations=folder / "relations",
        **common,
    )
    shutil.rmtree(folder / "relations")
    return folder


@pytest.mark.parametrize("preset", presets("captioning", "late-fusion"))
def test_captioning_preset(preset, toy, stores, run, detector, tmp_path):
    kind = "grid" if preset.startswith(("pixel", "transformer")) else "regions"
    data = shutil.copytree(stores / kind, tmp_path / "data")
    init, settings = (run, {"train.max_steps": 2}) if "self-critical" in preset else (None, TINY)
    train(data, tmp_path / "run", preset, overrides=settings | {"pruning.min_score": 0}, init=init)
    assert evaluate(tmp_path / "run", data, metrics="bleu")["images"] == 8

    # On another machine there is only the run's folder.
    shutil.rmtree(data)
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    extra = {"detector": detector, "relations": stores / "regions" / "relations"} if init else {}
    assert (moved / "model.safetensors").is_file()
    assert Pipeline(moved, overrides=DETECTING, **extra)(toy.photo(60)).caption


def recall_of_best_guesses(folder, data):
    """Each toy image has one relation, which is found if it is its pair's likeliest."""
    run, store = RelationRun.load(folder, "cpu"), Store(data)
    ((_, gold, maps),) = run.stored_batches(store, store.split("test"))
    _, pairs, probabilities = run.predict(gold, maps)
    names = [run.names.predicates[1 + best] for best in probabilities[:, 1:].argmax(1)]
    guesses = set(zip(pairs[0].tolist(), names, pairs[1].tolist(), strict=True))
    return 100 * len(guesses & set(gold.relations())) / gold.num_edges


@pytest.mark.parametrize("pixels", [True, False])
@pytest.mark.parametrize("preset", presets("relations"))
def test_relation_preset(preset, pixels, toy, photo_store, run, detector, tmp_path):
    settings = TINY_RELATIONS | {"model.pixels": pixels, "edges.threshold": 0.0}
    train(photo_store, tmp_path / "run", preset, overrides=settings)
    file = tmp_path / "images.json"
    scores = evaluate(tmp_path / "run", photo_store, detector=str(detector), per_image=file)
    rows = json.loads(file.read_text())
    assert len({row["image_id"] for row in rows}) == 8
    for key, whole in ("recall_20", scores), ("sgcls_recall_20", scores["sgcls"]):
        assert sum(row[key] for row in rows) / len(rows) == pytest.approx(whole["recall_20"])
    assert scores["images"] == scores["sgcls"]["images"] == scores["sgdet"]["images"] == 8
    assert scores["recall_20"] == pytest.approx(
        recall_of_best_guesses(tmp_path / "run", photo_store)
    )
    every_box = DETECTING | {"detector.drop_duplicates": False}  # Random weights repeat one box.
    pipeline = Pipeline(run, detector, tmp_path / "run", overrides=every_box)
    assert pipeline(toy.photo(60)).graph.num_edges


@pytest.mark.parametrize("preset", presets("detection"))
def test_detector_preset(preset, toy, photo_store, tmp_path):
    train(photo_store, tmp_path / "run", preset, overrides=TINY_DETECTOR)
    reuse = {"features.backbone": "detector", "detector.max_objects": 3}
    summary = prepare(
        tmp_path / "data",
        [],
        toy.captions,
        images=toy.photos,
        detector=tmp_path / "run",
        overrides=reuse,
    )
    assert summary["objects"] == 3 * 64
    train(tmp_path / "data", tmp_path / "captioner", overrides=TINY)
    for folder in ("run", "data"):
        shutil.rmtree(tmp_path / folder)
    assert Pipeline(tmp_path / "captioner")(toy.photo()).graph.features.shape == (3, 256)


@pytest.mark.parametrize("preset", preset_files("prepare"))
def test_prepare_preset_is_valid(preset):
    assert PrepareConfig.resolve(load_preset(preset, "prepare")) != PrepareConfig()


def test_the_papers_presets_have_the_papers_sizes():
    mozes, yao = (
        CaptioningConfig.resolve(load_preset(n)) for n in ("g-lstm-enc-att", "gcn-lstm-spa")
    )
    assert (mozes.nodes.channels, mozes.decoder.embedding, mozes.decoder.hidden) == (512, 512, 1024)
    assert (mozes.train.learning_rate, mozes.text.min_count, mozes.encoder.residual) == (
        1e-4,
        1,
        False,
    )
    assert (yao.nodes.channels, yao.decoder.hidden, yao.decoder.attention) == (2048, 1000, 512)
    assert (yao.train.learning_rate, yao.train.max_steps, yao.encoder.residual) == (
        5e-4,
        30000,
        False,
    )


@pytest.mark.parametrize("written", ['["labels", "geometry"]', "[labels,geometry]"])
def test_a_list_means_the_same_once_a_shell_has_taken_its_quotes(written):
    config = CaptioningConfig.resolve({}, [f"nodes.inputs={written}"])
    assert config.nodes.inputs == ["labels", "geometry"]
    assert CaptioningConfig.resolve({}, ["nodes.inputs=labels"]).nodes.inputs == ["labels"]

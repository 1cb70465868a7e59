"""A GPU gives what the CPU gives. Each test also runs on the CPU, along a GPU's code paths."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from toy import DETECTING, MODELS, REWARDED, TINY, TINY_DETECTOR, TINY_RELATIONS

from graphcap import Pipeline, evaluate, prepare, train
from graphcap.data.store import Store
from graphcap.runtime import devices
from graphcap.vision.photos import load_photo

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=needs_cuda)])
def gpu(request, monkeypatch):
    """`with gpu() as device:`. TF32 is off, so that float32 means the same on both sides."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    @contextmanager
    def use():
        with monkeypatch.context() as patch:
            patch.setattr(devices, "_SYNCHRONOUS", ())
            yield "cuda" if request.param == "cuda" else "cpu"

    return use


def numbers(result):
    return {key: value for key, value in result.items() if isinstance(value, float)}


@pytest.mark.parametrize("preset", [*MODELS, "faster-rcnn"])
def test_each_model_trains_in_bf16_and_scores_as_on_the_cpu(preset, gpu, photo_store, tmp_path):
    settings = {k: v for k, v in MODELS.get(preset, TINY_DETECTOR).items() if k != "loss.name"}
    arguments = tmp_path / "run", photo_store
    options = {"metrics": "bleu", "modes": ["predcls"]}
    with gpu() as device:
        settings |= {"train.precision": "auto"}
        train(photo_store, tmp_path / "run", preset, overrides=settings, device=device)
        found = evaluate(*arguments, **options, device=device)
    expected = evaluate(*arguments, **options, device="cpu")
    assert numbers(found) and numbers(found) == pytest.approx(numbers(expected), abs=0.5)


@pytest.mark.parametrize("decoder", ["lstm-attention", "top-down", "transformer"])
def test_training_reaches_the_cpus_weights(decoder, gpu, photo_store, tmp_path):
    settings = TINY | {"decoder.name": decoder, "nodes.dropout": 0, "decoder.dropout": 0}
    settings |= {"train.optimizer": "sgd", "train.learning_rate": 0.1}
    with gpu() as device:
        train(photo_store, tmp_path / "gpu", overrides=settings, device=device)
    train(photo_store, tmp_path / "cpu", overrides=settings, device="cpu")
    weights = (load_file(tmp_path / name / "model.safetensors") for name in ("gpu", "cpu"))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-3)


def test_self_critical_training_raises_the_reward(gpu, store, beginner, tmp_path):
    settings, tuned = REWARDED | {"loss.baseline": "greedy"}, tmp_path / "tuned"
    with gpu() as device:
        train(store, tuned, "self-critical", overrides=settings, init=beginner, device=device)
    before, after = (evaluate(run, store, "train", "cider") for run in (beginner, tuned))
    assert after["cider_d"] > before["cider_d"] + 50


def test_a_concept_model_trains_and_describes_as_on_the_cpu(
    gpu, toy, photo_store, run, detector, siglip, minilm, tmp_path
):
    settings = {"model.encoder": siglip, "model.precision": "fp32", "train.batch_size": 8}
    options = {"overrides": DETECTING | {"detector.min_score": 0.01}, "concepts": tmp_path / "run"}
    photos = [toy.photo(1), toy.photo(2)]
    with gpu() as device:
        train(photo_store, tmp_path / "run", "concepts", overrides=settings, device=device)
        together = Pipeline(run, detector, device=device, **options).caption(photos)
    alone = map(Pipeline(run, detector, device="cpu", **options), photos)
    assert [r.graph.to_text() for r in together] == [r.graph.to_text() for r in alone]

    # Every lesson, with and without its reward.
    mix = TINY | {"mix.concepts": str(tmp_path / "run"), "train.max_steps": 24}
    first, second = tmp_path / "first", tmp_path / "second"
    with gpu() as device:
        train(photo_store, first, "bundled", overrides=mix, device=device)
        steps = {"train.max_steps": 24, "train.batch_size": 4}
        train(photo_store, second, "bundled-self-critical", None, steps, init=first, device=device)
    assert Pipeline(second, device="cpu")("(dog, on, horse)").caption


def test_extracted_features_are_the_cpus(gpu, toy, photo_store, tmp_path):
    settings = toy.features | {"features.union": True}
    with gpu() as device:
        prepare(tmp_path / "data", toy.graphs, images=toy.photos, overrides=settings, device=device)
    found, expected = Store(tmp_path / "data"), Store(photo_store)
    for name, rows in (("features", np.arange(128)), ("maps", np.arange(64))):
        arrays = (getattr(store, name)[rows] for store in (found, expected))
        np.testing.assert_allclose(*arrays, atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("relations", ["motifnet", "pair-classifier"])
def test_photos_of_any_shapes_give_what_each_gives_alone_on_the_cpu(
    relations, gpu, toy, run, photo_store, detector, tmp_path
):
    train(photo_store, tmp_path / "relations", relations, overrides=TINY_RELATIONS, device="cpu")
    photos = [load_photo(toy.photo(n)).resize((80, 48 + 16 * (n % 3))) for n in range(1, 8)]
    chain = run, detector, tmp_path / "relations", None, DETECTING | {"relations.threshold": 0.0}
    with gpu() as device:
        together = Pipeline(*chain, device).caption(photos)
    assert any(result.graph.num_edges for result in together)
    for found, alone in zip(together, map(Pipeline(*chain, "cpu"), photos), strict=True):
        assert found.caption == alone.caption and found.graph.box.is_cpu
        assert found.graph.relations() == alone.graph.relations()
        torch.testing.assert_close(found.graph.box, alone.graph.box, atol=1e-3, rtol=0)

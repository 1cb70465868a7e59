"""Runs with an `hf:` decoder, through the commands and from Python."""

import json
import os

import pytest
import torch
from language_models import write_language_model
from safetensors.torch import load_file
from toy import flags
from trained import assert_same_weights, last_weights

import graphcap
from graphcap.runs.config import TrainConfig
from graphcap.runs.optimization import make_optimizer

SMALL = {"nodes.channels": 16, "train.batch_size": 8, "train.precision": "fp32"}
SMALL |= {"train.val_images": 4, "train.max_steps": 3}


@pytest.fixture(scope="module")
def names(store, tmp_path_factory):
    root, dataset = tmp_path_factory.mktemp("models"), graphcap.SceneGraphDataset(store)
    text = " ".join(caption for graph in dataset for caption in graph.captions).lower()
    kinds = {"gpt2": {"initializer_range": 0.05}, "t5": {}}
    return {k: "hf:" + write_language_model(root / k, k, text=text, **kinds[k]) for k in kinds}


@pytest.fixture(scope="module")
def tuned(store, names, tmp_path_factory):
    out = tmp_path_factory.mktemp("tuned") / "run"
    settings = {"decoder.name": names["gpt2"], "decoder.learning_rate_scale": 1}
    settings |= {"train.learning_rate": 0.01, "train.epochs": 25, "train.max_steps": 150}
    graphcap.train(store, out, overrides=SMALL | settings | {"train.validate_every": 150})
    return out


def pretrained_weights(tensors):
    return [tensor for key, tensor in tensors.items() if ".pretrained.model." in key]


@pytest.mark.parametrize(("kind", "freeze"), [("gpt2", True), ("t5", False)])
def test_a_run_resumes_exactly_and_holds_only_what_it_trained(
    cli, store, names, tmp_path, kind, freeze
):
    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    settings = SMALL | {"decoder.name": names[kind], "decoder.freeze": json.dumps(freeze)}
    assert cli("train", store, "--out", whole, *flags(settings))[0] == 0
    assert cli("train", store, "--out", stopped, *flags(settings | {"train.max_steps": 1}))[0] == 0
    assert cli("train", store, "--out", stopped, "--resume", *flags({"train.max_steps": 3}))[0] == 0
    assert_same_weights(whole, stopped)

    model = graphcap.Captioner.load(whole).decoder.model
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    assert bool(trained) != freeze
    for tensors in (load_file(whole / "model.safetensors"), last_weights(whole)):
        assert sum(map(torch.numel, pretrained_weights(tensors))) == trained


def test_a_tuned_model_learns_the_captions_and_is_exported(cli, store, tuned, tmp_path):
    assert cli("export", tuned, "--out", tmp_path / "small")[0] == 0
    for run in (tuned, tmp_path / "small"):
        status, printed, _ = cli("evaluate", run, store, "--metrics", "cider", "--json")
        assert status == 0 and json.loads(printed)["cider_d"] > 300


def test_python_scores_what_it_finds_and_saves_it(store, tuned, tmp_path):
    graphs = list(graphcap.SceneGraphDataset(store, split="val"))[:4]
    model, batch = graphcap.Captioner.load(tuned), graphcap.SceneGraph.collate(graphs)
    captions, log_probs = zip(*(best for best, _ in model.n_best(batch, 2)), strict=True)
    assert list(captions) == [model.generate(graph)[0] for graph in graphs]
    assert model.log_prob(batch, captions) == pytest.approx(log_probs, abs=1e-4)
    model.save(tmp_path / "copy")
    assert graphcap.Captioner.load(tmp_path / "copy").generate(batch) == list(captions)


def test_self_critical_training_keeps_tuned_weights_that_it_freezes(store, tuned, tmp_path):
    settings = {"decoder.freeze": True, "train.max_steps": 2, "train.batch_size": 4}
    graphcap.train(store, tmp_path / "run", "self-critical", overrides=settings, init=tuned)
    before, after = load_file(tuned / "model.safetensors"), last_weights(tmp_path / "run")
    torch.testing.assert_close(pretrained_weights(before), pretrained_weights(after))
    assert not before["decoder.ends"].equal(after["decoder.ends"])


@pytest.mark.parametrize("kind", ["adam", "sgd"])
def test_a_module_learns_at_its_share_of_the_scheduled_rate(kind):
    model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Linear(1, 1))
    model[0].learning_rate_scale = 0.1
    optimizer = make_optimizer(model, TrainConfig(optimizer=kind))
    for group in optimizer.param_groups:
        group["lr"] = 0.5
    for weight in model.parameters():
        weight.data, weight.grad = torch.zeros_like(weight), torch.ones_like(weight)
    optimizer.step()
    moved = [-weight.item() for weight in model.parameters()]
    assert moved == pytest.approx([0.05, 0.05, 0.5, 0.5])


def test_a_run_finds_its_folder_from_elsewhere_and_keeps_its_word_tokenizer(
    store, names, tmp_path, monkeypatch
):
    parent, _, folder = names["gpt2"][3:].rpartition(os.sep)
    monkeypatch.chdir(parent)
    dataset, settings = graphcap.SceneGraphDataset(store), {"text.tokenizer": "latin"}
    model = graphcap.Captioner.for_dataset(dataset, decoder=f"hf:{folder}", overrides=settings)
    model.save(tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    vocabulary = graphcap.Captioner.load("run").vocabulary
    assert vocabulary.decode(vocabulary.tokens("A café")) == "a cafe"

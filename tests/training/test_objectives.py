import json

import pytest
import torch
from toy import REWARDED, TINY_DETECTOR, TINY_RELATIONS, write

from graphcap import SceneGraph, evaluate, prepare, train
from graphcap.captioning.rewards import Reward
from graphcap.data.store import Store
from graphcap.relations.objective import RelationObjective
from graphcap.relations.run import RelationRun


@pytest.mark.parametrize("baseline", ["greedy", "leave-one-out"])
def test_self_critical_training_raises_the_reward(baseline, store, beginner, tmp_path):
    settings = REWARDED | {"loss.baseline": baseline}
    train(store, tmp_path / "tuned", "self-critical", overrides=settings, init=beginner)
    before, after = (
        evaluate(r, store, "train", metrics="cider") for r in (beginner, tmp_path / "tuned")
    )
    assert after["cider_d"] > before["cider_d"] + 50


def test_the_end_token_counts_in_the_reward():
    reward, references = Reward("cider", [["x"], ["y"]]), ["a dog on a cup"]
    # Equal as far as n-grams of words go, but only the first stops where the reference does.
    finished, cut_short = reward(["on a cup", "a dog on"], [references] * 2, [])
    assert finished > 1.2 * cut_short > 0


def test_a_layout_model_learns_what_frequencies_cannot(store, tmp_path):
    settings = TINY_RELATIONS | {"train.max_steps": 90, "train.epochs": 15, "train.warmup_steps": 0}
    train(
        store,
        tmp_path / "motifnet",
        "motifnet-layout",
        overrides=settings | {"train.learning_rate": 0.01},
    )
    train(store, tmp_path / "frequency", "frequency")
    assert evaluate(tmp_path / "motifnet", store)["recall_50"] == 100
    assert evaluate(tmp_path / "frequency", store)["recall_50"] < 100


def test_a_detector_learns_to_find_the_boxes(photo_store, tmp_path):
    settings = TINY_DETECTOR | {
        "model.backbone": "timm/test_nfnet",  # It has no batch norm, which would stay untrained.
        "model.anchors": [20],
        "model.sampled_regions": 32,
        "train.optimizer": "adam",
        "train.learning_rate": 3e-3,
        "train.schedule": "cosine",
        "train.warmup_steps": 10,
        "train.batch_size": 4,
        "train.epochs": 10,
        "train.validate_every": 120,
    }
    for name, steps in (("before", 0), ("after", 120)):
        overrides = settings | {"train.max_steps": steps}
        train(photo_store, tmp_path / name, "faster-rcnn", overrides=overrides)
    before, after = (evaluate(tmp_path / n, photo_store)["map_50"] for n in ("before", "after"))
    assert after > before + 20


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_loss_is_masked_to_what_each_source_annotates(multi_label, toy, tmp_path):
    verbs = json.loads(toy.graphs.read_text())
    people = {item["id"] for item in verbs["annotations"] if item["category_id"] == 0}
    verbs["rel_categories"] = [{"id": 0, "name": "hold"}, {"id": 1, "name": "hold"}]
    verbs["rel_annotations"] = [r for r in verbs["rel_annotations"] if r["subject_id"] in people]
    for image in verbs["images"]:
        image["file_name"] = f"other-{image['id']}.jpg"
    prepare(
        tmp_path / "data",
        [toy.graphs, write(tmp_path / "verbs.json", verbs)],
        overrides=["splits.seeded=true"],
    )
    settings = TINY_RELATIONS | {
        "model.multi_label": multi_label,
        "edges.threshold": 0,
        "edges.per_pair": 3,
    }
    train(tmp_path / "data", tmp_path / "run", "motifnet-layout", overrides=settings)

    run, store = RelationRun.load(tmp_path / "run", "cpu"), Store(tmp_path / "data")
    objective = RelationObjective(run, store).train()
    loss, _ = objective(objective.load(objective.examples[objective.examples < 64]), 0.0)
    loss.backward()
    touched = dict(zip(run.names.predicates, run.model.classifier.bias.grad != 0, strict=True))
    assert touched["on"] and not touched["hold"]
    only_people = objective.examples[objective.examples >= 64]
    assert objective(objective.load(only_people), 0.0)[1] == len(only_people)  # One pair of two.

    graph = SceneGraph.collate([SceneGraph.from_names(["person", "dog"], boxes=torch.rand(2, 4))])
    run.model.eval()
    found = {(subject, name) for subject, name, _ in run.relate(graph, None).relations()}
    assert (0, "hold") in found and (1, "hold") not in found and (1, "on") in found

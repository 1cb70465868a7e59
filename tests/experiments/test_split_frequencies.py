import json

import pytest

from graphcap import evaluate, score
from graphcap.data.store import Store
from graphcap.experiments.captions import CaptionTest
from graphcap.metrics import frequencies


def test_evaluate_gives_the_figure_of_score_under_the_same_frequencies(
    run, store, toy, tmp_path, cli
):
    options = "--metrics", "cider", "--frequencies", "scored", "--output", tmp_path / "out.json"
    result = json.loads(cli("evaluate", run, store, *options, "--json")[1])
    again = score(tmp_path / "out.json", toy.captions, "cider", frequencies="scored")
    assert result["document_frequencies"] == "the test split (8 images)"
    assert result["cider_d"] == pytest.approx(again["cider_d"])
    assert result["cider_d"] != pytest.approx(evaluate(run, store, metrics="cider")["cider_d"])


@pytest.mark.parametrize(
    ("choice", "images", "origin"),
    [
        ("auto", 5, "the scored images (5 images)"),
        ("auto", 4, "the test split (8 images)"),
        ("split", 5, "the test split (8 images)"),
        ("train", 5, "the training split (48 images)"),
    ],
)
def test_frequencies_follow_the_images_that_are_left(choice, images, origin, store, monkeypatch):
    monkeypatch.setattr(frequencies, "FEW_IMAGES", 5)
    test = CaptionTest([Store(store)], "test", choice)
    test.score(["a dog"] * 8, "cider")
    test.indices = test.indices[:images]
    assert test.score(["a dog"] * images, "cider").document_frequencies == origin

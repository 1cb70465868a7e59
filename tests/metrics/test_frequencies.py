import json

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider
from toy import write

from graphcap import GraphcapError, score
from graphcap.metrics.frequencies import choose_source

WORDS = np.random.default_rng(0).choice(list("abcdefghijklmnop"), (150, 3, 6))
TEXTS = [[" ".join(sentence) for sentence in image] for image in WORDS]


def files(folder, images):
    results = [{"image_id": n, "caption": TEXTS[n][0]} for n in range(images)]
    truths = [{"image_id": n, "caption": text} for n, own in enumerate(TEXTS) for text in own[1:]]
    return write(folder / "r.json", results), write(folder / "t.json", {"annotations": truths})


def pycocoevalcap(images, counted):
    truths, texts = ({n: TEXTS[n][part] for n in range(counted)} for part in np.s_[1:, :1])
    return 100 * Cider().compute_score(truths, texts)[1][:images].mean()


@pytest.mark.parametrize(
    ("images", "choice", "counted", "origin"),
    [
        (100, "auto", 100, "the scored images"),
        (99, "auto", 150, "the references"),
        (100, "references", 150, "the references"),
        (5, "scored", 5, "the scored images"),
    ],
)
def test_score_counts_the_images_that_it_names(images, choice, counted, origin, tmp_path, cli):
    options = "--metrics", "cider", "--frequencies", choice, "--json"
    result = json.loads(cli("score", *files(tmp_path, images), *options)[1])
    assert result["cider_d"] == pytest.approx(pycocoevalcap(images, counted))
    assert result["document_frequencies"] == f"{origin} ({counted} images)"


def test_one_images_own_frequencies_give_a_reason_and_not_a_zero(tmp_path):
    result = score(*files(tmp_path, 1), "cider", frequencies="scored")
    assert "cider_d" not in result
    assert "the scored images (1 image) tell no word from another" in result["notes"][0]


@pytest.mark.parametrize(
    ("sizes", "source"),
    [
        ((100, 500, 900), "scored"),
        ((99, 100, 900), "split"),
        ((9, 99, 900), "train"),
        ((9, 20, 10), "split"),
        ((9, 9, 0), "scored"),
    ],
)
def test_auto_takes_the_first_source_that_is_large_enough(sizes, source):
    sources = dict(zip(["scored", "split", "train"], map(range, sizes), strict=True))
    assert choose_source("auto", sources) == source


def test_an_unknown_or_empty_source_is_refused():
    with pytest.raises(GraphcapError, match="The choices are: auto, scored"):
        choose_source("all", {"scored": [1]})
    with pytest.raises(GraphcapError, match="No train image has a caption"):
        choose_source("train", {"scored": [1], "train": []})

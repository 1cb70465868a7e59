import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from toy import write

from graphcap import GraphcapError, score
from graphcap.metrics.captions import score_captions
from graphcap.metrics.significance import paired_ratio_interval

FAST = "bleu,rouge,cider"
words = st.sampled_from(["a", "cat", "dog", "on", "mat", "red"])
sentences = st.lists(words, min_size=1, max_size=9).map(" ".join)
images = st.tuples(sentences | st.just(""), st.lists(sentences, min_size=1, max_size=7))


@given(st.lists(images, min_size=1, max_size=6))
def test_scores_equal_pycocoevalcaps(corpus):
    candidates, references = zip(*corpus, ("a yak", ["one yak"]), strict=True)
    ours = score_captions(candidates, references, FAST)
    truths, texts = dict(enumerate(references)), {n: [text] for n, text in enumerate(candidates)}
    bleu, _ = Bleu(4).compute_score(truths, texts, verbose=0)
    theirs = [
        *bleu,
        Rouge().compute_score(truths, texts)[0],
        Cider().compute_score(truths, texts)[0],
    ]
    assert list(ours.scores.values()) == pytest.approx([100 * x for x in theirs], abs=1e-6)


REFERENCES = {
    1: ["a cat on a mat", "the cat sits down"],
    2: ["a dog in a cafe"] + [f"dog number {n}" for n in range(6)],
    3: ["two birds fly", "birds in the sky"],
}
RESULTS = {1: "a cat on a rug", 2: "dog number 5", 3: "birds in a cafe"}


@pytest.fixture
def scored(tmp_path):
    def call(results, references=REFERENCES, change=str):
        pairs = results.items() if isinstance(results, dict) else results
        annotations = [
            {"image_id": image, "caption": change(text)}
            for image, texts in references.items()
            for text in texts
        ]
        records = [{"image_id": image, "caption": change(text)} for image, text in pairs]
        files = (
            write(tmp_path / "r.json", records),
            write(tmp_path / "t.json", {"annotations": annotations}),
        )
        return score(*files, FAST)

    return call


def test_messy_captions_score_as_clean_ones(scored):
    def mess(text):
        return (
            " " + text.replace("cafe", "Ca\u00adfe").replace(" ", "\r\n ||| ", 1).upper() + " .\n"
        )

    assert scored(RESULTS, change=mess) == scored(RESULTS)


def test_a_seventh_reference_counts(scored):
    assert scored({2: "dog number 5"})["rouge_l"] == pytest.approx(100)


def test_ids_in_quotes_are_the_same_ids(scored):
    assert scored({str(image): text for image, text in RESULTS.items()}) == scored(RESULTS)


def test_one_result_takes_its_frequencies_from_all_references(scored):
    result = scored({1: RESULTS[1]})
    whole = score_captions(list(RESULTS.values()), list(REFERENCES.values()), "cider")
    assert result["cider_d"] == pytest.approx(whole.per_image["cider_d"][0])
    assert result["cider_d"] > 0
    assert (result["images"], result["document_frequencies"]) == (1, "the references (3 images)")
    assert "Scored 1 of the references' 3 images." in result["notes"]


def test_one_reference_image_gives_a_reason_and_not_a_zero(scored):
    result = scored({1: RESULTS[1]}, {1: REFERENCES[1]})
    assert "cider_d" not in result
    assert result["notes"][0].startswith("No CIDEr-D")


def test_a_repeated_or_unknown_id_is_named(scored):
    with pytest.raises(GraphcapError, match="image 1 has two captions"):
        scored([(1, "a"), ("1", "b")])
    with pytest.raises(GraphcapError, match="no captions for image 99"):
        scored({99: "a"})


def test_the_paired_interval_uses_the_pairing():
    base = np.random.default_rng(0).exponential(size=200)
    assert paired_ratio_interval(0.9 * base, base) == pytest.approx((0.9, 0.9))
    low, high = paired_ratio_interval(0.9 * base[::-1], base)
    assert low < 0.85 and high > 0.95

import numpy as np
import pytest

from graphcap.metrics.captions import score_captions
from graphcap.metrics.significance import difference, holm


def simulate(generator, seeds, seed_spread, own_images, gain=0.0, images=200):
    """Two systems: skewed image difficulty, a seed effect, noise, and maybe images of their own."""
    difficulty = generator.exponential(80, images)
    return [
        difficulty
        + shift
        + generator.normal(0, own_images, images)
        + generator.normal(0, seed_spread, (seeds, 1))
        + generator.exponential(40, (seeds, images)) * (generator.random((seeds, images)) < 0.5)
        for shift in (gain, 0)
    ]


@pytest.mark.parametrize("own_images", [0, 30])
@pytest.mark.parametrize("seed_spread", [0, 3, 20])
@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_equal_systems_differ_no_more_often_than_the_level(seeds, seed_spread, own_images):
    generator, trials = np.random.default_rng(0), 1500
    tests = [
        difference(*simulate(generator, seeds, seed_spread, own_images)) for _ in range(trials)
    ]
    chance = 2.5 * (0.05 * 0.95 / trials) ** 0.5
    assert np.mean([test.p_value < 0.05 for test in tests]) <= 0.05 + chance


def test_a_real_gain_is_found_and_covered_by_the_interval():
    generator = np.random.default_rng(0)
    tests = [difference(*simulate(generator, 3, 1, 10, gain=12)) for _ in range(300)]
    assert np.mean([test.p_value < 0.05 for test in tests]) > 0.8
    assert np.mean([low < 12 < high for low, high in (test.interval() for test in tests)]) > 0.93


def test_identical_scores_are_no_difference():
    assert difference(np.ones((3, 9)), np.ones((3, 9))).p_value == 1


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_images_shares_of_bleu_average_to_the_corpus_score():
    references = [
        ["a cat sits on the mat"],
        ["a dog runs in the park"],
        ["two birds fly very high"],
    ]
    result = score_captions(["a cat sits on the mat", "a dog runs in", "no"], references, "bleu")
    shares = result.per_image["bleu_4"]
    assert shares.mean() == pytest.approx(result.scores["bleu_4"])
    assert shares[0] > shares[1] > shares[2]

import numpy as np
import pytest
from snapshots import contents
from toy import TINY

from graphcap import ablate, evaluate, prepare, train
from graphcap.experiments.tuning import fuse, tune
from graphcap.metrics.significance import gain_p_values
from graphcap.runs.saved_config import read_whole_config


@pytest.mark.parametrize("images", [1, 2, 3, 6])
def test_a_gain_is_as_likely_as_so_many_heads_in_a_row(images):
    gains = np.zeros((2, 50))
    gains[0, :images] = 30
    assert gain_p_values(gains) == pytest.approx([0.5**images, 1], abs=0.025)


def test_the_best_of_many_worthless_values_is_seldom_significant():
    draws = np.random.default_rng(0).normal(size=(100, 9, 30))
    assert sum(gain_p_values(gains, resamples=200).min() < 0.05 for gains in draws) <= 10


def test_a_fusion_changes_only_for_a_real_gain(store, run, tmp_path, cli):
    train(store, tmp_path / "weak", overrides=TINY | {"train.max_steps": 0})
    fuse([run, tmp_path / "weak"], store, fused := tmp_path / "fused", values=[0])
    result = tune(fused, store, values=[1])
    assert (result["current"], result["best"], result["saved"]) == (0, 1, True)
    assert read_whole_config(fused)["weights"] == [1, 0]
    before = contents(fused)
    assert "unchanged" in cli("tune", fused, store, "--value", 0.99, "--value", 0)[1]
    assert contents(fused) == before


def test_equal_members_get_equal_weights(store, beginner, tmp_path):
    assert fuse([beginner] * 2, store, tmp_path / "a", values=[0, 0.4, 1])["weights"] == [0.4, 0.6]
    assert fuse([beginner] * 3, store, tmp_path / "b")["weights"] == [1 / 3] * 3


def test_an_edge_threshold_moves_only_to_a_better_f1(store, tmp_path):
    train(store, run := tmp_path / "run", "frequency", overrides={"edges.threshold": 1.0})
    result = tune(run, store, values=[0.0, 0.1])
    assert result["scores"][1.0] == 0 and result["saved"]
    assert read_whole_config(run)["edges"]["threshold"] == result["best"] < 1
    assert not tune(run, store)["saved"]


def test_all_report_the_overlap_that_evaluate_does(toy, beginner, tmp_path):
    prepare(data := tmp_path / "data", toy.graphs, toy.captions, overrides=["splits.seeded=true"])
    expected = evaluate(beginner, data, "val", metrics="bleu")["training_overlap"]
    assert expected["model"] > 0
    for result in (
        fuse([beginner] * 2, data, tmp_path / "fused", values=[0.5]),
        tune(tmp_path / "fused", data, values=[0.5]),
        ablate(data, tmp_path / "study", seeds=1, init=beginner),
    ):
        assert result["training_overlap"] == expected
        assert f"was trained on {expected['model']} of" in " ".join(result["notes"])

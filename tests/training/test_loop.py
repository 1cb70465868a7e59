import shutil
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file
from toy import TINY, TINY_RELATIONS
from trained import assert_same_weights, last_weights, logged

from graphcap import GraphcapError, evaluate, prepare, train
from graphcap.captioning.objective import CaptionObjective
from graphcap.runs.config import TrainConfig
from graphcap.runs.optimization import learning_rate
from graphcap.runtime.outputs import sole_writer


def test_it_learns(run, beginner, store):
    before, after = (evaluate(r, store, metrics="bleu")["bleu_4"] for r in (beginner, run))
    assert before < 40 and after > 80


def test_it_keeps_the_best_weights_and_not_the_last(store, tmp_path, monkeypatch):
    scores = iter([1.0, 3.0, 2.0, 1.0, 3.0])
    monkeypatch.setattr(CaptionObjective, "validate", lambda self: {"cider_d": next(scores)})
    for name, steps in (("past", 6), ("at", 4)):
        settings = TINY | {"train.max_steps": steps, "train.validate_every": 2}
        train(store, tmp_path / name, overrides=settings)
    kept, last = load_file(tmp_path / "past" / "model.safetensors"), last_weights(tmp_path / "past")
    torch.testing.assert_close(kept, last_weights(tmp_path / "at"), atol=0, rtol=0)
    assert not all(kept[name].equal(last[name]) for name in kept)


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("default", TINY | {"train.precision": "auto", "loss.scheduled_sampling": 0.5}),
        ("g-lstm-enc-att", TINY),
        ("motifnet-layout", TINY_RELATIONS),
    ],
)
def test_resuming_in_mid_epoch_is_exact(preset, settings, store, tmp_path, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    train(store, tmp_path / "whole", preset, overrides=settings | {"train.max_steps": 9})
    train(store, tmp_path / "parts", preset, overrides=settings | {"train.max_steps": 4})
    train(store, tmp_path / "parts", overrides={"train.max_steps": 9}, resume=True)
    assert_same_weights(tmp_path / "whole", tmp_path / "parts")
    assert logged(tmp_path / "parts", "loss")[0][0] == 4  # Starting again would end the same.


def test_self_critical_training_resumes_exactly(store, run, tmp_path):
    for name, steps in (("whole", 9), ("parts", 4)):
        settings = {"train.max_steps": steps, "train.batch_size": 8, "loss.temperature": 2}
        train(store, tmp_path / name, "self-critical", overrides=settings, init=run)
    train(store, tmp_path / "parts", overrides={"train.max_steps": 9}, resume=True)
    assert_same_weights(tmp_path / "whole", tmp_path / "parts")


def test_a_fused_run_resumes_each_member_with_its_settings(photo_store, tmp_path, monkeypatch):
    train(photo_store, tmp_path / "whole", "gcn-lstm", overrides=TINY)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CaptionObjective, "validate", Mock(side_effect=KeyboardInterrupt))
        train(photo_store, tmp_path / "parts", "gcn-lstm", overrides=TINY)
    train(photo_store, tmp_path / "parts", resume=True)
    for member in ("members/0", "members/1"):
        assert_same_weights(tmp_path / "whole" / member, tmp_path / "parts" / member)
    tuned = train(
        photo_store,
        tmp_path / "tuned",
        "self-critical",
        overrides=["train.epochs=1"],
        init=tmp_path / "whole",
    )
    assert tuned["steps"] == 2


def test_resume_never_starts_again_or_changes_course(toy, store, run, tmp_path):
    with pytest.raises(GraphcapError, match="not a run"):
        train(store, tmp_path / "absent", resume=True)
    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(GraphcapError, match=r"train\.seed = 0, not 1"):
        train(store, copy, overrides=["train.seed=1"], resume=True)
    prepare(tmp_path / "other", toy.instances, toy.captions)
    with pytest.raises(GraphcapError, match="other data"):
        train(tmp_path / "other", copy, resume=True)
    (copy / "last.safetensors").unlink()
    with pytest.raises(GraphcapError, match="--init"):
        train(store, copy, resume=True)


def test_init_starts_from_the_other_runs_weights(store, run, tmp_path):
    train(store, tmp_path / "next", init=run, overrides={"train.max_steps": 0})
    torch.testing.assert_close(
        *(load_file(r / "model.safetensors") for r in (run, tmp_path / "next"))
    )
    with pytest.raises(GraphcapError, match="do not fit"):
        train(store, tmp_path / "wider", init=run, overrides={"decoder.hidden": 8})


def test_init_can_drop_the_rarest_words(store, run, tmp_path):
    settings = {"train.max_steps": 0, "text.commonest": 8}
    train(store, tmp_path / "fewer", init=run, overrides=settings)
    whole, cut = (load_file(r / "model.safetensors") for r in (run, tmp_path / "fewer"))
    assert cut["decoder.output.weight"].equal(whole["decoder.output.weight"][:11])
    assert (
        train(store, tmp_path / "fewer", overrides={"train.max_steps": 1}, resume=True)["steps"]
        == 1
    )


def test_a_run_has_one_writer_and_is_not_replaced_unasked(store, run, tmp_path):
    with pytest.raises(GraphcapError, match="--overwrite"):
        train(store, run, overrides=TINY)
    with sole_writer(tmp_path / "busy"), pytest.raises(GraphcapError, match="Another process"):
        train(store, tmp_path / "busy", overrides=TINY)


def test_early_stopping(store, tmp_path, monkeypatch):
    scores = iter([1.0, 3.0, 2.0, 3.0, 9.0])
    monkeypatch.setattr(CaptionObjective, "validate", lambda self: {"cider_d": next(scores)})
    settings = TINY | {"train.max_steps": 99, "train.validate_every": 2, "train.patience": 2}
    result = train(store, tmp_path / "run", overrides=settings)
    assert (result["steps"], result["best_step"]) == (8, 4)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("constant", 1), ("cosine", 0.5), ("linear", 0.5), ("step", 0.25), ("plateau", 0.125)],
)
def test_schedules(schedule, expected):
    config = TrainConfig(
        schedule=schedule, learning_rate=1, epochs=4, decay=0.5, decay_every=1, warmup_steps=4
    )
    assert learning_rate(config, 20, steps_per_epoch=10, plateaus=3) == pytest.approx(expected)
    assert learning_rate(config, 0, steps_per_epoch=10, plateaus=0) == 0.25


def test_a_model_that_needs_what_the_store_lacks_is_told_how_to_add_it(toy, store, tmp_path):
    prepare(tmp_path / "boxes", toy.instances, toy.captions)
    for data, preset, cure in [
        (tmp_path / "boxes", "g-lstm", "--relations bundled"),
        (store, "up-down", "--images PHOTOS"),
        (store, "motifnet", "--preset union"),
        (store, "faster-rcnn", "--images PHOTOS"),
        (store, "self-critical", "--init RUN"),
    ]:
        with pytest.raises(GraphcapError, match=cure):
            train(data, tmp_path / "run", preset)
        assert not (tmp_path / "run").exists()

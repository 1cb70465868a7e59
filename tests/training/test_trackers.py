"""TensorBoard's event files say what log.jsonl says."""

import sys
from unittest.mock import patch

import pytest
from accelerate import PartialState
from toy import TINY
from trained import assert_same_weights, logged

from graphcap import GraphcapError, export, train

SETTINGS = TINY | {"train.validate_every": 2, "train.max_steps": 6}
TRACKED = SETTINGS | {"train.log_to": "tensorboard"}


def assert_events_match_the_log(run):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    events = reading.EventAccumulator(str(run / "tensorboard")).Reload()
    for tag in ("train/loss", "val/cider_d"):
        steps, values = zip(*logged(run, tag.partition("/")[2]), strict=True)
        assert tuple(event.step for event in events.Scalars(tag)) == steps
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(values)


def test_a_resumed_run_continues_its_log_and_a_replaced_one_begins_anew(store, tmp_path):
    pytest.importorskip("tensorboard")
    run, plain = tmp_path / "run", tmp_path / "plain"
    train(store, run, overrides=TRACKED | {"train.max_steps": 2})
    # Step 4 is logged, and its checkpoint is lost.
    stop = patch("graphcap.runs.loop.save_checkpoint", side_effect=KeyboardInterrupt)
    with stop, pytest.raises(KeyboardInterrupt):
        train(store, run, resume=True, overrides=["train.max_steps=6"])
    train(store, run, resume=True, overrides=["train.max_steps=6"])
    assert [step for step, _ in logged(run, "loss")] == [2, 4, 6]
    assert_events_match_the_log(run)
    assert not PartialState._shared_state

    train(store, plain, overrides=SETTINGS)
    assert_same_weights(run, plain)
    export(run, tmp_path / "small")
    assert [path.parent for path in tmp_path.glob("*/tensorboard")] == [run]

    train(store, run, overrides=TRACKED | {"train.seed": 1, "train.max_steps": 2}, overwrite=True)
    assert_events_match_the_log(run)
    assert not list(tmp_path.glob("*.unfinished"))


def test_a_missing_package_is_named_before_any_work(store, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(GraphcapError, match="pip install wandb"):
        train(store, tmp_path / "run", overrides=["train.log_to=[wandb]"])
    assert not (tmp_path / "run").exists()

"""`train --overwrite` keeps the old run until the new one is whole."""

import shutil

import pytest
from snapshots import contents, hidden
from toy import TINY
from trained import assert_same_weights

from graphcap import GraphcapError, train
from graphcap.runs.loop import Trainer

SETTINGS = TINY | {"train.checkpoint_every": 2, "train.seed": 1, "train.val_images": 0}


@pytest.fixture
def old(beginner, tmp_path):
    return shutil.copytree(beginner, tmp_path / "run")


@pytest.mark.parametrize("fused", [False, True])
def test_an_interrupted_replacement_keeps_the_old_run_and_resumes(
    fused, store, old, tmp_path, monkeypatch
):
    fusion = {"task": "late-fusion", "members": ["default"] * 2, "weights": [0.5, 0.5]}
    plan = {"preset": fusion if fused else None, "overrides": SETTINGS}
    before, step, steps = contents(old), Trainer._step, []

    def counted(self, *batch):
        steps.append(self.progress.step)
        if len(steps) == 4 + 4 * fused:
            raise KeyboardInterrupt
        step(self, *batch)

    monkeypatch.setattr(Trainer, "_step", counted)
    with pytest.raises(KeyboardInterrupt):
        train(store, old, overwrite=True, **plan)
    assert contents(old) == before and not hidden(tmp_path)
    assert train(store, old, resume=True, **plan)["run"] == str(old)
    assert steps[-4:] == [2, 3, 2, 3] and list(tmp_path.iterdir()) == [old]
    train(store, tmp_path / "whole", overrides=SETTINGS)
    assert_same_weights(old / "members/1" if fused else old, tmp_path / "whole")
    assert (old / "last.safetensors").exists() != fused


def test_after_a_failed_replacement_the_old_command_resumes_the_old_run(store, old):
    before = contents(old)
    with pytest.raises(GraphcapError, match="NaN"):
        train(store, old, overrides=TINY | {"train.learning_rate": 1e30}, overwrite=True)
    assert contents(old) == before
    assert train(store, old, overrides=TINY, resume=True)["steps"] == 4
    with pytest.raises(GraphcapError, match=r"unfinished has train\.learning_rate"):
        train(store, old, overrides={"train.learning_rate": 0.5}, resume=True)
    train(store, old, overrides=SETTINGS, overwrite=True)
    assert list(old.parent.iterdir()) == [old]

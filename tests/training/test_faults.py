import errno
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from toy import TINY, flags
from trained import assert_same_weights, last_weights, logged

from graphcap import GraphcapError, train
from graphcap.captioning.objective import CaptionObjective


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_killed_run_resumes_to_the_same_weights_and_log(stop, status, store, tmp_path):
    settings = TINY | {"train.max_steps": 120, "train.epochs": 20, "train.checkpoint_every": 5}
    settings["train.patience"] = 0
    out, command = tmp_path / "killed", [sys.executable, "-m", "graphcap_cli", "train", store]
    # A shell's background job would pass on that it ignores Ctrl-C.
    heed = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*command, "--out", out, *flags(settings)], preexec_fn=heed) as process:
        while process.poll() is None and not (out / "model.safetensors").exists():
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode == status
    train(store, out, overrides=settings, resume=True)
    train(store, tmp_path / "whole", overrides=settings)
    assert_same_weights(tmp_path / "whole", out)
    assert logged(out, "loss") == logged(tmp_path / "whole", "loss")


@pytest.mark.parametrize("failing_write", [2, 3, 4])
def test_a_full_disk_costs_only_the_steps_since_the_checkpoint(
    failing_write, store, tmp_path, cli, monkeypatch
):
    settings, writes = TINY | {"train.checkpoint_every": 2}, []

    def until_full(tensors, path, metadata):
        writes.append(path)
        if len(writes) == failing_write:
            Path(path).write_bytes(b"half a file")
            raise OSError(errno.ENOSPC, "No space left on device")
        save_file(tensors, path, metadata)

    monkeypatch.setattr("safetensors.torch.save_file", until_full)
    status, _, err = cli("train", store, "--out", tmp_path / "run", *flags(settings))
    assert status == 2 and "free space" in err
    train(store, tmp_path / "run", resume=True)
    train(store, tmp_path / "whole", overrides=settings)
    for name in ("model.safetensors", "config.toml"):
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_a_nan_loss_stops_the_run_at_its_last_good_checkpoint(store, tmp_path, monkeypatch):
    forward = CaptionObjective.forward

    def failing(self, batch, progress):
        loss, count = forward(self, batch, progress)
        return loss * (torch.nan if progress > 0.06 else 1), count

    monkeypatch.setattr(CaptionObjective, "forward", failing)
    with pytest.raises(GraphcapError, match="NaN"):
        train(store, tmp_path / "run", overrides=TINY | {"train.checkpoint_every": 2})
    assert all(tensor.isfinite().all() for tensor in last_weights(tmp_path / "run").values())
    assert [step for step, _ in logged(tmp_path / "run", "loss")] == [2]

import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file
from toy import TINY, TINY_RELATIONS, flags, in_two_processes

from graphcap import GraphcapError, evaluate, prepare, train
from graphcap.outputs import sole_writer
from graphcap.runs import base
from graphcap.runs.config import TrainConfig
from graphcap.training.captions import CaptionObjective
from graphcap.training.optimization import learning_rate


def last_weights(run):
    tensors = load_file(run / "last.safetensors")
    return {key: value for key, value in tensors.items() if key.startswith("model.")}


def assert_same_weights(first, second, tolerance=0):
    torch.testing.assert_close(last_weights(first), last_weights(second), atol=tolerance, rtol=0)


def logged(run, key):
    entries = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return [(entry["step"], entry[key]) for entry in entries if key in entry]


def test_it_learns_and_keeps_the_best_weights(run, store):
    assert evaluate(run, store, metrics="bleu")["bleu_4"] > 80
    best = max(score for _, score in logged(run, "cider_d"))
    assert best > 0
    assert {"model.safetensors", "last.safetensors", "config.toml"} <= {
        p.name for p in run.iterdir()
    }


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("default", TINY | {"train.precision": "auto", "loss.scheduled_sampling": 0.5}),
        ("g-lstm-enc-att", TINY),
        ("motifnet-layout", TINY_RELATIONS),
    ],
)
def test_resuming_in_mid_epoch_is_exact(preset, settings, store, tmp_path):
    train(store, tmp_path / "whole", preset, overrides=settings | {"train.max_steps": 9})
    train(store, tmp_path / "parts", preset, overrides=settings | {"train.max_steps": 4})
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


def test_a_killed_run_resumes_to_the_same_weights_and_log(store, tmp_path):
    settings = TINY | {"train.max_steps": 120, "train.epochs": 20, "train.checkpoint_every": 5}
    settings["train.patience"] = 0
    out, command = tmp_path / "killed", [sys.executable, "-m", "graphcap_cli", "train", store]
    with subprocess.Popen([*command, "--out", out, *flags(settings)]) as process:
        while process.poll() is None and not (out / "model.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    train(store, out, overrides=settings, resume=True)
    train(store, tmp_path / "whole", overrides=settings)
    assert_same_weights(tmp_path / "whole", out)
    assert logged(out, "loss") == logged(tmp_path / "whole", "loss")


@pytest.mark.parametrize("failing_write", [2, 3, 4])
def test_a_full_disk_costs_only_the_steps_since_the_checkpoint(
    failing_write, store, tmp_path, cli, monkeypatch
):
    settings, save_file, writes = TINY | {"train.checkpoint_every": 2}, base.save_file, []

    def until_full(tensors, path, metadata):
        writes.append(path)
        if len(writes) == failing_write:
            path.write_bytes(b"half a file")
            raise OSError(errno.ENOSPC, "No space left on device")
        save_file(tensors, path, metadata)

    monkeypatch.setattr(base, "save_file", until_full)
    status, _, err = cli("train", store, "--out", tmp_path / "run", *flags(settings))
    assert status == 2 and "free space" in err
    train(store, tmp_path / "run", resume=True)
    train(store, tmp_path / "whole", overrides=settings)
    for name in ("model.safetensors", "config.toml"):
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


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


def test_two_processes_reach_the_weights_and_scores_of_one(store, tmp_path):
    """Batches of 47 leave one process a share of unequal length, and then none at all."""
    settings = TINY | {"train.batch_size": 47, "train.val_images": 7, "train.optimizer": "sgd"}
    settings |= {"nodes.dropout": 0, "decoder.dropout": 0, "decoder.batch_norm": False}
    settings |= {"train.learning_rate": 0.5}
    names = ["lstm", "lstm-attention", "top-down", "transformer"]
    train(store, tmp_path / "relations", "frequency")
    script = tmp_path / "both.py"
    script.write_text(
        "import graphcap\n"
        f"for name in {names}:\n"
        f"    settings = {settings} | {{'decoder.name': name}}\n"
        f"    graphcap.train({str(store)!r}, {str(tmp_path)!r} + '/two-' + name, "
        "overrides=settings, device='cpu')\n"
        "for name in ('two-lstm', 'relations'):\n"
        f"    run = {str(tmp_path)!r} + '/' + name\n"
        f"    result = graphcap.evaluate(run, {str(store)!r}, metrics='cider', device='cpu')\n"
        "    open(run + '.scores', 'w').write(repr(result))\n"
    )
    in_two_processes(script)
    for name in names:
        one, two = tmp_path / f"one-{name}", tmp_path / f"two-{name}"
        train(store, one, overrides=settings | {"decoder.name": name}, device="cpu")
        assert_same_weights(one, two, tolerance=1e-5)
        assert logged(one, "bleu_1") == logged(two, "bleu_1")
    for name in ("two-lstm", "relations"):
        alone = evaluate(tmp_path / name, store, metrics="cider", device="cpu")
        assert (tmp_path / f"{name}.scores").read_text() == repr(alone)

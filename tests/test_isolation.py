"""A library call neither changes nor depends on the state of the program that makes it."""

import os
import random
import sys
import threading
import warnings
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from toy import TINY
from trained import assert_same_weights

import graphcap
from graphcap.runtime.isolation import isolated_steps
from graphcap.runtime.launch import Place, launched_place
from graphcap.runtime.registry import Registry


def process_state():
    return {
        "random": (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
        "torch": torch.get_rng_state().tolist(),
        "modes": (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "autocast": torch.is_autocast_enabled("cpu"),
        "defaults": (torch.get_default_dtype(), torch.get_default_device()),
        "threads": (torch.get_num_threads(), threading.active_count()),
        "python": (dict(os.environ), list(sys.path), list(warnings.filters), sys.excepthook),
    }


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def restless(captions, references):
    os.environ["GRAPHCAP_RESTLESS"] = "1"
    warnings.simplefilter("ignore", BytesWarning)
    random.random(), np.random.rand(), torch.rand(1)
    return [len(caption) for caption in captions]


def train_and_score(store, out, precision="fp32"):
    settings = TINY | {
        "train.precision": precision,
        "train.validate_every": 2,
        "train.val_images": 2,
    }
    graphcap.train(store, out, overrides=settings, device="cpu")
    return graphcap.evaluate(out, store, metrics=["cider", restless], device="cpu")


@pytest.mark.parametrize(
    ("precision", "modes"),
    [
        ("fp32", [float64, torch.inference_mode, lambda: torch.autocast("cpu")]),
        ("fp32", [torch.no_grad, lambda: torch.device("meta")]),
        ("bf16", [lambda: torch.autocast("cpu")]),
    ],
)
def test_verbs_give_the_usual_results_and_leave_any_state_as_it_was(
    precision, modes, store, tmp_path
):
    usual = train_and_score(store, tmp_path / "usual", precision)
    first, second, third = [*modes, nullcontext, nullcontext][:3]
    with first(), second(), third():
        before = process_state()
        assert train_and_score(store, tmp_path / "odd", precision) == usual
        assert process_state() == before
    assert_same_weights(tmp_path / "usual", tmp_path / "odd")


def test_a_verb_that_raises_leaves_the_state_and_no_thread(store, tmp_path, as_on_a_gpu):
    before, stop = process_state(), KeyboardInterrupt
    with (
        mock.patch("graphcap.runs.loop.Trainer._validate", side_effect=stop),
        pytest.raises(stop) as held,
    ):
        graphcap.train(store, tmp_path, overrides=TINY | {"train.validate_every": 1}, device="cpu")
    assert held.traceback and process_state() == before


def test_only_the_command_tunes_the_allocator(store, tmp_path, cli):
    with mock.patch("graphcap.runtime.devices.platform.libc_ver", return_value=("", "")) as asked:
        graphcap.train(store, tmp_path, overrides=TINY)
        assert not asked.called
        assert cli("train", store, "--out", tmp_path, "--resume")[0] == 0
        assert asked.called


def test_a_generator_runs_isolated_and_its_consumer_does_not():
    def steps():
        with torch.no_grad():
            while True:
                yield torch.rand(1).dtype

    with float64():
        before, stream = process_state(), isolated_steps(steps())
        assert next(stream) == torch.float32 and process_state() == before
        with torch.no_grad():
            stream.close()
            assert not torch.is_grad_enabled()


def test_a_hosts_process_group_is_neither_used_nor_destroyed(toy, tmp_path, monkeypatch):
    """As the second of two processes, which would otherwise write nothing and wait for ever."""
    for name, value in {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "2", "RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        with mock.patch.object(dist, "get_world_size", side_effect=AssertionError):
            graphcap.prepare(tmp_path / "store", toy.graphs, toy.captions)
            assert train_and_score(tmp_path / "store", tmp_path / "run").images == 8
        assert dist.is_initialized()
    finally:
        dist.destroy_process_group()


def test_the_place_under_mpi(monkeypatch):
    for name, value in {"SIZE": "4", "RANK": "3", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(f"OMPI_COMM_WORLD_{name}", value)
    assert launched_place() == Place()
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    assert launched_place() == Place(rank=3, size=4, local_rank=1)


def test_a_plug_in_imports_its_neighbours_late_without_a_lasting_path(tmp_path):
    (tmp_path / "late_package").mkdir()
    (tmp_path / "late_package" / "__init__.py").write_text("from .inner import TWO")
    (tmp_path / "late_package" / "inner.py").write_text("TWO = 2")
    (tmp_path / "late_second.py").write_text("THREE = 3")
    (tmp_path / "late_first.py").write_text(
        "def three():\n    from late_second import THREE\n    return THREE"
    )
    (tmp_path / "mine.py").write_text(
        "def six():\n    import late_first, late_package\n"
        "    return late_first.three() * late_package.TWO"
    )
    before = list(sys.path)
    six = Registry("part", {}).find(f"{tmp_path / 'mine.py'}:six")
    assert sys.path == before
    assert six() == 6 and sys.path == before

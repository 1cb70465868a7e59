"""Windows cannot remove, rename or resize a file that is open or mapped. Here nothing can."""

import gc
import os
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from snapshots import hidden
from toy import TINY

from graphcap import GraphcapError, ablate, prepare, train
from graphcap.data.graphs import read_graphs
from graphcap.experiments.tuning import fuse, tune
from graphcap.runs.export import export
from graphcap.samples import generate_dataset

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def refused(tmp_path, monkeypatch):
    """The files that were refused, but for locks: those are tried, and removed once closed."""
    files = []

    def in_use():
        maps = Path("/proc/self/maps").read_text().splitlines()  # psutil's own takes far longer.
        mapped = [line[line.index("/") :] for line in maps if str(tmp_path) in line]
        return map(Path, [*mapped, *(file.path for file in psutil.Process().open_files())])

    def guard(name, count):
        call = getattr(os, name)

        def guarded(*arguments, **options):
            base = f"/proc/self/fd/{fd}" if (fd := options.get("dir_fd")) else ""
            paths = [Path(base, path).resolve() for path in arguments[:count]]
            for file in in_use():
                if file.is_relative_to(tmp_path) and any(map(file.is_relative_to, paths)):
                    files.extend([] if file.suffix == ".lock" else [file])
                    raise PermissionError(13, "used by a process", str(file))
            return call(*arguments, **options)

        monkeypatch.setattr(os, name, guarded)

    for name, count in {"unlink": 1, "rmdir": 1, "truncate": 1, "rename": 2, "replace": 2}.items():
        guard(name, count)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gc.disable()  # Nothing may stay mapped until the collector happens to run.
    yield files
    gc.enable()


def test_nothing_is_removed_or_renamed_while_open(refused, tmp_path):
    raw, data, run = generate_dataset(tmp_path / "raw", 20), tmp_path / "data", tmp_path / "run"
    graphs, settings = [raw / "scene_graphs.json", raw / "regions.tsv"], TINY | {"train.epochs": 1}
    assert len(list(read_graphs(graphs))) == 20
    prepare(data, graphs, raw / "captions.json")
    train(data, tmp_path / "relations", "frequency")
    for _ in range(2):
        prepare(tmp_path / "related", data, relations=tmp_path / "relations", overwrite=True)
        train(data, run, overrides=settings, overwrite=True)
        export(run, tmp_path / "small", tmp_path / "relations", overwrite=True)
    export(tmp_path / "small", tmp_path / "smaller")
    train(data, run, resume=True)
    fuse([run, run], data, tmp_path / "fused", [0.5])
    tune(tmp_path / "fused", data, [0.4])
    ablate(data, tmp_path / "study", seeds=1, overrides=settings)
    prepare(data, graphs, raw / "captions.json", overwrite=True)
    assert not refused and not hidden(tmp_path)


def test_a_store_in_use_stays_whole(refused, toy, tmp_path):
    prepare(data := tmp_path / "data", toy.graphs)
    before = (data / "store.json").read_text()
    with (data / "images.arrow").open(), pytest.raises(PermissionError):
        prepare(data, toy.instances, overwrite=True)
    assert (data / "store.json").read_text() == before and not hidden(tmp_path)


def test_a_refused_input_leaves_nothing(refused, toy, tmp_path):
    with pytest.raises(GraphcapError, match="no such file"):
        prepare(tmp_path / "data", [toy.graphs, tmp_path / "absent.json"])
    assert not refused and not hidden(tmp_path)

"""Each command follows the rule for outputs."""

import json
import shutil

import pytest
from snapshots import contents, hidden
from toy import PLUG_IN, TINY, flags

from graphcap import GraphcapError, Pipeline, evaluate, prepare, show
from graphcap.report.results import write_captions
from graphcap.runs.export import export


@pytest.fixture
def work(toy, store, beginner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(store, "data")
    shutil.copytree(beginner, "run")
    shutil.copytree(store, "run/data")
    for place in (".", "data"):
        shutil.copy(toy.graphs, place)
    (tmp_path / "photos").mkdir()
    shutil.copy(min(toy.photos.iterdir()), "photos/a.png")
    (tmp_path / "image_data.json").write_text("[]")
    (tmp_path / "mine.toml").write_text('extends = "run/config.toml"')
    (tmp_path / "run" / "mine.py").write_text(PLUG_IN)
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "prepare --graphs data/graphs.json --out data",
        "prepare --graphs data --out data",
        "train run/data --out run",
        "train data --init run --out photos/../run",
        "train data --preset mine.toml --out run",
        "train data --encoder run/mine.py:Mine --out run",
        "export run --out run",
        "fuse run run --data data --out run",
        "caption graphs.json --model run --output graphs.json",
        "caption graphs.json --model run --output image_data.json",
        "caption graphs.json --model run --report run/config.toml",
        "caption graphs.json --model run --output page --report page",
        "caption photos --output photos/a.png",
        "detect photos --output photos/a.png",
        "show photos/a.png --output photos/a.png",
        "show graphs.json --images photos --output photos/a.png",
        "evaluate run data --output data/store.json",
        "evaluate run data --output run/vocabulary.json",
    ],
)
def test_no_command_replaces_what_it_reads(command, work, cli):
    before = contents(work)
    status, _, err = cli(*command.split(), "--overwrite")
    assert status == 2 and ("input" in err or "a part of" in err or "both name" in err)
    assert contents(work) == before


def test_python_replaces_a_file_only_when_asked(work):
    results = Pipeline("run").caption("graphs.json")
    with pytest.raises(GraphcapError, match="the input"):
        write_captions("graphs.json", results, overwrite=True)
    for name, write in {
        "a.json": lambda **asked: evaluate("run", "data", metrics="bleu", output="a.json", **asked),
        "b.json": lambda **asked: write_captions("b.json", results, **asked),
        "c.svg": lambda **asked: show("data", "c.svg", **asked),
    }.items():
        (work / name).write_text("old")
        with pytest.raises(GraphcapError, match="overwrite"):
            write()
        assert (work / name).read_text() == "old"
        write(overwrite=True)
        assert len((work / name).read_text()) > 100


def test_a_users_files_survive_and_are_not_exported(toy, work, cli):
    prepare("data", toy.instances, toy.captions, overwrite=True)
    assert json.loads((work / "data/store.json").read_text())["predicates"] == []
    assert (work / "data/graphs.json").read_bytes() == toy.graphs.read_bytes()
    mine = contents(work / "run/data")
    assert cli("train", "data", "--out", "run", "--overwrite", *flags(TINY))[0] == 0
    assert contents(work / "run/data") == mine and (work / "run/mine.py").exists()

    (work / "run").chmod(0o555)
    export("run", "small")
    (work / "run").chmod(0o755)
    assert (work / "small").stat().st_mode & 0o200
    assert not {"mine.py", "data/store.json"} & contents(work / "small").keys()
    assert not hidden(work)

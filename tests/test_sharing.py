"""Runs by hub id, and exports that are ready for the hub. The hub is a folder here."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from uuid import uuid4

import huggingface_hub
import pytest
from toy import TINY

from graphcap import GraphcapError, Pipeline, SceneGraph, evaluate, export, train
from graphcap.runs.folder import BUNDLED, detector_model, relation_folder, run_folder

GRAPH = SceneGraph.from_names(["dog", "ball"], boxes=[[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]])
PLUG_IN = """
from pathlib import Path
from torch import nn
from {helper} import SCALE

Path("ran").touch()

class Net(nn.Module):
    def __init__(self, channels, num_edge_types):
        super().__init__()
        self.linear = nn.Linear(channels, channels)

    def forward(self, x, graph):
        return SCALE * self.linear(x)
"""


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """Serves the folders of `hub/` into a cache of its own, and lists what was asked for."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    asked = []

    def metadata(url, timeout):
        asked.append(name := "/".join(url.split("/")[3:5]))
        if not Path("hub", name, "run.json").exists():
            raise OSError("404 Client Error")

    def download(name, file=None, revision=None, ignore_patterns=()):
        home = tmp_path / "cache" / f"models--{name.replace('/', '--')}"

        def link(source, target):
            (blob := home / f"blob-{uuid4().hex}").write_bytes(Path(source).read_bytes())
            Path(target).unlink(missing_ok=True)
            Path(target).symlink_to(blob)

        snapshot = home / "snapshots/abc"
        shutil.copytree(Path("hub", name), snapshot, copy_function=link, dirs_exist_ok=True)
        for ignored in ignore_patterns:
            (snapshot / ignored).unlink()
        (home / "refs").mkdir(exist_ok=True)
        (home / "refs" / (revision or "main")).write_text("abc")
        return str(snapshot / (file or ""))

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", metadata)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


def test_a_hub_id_names_a_run_which_is_downloaded_once(requests, beginner, store, cli):
    export(beginner, "hub/me/toy", relations="bundled")
    assert Pipeline("me/toy")(GRAPH).caption == Pipeline("hub/me/toy")(GRAPH).caption
    status, out, _ = cli("evaluate", "me/toy", store, "--metrics", "cider", "--json")
    assert json.loads(out)["cider_d"] == evaluate("hub/me/toy", store, metrics="cider").cider_d
    assert relation_folder("me/toy") == run_folder("me/toy") / "relations"
    assert detector_model("me/toy") == str(run_folder("me/toy"))
    assert (status, requests) == (0, ["me/toy"])
    Path("me").mkdir()
    assert run_folder("me/toy") == Path("me/toy") != run_folder("hf:me/toy")


def test_a_download_that_was_cut_short_is_taken_up(requests, beginner, monkeypatch):
    export(beginner, "hub/me/toy")
    with monkeypatch.context() as patch, pytest.raises(GraphcapError):
        patch.setattr(huggingface_hub, "hf_hub_download", None)
        run_folder("me/toy")
    assert (run_folder("me/toy") / "run.json").exists() and len(requests) == 2


@pytest.mark.parametrize(
    "name", ["runs/mnie", "here/mnie", "mnie", "./a/b", "a/b/c", "/a/b", "a/b--c"]
)
def test_a_mistyped_path_never_reaches_the_hub(name, requests):
    Path("here").mkdir()
    with pytest.raises(GraphcapError, match="is not a run"):
        Pipeline(name)
    assert not requests


def test_names_that_are_no_runs(requests):
    with pytest.raises(GraphcapError, match="rnus/mine is not a run: there is no such folder"):
        Pipeline("rnus/mine")
    assert detector_model("them/detr") == "them/detr"
    Path("bundled").mkdir()
    assert run_folder("bundled") == BUNDLED and detector_model("bundled").startswith("facebook/")


@pytest.mark.parametrize("name", ["work/mine.py:Net", "shared_pack.mine:Net"])
def test_an_export_carries_its_plug_in_which_runs_only_if_named(name, requests, store, cli):
    folder = Path("work" if ".py" in name else "shared_pack")
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "shared_scale.py").write_text("SCALE = 2")
    (folder / "mine.py").write_text(
        PLUG_IN.format(helper="." * (".py" not in name) + "shared_scale")
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        train(store, "run", encoder=name, overrides=TINY)
    Path("ran").unlink()
    export("run", "first")
    shutil.rmtree(folder)
    for module in [module for module in sys.modules if module.startswith("shared_")]:
        del sys.modules[module]
    export("first", "hub/me/toy")

    card = Path("hub/me/toy/README.md").read_text()
    assert huggingface_hub.ModelCard(card).data.library_name == "graphcap" and "cider_d" in card
    assert "--encoder toy/code/Net/" in card
    status, _, error = cli("caption", "--graph", "(dog)", "--model", "me/toy")
    assert status == 2 and not Path("ran").exists()
    flags = shlex.split(error.partition("add: ")[2])
    assert cli("caption", "--graph", "(dog)", "--model", "me/toy", *flags)[0] == 0
    assert Path("ran").exists()
    for module in [module for module in sys.modules if module.startswith("shared_")]:
        del sys.modules[module]


def test_an_export_replaces_its_own_card_and_never_a_users_readme(beginner, tmp_path):
    for _ in range(2):
        export(beginner, tmp_path / "small", overwrite=True)
    (tmp_path / "small/README.md").write_text("My notes")
    with pytest.raises(GraphcapError, match=r"did not write .*README\.md"):
        export(beginner, tmp_path / "small", overwrite=True)

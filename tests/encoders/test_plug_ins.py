import sys

import pytest
import torch
from toy import PLUG_IN, TINY, flags

from graphcap import GraphcapError, SceneGraph, register_encoder
from graphcap.encoders.registry import ENCODERS, EncoderConfig
from graphcap.runs.sources import source_digest


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A package with an encoder, announced by an entry point."""
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "__init__.py").touch()
    (tmp_path / "lab" / "models.py").write_text(PLUG_IN)
    (tmp_path / "lab-1.dist-info").mkdir()
    (tmp_path / "lab-1.dist-info" / "METADATA").write_text("Name: lab\nVersion: 1\n")
    entry = "[graphcap.encoders]\nmine = lab.models:Mine\n"
    (tmp_path / "lab-1.dist-info" / "entry_points.txt").write_text(entry)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in ("lab", "lab.models"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "form", ["{}/lab/models.py:Mine", "lab.models:Mine", "mine", "pyg:GINEConv"]
)
def test_every_form_trains_evaluates_and_captions(form, installed, toy, store, cli):
    name, run = form.format(installed), installed / "run"
    option = "encoder.layers=1" if "pyg" in name else "encoder.scale=0.5"
    assert (
        cli("train", store, "--encoder", name, "--set", option, *flags(TINY), "--out", run)[0] == 0
    )
    for command in (
        ["evaluate", run, store, "--metrics", "bleu"],
        ["caption", toy.graphs, "--model", run],
    ):
        assert cli(*command, "--encoder", name)[0] == 0
        status, _, err = cli(*command)
        assert (status, f"--encoder {name}" in err) == ((2, True) if "Mine" in name else (0, False))


def test_loading_a_run_never_runs_the_code_that_it_names(store, cli, tmp_path):
    file, run = tmp_path / "mine.py", tmp_path / "run"
    file.write_text(PLUG_IN)
    cli("train", store, "--encoder", f"{file}:Mine", *flags(TINY), "--out", run)
    file.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for command in (
        ["evaluate", run, store],
        ["train", store, "--out", run, "--resume"],
        ["train", store, "--init", run, "--out", tmp_path / "next"],
        ["ablate", store, "--init", run, "--out", tmp_path / "study"],
        ["tune", run, store],
    ):
        assert cli(*command)[0] == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "name",
    ["pyg:GATv2Conv", "pyg:GINEConv", "pyg:TransformerConv", "pyg:RGCNConv", "graph-transformer"],
)
def test_layers_that_take_edge_labels_get_them(name):
    encoder, x = EncoderConfig.build(EncoderConfig(name=name), 8, 2).eval(), torch.randn(3, 8)
    graph = SceneGraph.collate([SceneGraph.from_names("abc", [(0, "on", 2), (1, "by", 2)])])
    assert not torch.allclose(
        encoder(x, graph), encoder(x, graph.replace(edge_type=1 - graph.edge_type))
    )


def test_a_misspelt_option_of_a_pyg_layer_is_not_swallowed():
    with pytest.raises(GraphcapError, match="Did you mean 'heads'"):
        EncoderConfig.build(EncoderConfig(name="pyg:GATv2Conv", head=2), 8, 2)


def test_registering(monkeypatch):
    monkeypatch.setattr(ENCODERS, "_registered", {})
    register_encoder("ours")(torch.nn.Identity)
    assert ENCODERS.find("ours") is torch.nn.Identity
    with pytest.raises(GraphcapError, match="already"):
        register_encoder("gat")(torch.nn.Identity)


def test_a_plug_ins_digest_follows_the_files_that_it_imports(tmp_path):
    (tmp_path / "mine.py").write_text(f"import my_layers\n{PLUG_IN}")
    digests = []
    for name, text in (("my_layers", "A = 1"), ("unrelated", "B = 1"), ("my_layers", "A = 2")):
        (tmp_path / f"{name}.py").write_text(text)
        digests.append(source_digest(ENCODERS, f"{tmp_path}/mine.py:Mine"))
    assert digests[0] == digests[1] != digests[2]

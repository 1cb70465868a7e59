"""Each command as a function, and what it returns."""

import copy
import inspect
import json
import pickle
import shutil

import pytest
from toy import TINY

import graphcap
from graphcap import GraphcapError
from graphcap.pipeline import PipelineOptions
from graphcap.runs.saved_config import read_whole_config
from graphcap_cli.app import app

PLUG_INS = """
from graphcap.graph.views import Scene, Spatial

class First(Scene): ...
class Second(Spatial): ...

def Brevity(captions, references):
    return [0.01 / (1 + len(caption)) for caption in captions]

def whole(captions, references):
    return 1.0
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "Mine.py").write_text(PLUG_INS)
    return tmp_path / "Mine.py"


@pytest.mark.parametrize("command", app.registered_commands, ids=lambda c: c.callback.__name__)
def test_a_command_is_a_function_with_its_flags(command):
    name = command.callback.__name__
    if name in ("encoders", "presets"):
        assert all(getattr(graphcap, f"list_{name}")().values())
        return
    flags = inspect.signature(command.callback).parameters.keys() - {"as_json"}
    arguments = {*inspect.signature(getattr(graphcap, name)).parameters}
    if "options" in arguments:  # A --graph is one of the `inputs`.
        arguments |= {*PipelineOptions.__annotations__, "graph"}
    if name == "parse":  # The function takes texts, and only the command has files.
        flags -= {"inputs", "output", "overwrite"}
    assert flags <= arguments


def test_all_that_is_exported_exists():
    assert all(callable(getattr(graphcap, name)) for name in graphcap.__all__)
    assert set(graphcap.__all__) <= set(dir(graphcap))


def test_a_result_has_attributes_and_is_still_a_dict(run, store, mine, cli):
    metrics = f"cider,{mine}:Brevity"
    result = graphcap.evaluate(run, store, metrics=metrics)
    plain = json.loads(cli("evaluate", run, store, "--metrics", metrics, "--json")[1])
    assert result.cider_d == plain["cider_d"] and result.Brevity == plain["Brevity"]
    assert result == plain == dict(result) == {**result} == result | {}
    assert json.loads(json.dumps(result)) == plain and result.get("spice") is None
    for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert twin == result and twin.images == 8
    with pytest.raises(AttributeError, match=r"no 'spice'.*cider_d"):
        result.spice  # noqa: B018

    table = cli("evaluate", run, store, "--metrics", metrics)[1]
    assert "Brevity" in table and f"{result.Brevity:.6f}" in table


def test_results_declare_all_that_they_hold(toy, tmp_path):
    store, run, output = tmp_path / "store", tmp_path / "run", tmp_path / "captions.json"
    for result in (
        graphcap.prepare(store, toy.graphs, toy.captions),
        graphcap.train(store, run, overrides=TINY),
        graphcap.evaluate(run, store, metrics="bleu,rouge,cider", output=output),
        graphcap.score(output, toy.captions, metrics="cider"),
        graphcap.fuse([run, run], store, tmp_path / "fused", values=[0.5]),
        graphcap.ablate(store, tmp_path / "study", seeds=1, overrides=TINY),
    ):
        declared = {key for kind in type(result).mro() for key in inspect.get_annotations(kind)}
        assert result.keys() <= declared


def test_runs_with_plug_in_views_are_fused_and_tuned(store, mine, tmp_path, cli):
    runs, fused = [tmp_path / "First", tmp_path / "Second"], tmp_path / "fused"
    for run in runs:
        graphcap.train(store, run, overrides=TINY | {"view": f"{mine}:{run.name}"})
    with pytest.raises(GraphcapError, match=r"--set view=.*Second"):
        graphcap.fuse(runs, store, fused, values=[0.5], overrides=f"view={mine}:First")

    flags = "--set", f"view={mine}:Second,{mine}:First", "--value", 0.5
    assert cli("fuse", *runs, "--data", store, "--out", fused, *flags)[0] == 0
    status, table, _ = cli("tune", fused, store, *flags, "--metric", f"{mine}:Brevity")
    assert status == 0 and "Brevity" in table
    assert read_whole_config(fused)["weights"] == [0.5, 0.5]
    assert "for each caption" in cli("tune", fused, store, *flags, "--metric", f"{mine}:whole")[2]


def test_tune_changes_neither_the_bundled_run_nor_a_setting_that_is_set(run, store, tmp_path):
    with pytest.raises(GraphcapError, match="export bundled"):
        graphcap.tune("bundled", store)
    with pytest.raises(GraphcapError, match="--value"):
        graphcap.tune(
            shutil.copytree(run, tmp_path / "run"), store, overrides={"pruning.min_score": 0.3}
        )


def test_the_bundled_runs_are_exported_by_name(tmp_path, cli):
    assert cli("export", "bundled", "--relations", "bundled", "--out", tmp_path)[0] == 0
    assert read_whole_config(tmp_path)["task"] == "captioning"
    assert read_whole_config(tmp_path / "relations")["task"] == "relations"

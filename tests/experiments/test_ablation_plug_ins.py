"""Any part and any metric in an ablation."""

import json

import pytest
import torch
from torch import nn
from toy import TINY

from graphcap import GraphcapError, ablate
from graphcap.experiments.ablation.study import Ablation
from graphcap.runs.loop import Trainer

QUICK = TINY | {"train.max_steps": 2, "train.val_images": 0}
METRIC = """
def score(captions, references):
    return {"share": [len(own[0]) / 1000 for own in references], "whole": 7}
"""
PARTS = "def part(graph):\n    return graph\n"


class Scale(nn.Module):
    def __init__(self, channels=0, num_edge_types=0, by=1.0):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(by))

    def forward(self, x, graph):
        return x * self.weight


def same(graph):
    return graph


@pytest.fixture
def steps(monkeypatch):
    step, taken = Trainer._step, []
    monkeypatch.setattr(Trainer, "_step", lambda *args: taken.append(step(*args)))
    return taken


def folders(store, out, **plan):
    return [cell.folder for cell in Ablation(store, out, seeds=1, **plan).cells]


def test_a_changed_metric_scores_again_and_trains_nothing(store, tmp_path, steps):
    file, out = tmp_path / "mine.py", tmp_path / "study"
    file.write_text(METRIC)
    plan = {"encoders": "none,gat", "seeds": 2, "overrides": QUICK, "metric": f"{file}:score"}
    first = ablate(store, out, **plan)
    share = first["systems"][0]["scores"]["share"]["mean"]
    assert first["metric"] == "share" and first["systems"][1]["versus_baseline"]["p_value"] == 1
    for suffix in ("md", "tex", "csv"):
        assert "whole" in (out / f"results.{suffix}").read_text(encoding="utf-8")
    assert f"{share:.4f} ± " in (out / "results.md").read_text(encoding="utf-8")

    file.write_text(METRIC.replace("7", "8"))
    assert (
        "whole"
        not in Ablation(store, out, overrides=QUICK, encoders="none").cells[0].result()["scores"]
    )
    second = ablate(store, out, **plan | {"metric": "whole", "metrics": f"{file}:score"})
    assert second["systems"][1]["scores"]["whole"]["mean"] == 8 and len(steps) == 8
    assert second["systems"][1]["versus_baseline"] == {"difference": 0}
    assert "no test" in second["notes"][-1]


def test_each_cell_trains_its_own_copy_of_an_object(store, tmp_path, steps):
    encoder = Scale()
    plan = {"encoders": [encoder, Scale(), Scale], "vary": {"view": [same]}, "overrides": QUICK}
    result = ablate(store, tmp_path, seeds=1, **plan)
    names = [system["name"] for system in result["systems"]]
    assert names == ["Scale view=same", "Scale#2 view=same", "Scale#3 view=same"]
    assert encoder.weight.item() == 1 and len(steps) == 6 and not result["failed"]
    assert ablate(store, tmp_path, seeds=1, **plan) == result and len(steps) == 6


def test_rewards_and_transforms_vary(store, beginner, tmp_path):
    calls = []

    def counted(captions, references, graphs):
        calls.append(len(graphs) == len(captions))
        return list(map(len, captions))

    plan = {"preset": "self-critical", "init": beginner, "overrides": {"train.max_steps": 1}}
    result = ablate(store, tmp_path, seeds=1, vary={"loss.reward": ["ROUGE", counted]}, **plan)
    assert [system["seeds"] for system in result["systems"]] == [1, 1] and all(calls) and calls
    vary = ["transforms=[],[pyg:AddRandomWalkPE[walk_length=8]]"]
    result = ablate(store, tmp_path, seeds=1, vary=vary, overrides=QUICK)
    assert [system["seeds"] for system in result["systems"]] == [1, 1]


@pytest.mark.parametrize(
    "key", ["view", "second_view", "transforms", "decoder.name", "loss.reward"]
)
def test_the_source_of_every_part_counts(key, store, tmp_path):
    file = tmp_path / "mine.py"
    plan = {"vary": [f"{key}={file}:part"]}
    with pytest.raises(GraphcapError, match="no such file"):
        folders(store, tmp_path, **plan)
    file.write_text(PARTS)
    before = folders(store, tmp_path, **plan)
    assert folders(store, tmp_path, **plan) == before
    file.write_text(PARTS + "X = 1")
    assert folders(store, tmp_path, **plan) != before


def test_an_objects_weights_and_a_notebooks_code_count(store, tmp_path):
    def of(**plan):
        return folders(store, tmp_path, **plan)

    def notebook(limit):
        cell = {"__name__": "notebook"}
        exec(f"N = {limit}\ndef view(graph): return helper(graph)\ndef helper(g): return N", cell)
        return {"view": [cell["view"]]}

    assert of(encoders=Scale()) == of(encoders=Scale()) != of(encoders=Scale(by=2.0))
    assert of(vary=notebook(1)) == of(vary=notebook(1)) != of(vary=notebook(2))


def test_workers_take_objects_and_leave_what_cannot_travel(store, tmp_path, steps):
    plan = {"encoders": [Scale()], "vary": {"view": [same, lambda graph: graph]}}
    result = ablate(store, tmp_path, devices="cpu,cpu", seeds=1, overrides=QUICK, **plan)
    assert [system["seeds"] for system in result["systems"]] == [1, 1] and len(steps) == 2


def test_without_the_tested_metric_a_cell_waits_to_be_scored(store, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = ablate(store, tmp_path, seeds=1, overrides=QUICK, metric="meteor")
    assert "needs Java" in result["failed"][0]["error"]
    assert json.loads((tmp_path / "results.json").read_text())["metric"] == "meteor"

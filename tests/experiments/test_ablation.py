import csv
import json
import shutil

import pytest
from toy import PLUG_IN, TINY, flags

from graphcap import GraphcapError, ablate, prepare
from graphcap.captioning.objective import CaptionObjective
from graphcap.experiments.ablation.study import Ablation
from graphcap.report import tables
from graphcap.report.latex import as_latex
from graphcap.runs.loop import Trainer


def stamps(out):
    return {path.parts[-4:-2]: path.stat().st_mtime_ns for path in out.rglob("last.safetensors")}


def test_the_grid(store, tmp_path):
    study = Ablation(
        store,
        tmp_path,
        "none,gat[heads=2,dropout=0],pyg:GCNConv",
        vary=["encoder.layers=1,2", 'nodes.inputs=["labels"]'],
        controls="no-edges",
        overrides={"encoder.residual": False},
    )
    encoders = {
        system.name.replace(" nodes.inputs=['labels']", ""): system.values["encoder"]
        for system in study.systems
    }
    assert len(encoders) == 9 and len(study.cells) == 27
    assert encoders["none"] == {"name": "none"}
    assert encoders["gat[heads=2,dropout=0] encoder.layers=2 (no-edges)"] == {
        "name": "gat",
        "heads": 2,
        "dropout": 0,
        "layers": 2,
        "residual": False,
    }


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"encoders": "none,gta"}, "Did you mean 'gat'"),
        ({"encoders": "none,gat", "overrides": ["encoder.head=2"]}, "None of these"),
        ({"vary": ["decoder.nam=lstm"]}, "Did you mean 'decoder.name'"),
        ({"controls": "no-edge"}, "Did you mean 'no-edges'"),
        ({"preset": "motifnet"}, "single captioners"),
    ],
)
def test_a_mistake_is_found_before_any_training(plan, message, store, tmp_path):
    with pytest.raises(GraphcapError, match=message):
        ablate(store, tmp_path / "study", **plan)
    assert not any(tmp_path.iterdir())


def test_the_graph_matters_where_only_the_edges_tell(store, tmp_path, cli):
    settings = TINY | {"train.epochs": 30, "train.max_steps": 180, "train.val_images": 0}
    plan = (
        "--encoders",
        "none,gated-gcn",
        "--controls",
        "no-edges",
        "--set",
        'nodes.inputs=["labels"]',
    )
    arguments = "ablate", store, *plan, *flags(settings), "--split", "train", "--out", tmp_path
    status, out, _ = cli(*arguments, "--json")
    result = json.loads(out)
    _, intact, control = result["systems"]
    assert status == 0 and result == json.loads((tmp_path / "results-train.json").read_text())
    assert intact["versus_baseline"]["significant"] and intact["versus_baseline"]["low"] > 0
    assert control["versus_intact"]["high"] < 0 and not control["versus_baseline"]["significant"]
    rows = list(csv.DictReader((tmp_path / "results-train.csv").read_text().splitlines()))
    assert float(rows[1]["cider_d_mean"]) == intact["scores"]["cider_d"]["mean"]
    assert "Δ intact" in cli(*arguments)[1]


def test_cells_of_one_seed_see_the_same_batches(store, tmp_path, monkeypatch):
    load, seen = CaptionObjective.load, {}

    def noted(self, indices):
        config = self.run.config
        seen.setdefault((config.encoder.name, config.train.seed), []).append(indices.tolist())
        return load(self, indices)

    monkeypatch.setattr(CaptionObjective, "load", noted)
    assert ablate(store, tmp_path, encoders="none,gat", seeds=2, overrides=TINY)["split"] == "val"
    assert seen["none", 0] == seen["gat", 0] != seen["gat", 1] == seen["none", 1]


def test_only_cells_whose_config_data_or_code_changed_run_again(toy, store, tmp_path):
    file, data, out = (
        tmp_path / "mine.py",
        shutil.copytree(store, tmp_path / "data"),
        tmp_path / "study",
    )
    file.write_text(PLUG_IN)

    def rerun(seeds=1, split="val", **changes):
        before = stamps(out)
        plan = {"encoders": ["none", f"{file}:Mine"], "seeds": seeds, "split": split}
        ablate(data, out, overrides=TINY | changes, **plan)
        return sum(before.get(cell) != stamp for cell, stamp in stamps(out).items())

    assert [rerun(), rerun(), rerun(split="test"), rerun(seeds=2)] == [2, 0, 0, 2]
    assert rerun(**{"encoder.scale": 2}) == 1
    file.write_text(PLUG_IN.replace("* x[subject]", "+ x[subject]"))
    assert rerun(**{"encoder.scale": 2}) == 1
    prepare(data, toy.graphs, toy.captions, overrides=["splits.seeded=true"], overwrite=True)
    assert rerun(**{"encoder.scale": 2}) == 2


def test_an_interrupted_cell_continues(store, tmp_path, monkeypatch):
    step, steps = Trainer._step, []

    def counted(self, *batch):
        steps.append(self.progress.step)
        if len(steps) == 4:
            raise KeyboardInterrupt
        step(self, *batch)

    monkeypatch.setattr(Trainer, "_step", counted)
    plan = {"seeds": 1, "overrides": TINY | {"train.checkpoint_every": 2}}
    with pytest.raises(KeyboardInterrupt):
        ablate(store, tmp_path, **plan)
    ablate(store, tmp_path, **plan)
    assert steps == [0, 1, 2, 3, 2, 3]


@pytest.mark.parametrize(
    ("devices", "fault"), [("cpu", "1 / 0"), ("cpu,cpu", "__import__('os')._exit(3)")]
)
def test_a_failing_cell_does_not_stop_the_others(devices, fault, store, tmp_path, cli):
    (tmp_path / "bad.py").write_text(PLUG_IN.replace("graph.edge_index", fault))
    plan = "--encoders", f"{tmp_path}/bad.py:Mine,none", "--seeds", 1, "--devices", devices
    status, out, _ = cli(
        "ablate", store, *plan, *flags(TINY), "--out", tmp_path / "study", "--json"
    )
    result = json.loads(out)
    assert status == 1 and [system["seeds"] for system in result["systems"]] == [0, 1]
    assert ("ZeroDivisionError" if devices == "cpu" else "died") in result["failed"][0]["error"]


def test_the_jobs_of_an_array_share_the_cells(store, tmp_path):
    plan = {"encoders": "none,gat", "seeds": 2, "overrides": TINY}
    assert [len(ablate(store, tmp_path, shard=f"{n}/3", **plan)["pending"]) for n in range(3)] == [
        2,
        1,
        0,
    ]


def test_other_work_is_left_alone(store, run):
    with pytest.raises(GraphcapError, match="other work"):
        ablate(store, run)


def test_a_systems_name_stays_text_in_every_format():
    row = {"name": r"=1+1 a_b|\input{x} <i> 5%", "seeds": 0, "scores": {}}
    result = {"systems": [row], "metric": "cider_d", "images": 1, "split": "val", "comparisons": 0}
    result["baseline"] = row["name"]
    assert tables.as_csv(result).splitlines()[1].startswith("'=1+1")
    assert r"a\_b\|\\input{x} \<i\>" in tables.as_markdown(result)
    latex = as_latex(result)
    assert r"a\_b\textbar{}\textbackslash{}input\{x\}" in latex and r"\input" not in latex

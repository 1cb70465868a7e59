"""A study keeps every finished cell, and reports only those that still hold."""

import shutil
from base64 import b64decode, b64encode
from pathlib import Path

import pytest
import torch_geometric
from snapshots import contents
from test_released_formats import EXPECTED, RELEASED
from toy import TINY
from trained import assert_same_weights

from graphcap import Captioner, GraphcapError, ablate, prepare, train
from graphcap.experiments.ablation import fingerprints
from graphcap.experiments.ablation.study import Ablation
from graphcap.samples import generate_dataset


@pytest.fixture
def edit(monkeypatch):
    """Makes one of graphcap's own files read as if it had been edited."""
    read = Path.read_bytes

    def change(name):
        monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + b"\n" * p.match(name))
        fingerprints._shared_code_digest.cache_clear()

    yield change
    fingerprints._shared_code_digest.cache_clear()


def test_going_back_to_a_config_reuses_its_cell(store, tmp_path):
    def study(steps):
        return ablate(store, tmp_path, seeds=1, overrides=TINY | {"train.max_steps": steps})

    first, cells = study(2), contents(tmp_path / "cells")
    assert study(1)["systems"] != first["systems"]
    assert study(2) == first and cells.items() < contents(tmp_path / "cells").items()

    for file in tmp_path.rglob("val.json"):
        file.write_text('{"metrics": []}')
    with pytest.raises(GraphcapError, match=r"val\.json is missing or damaged"):
        study(2)


def test_code_concerns_the_cells_that_run_it(store, tmp_path, edit, monkeypatch):
    def folders():
        return [cell.folder for cell in Ablation(store, tmp_path, "none,gat,pyg:GCNConv", 1).cells]

    def changed():
        return [ours != theirs for ours, theirs in zip(before, folders(), strict=True)]

    before = folders()
    for name, expected in {
        "encoders/gat.py": [False, True, False],
        "conv/gcn_conv.py": [False, False, True],
        "decoders/search.py": [True] * 3,
        "report/tables.py": [False] * 3,
    }.items():
        edit(name)
        assert changed() == expected
    monkeypatch.setattr(torch_geometric, "__version__", "99")
    assert changed()[2]


def test_a_format_1_cell_counts_until_something_changes(tmp_path, edit):
    study = shutil.copytree(RELEASED / "ablation", tmp_path / "study")

    def finished(**changes):
        settings = EXPECTED["settings"] | changes
        cells = Ablation(RELEASED / "store", study, "none,gat", 1, overrides=settings).cells
        return [cell.result() is not None for cell in cells]

    assert finished(**{"search.beam_size": 7}) == [False, False]
    assert finished(**{"encoder.layers": 3}) == [True, False]
    assert finished() == [True, True]
    edit("encoders/gat.py")
    assert finished() == [True, False]


def test_other_features_are_other_data(tmp_path):
    raw = generate_dataset(tmp_path / "raw", 20)
    rows = [line.split("\t") for line in (raw / "regions.tsv").read_text().splitlines()]
    rows[-1][5] = b64encode(bytes(len(b64decode(rows[-1][5])))).decode()
    (raw / "other.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    for name, features in {"a": "regions", "same": "regions", "other": "other"}.items():
        graphs = [raw / "scene_graphs.json", raw / f"{features}.tsv"]
        prepare(tmp_path / name, graphs, raw / "captions.json")
    a, same, other = (
        Ablation(tmp_path / name, tmp_path / "study").cells[0].folder
        for name in ("a", "same", "other")
    )
    assert a == same != other
    train(tmp_path / "a", tmp_path / "run", overrides=TINY | {"train.max_steps": 0})
    with pytest.raises(GraphcapError, match="other data"):
        train(tmp_path / "other", tmp_path / "run", resume=True)


def test_reversed_edges_are_scored_on_the_intact_weights(store, tmp_path):
    plan = {"seeds": 1, "controls": "reversed", "overrides": TINY}
    result = ablate(store, tmp_path / "whole", **plan)
    intact, control = (tmp_path / "whole" / s["cells"][0] / "run" for s in result["systems"])
    assert Captioner.load(control).config.control == "reversed"
    assert (control / "log.jsonl").read_bytes() == (intact / "log.jsonl").read_bytes()

    alone = ablate(store, tmp_path / "alone", shard="1/2", **plan)["systems"][1]
    assert_same_weights(intact, tmp_path / "alone" / alone["cells"][0] / "run")
    assert alone["scores"] == result["systems"][1]["scores"]

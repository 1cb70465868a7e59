"""A run that lost a file, or a part of one, gets one message that names the file."""

import shutil

import pytest
from toy import TINY

from graphcap import GraphcapError, Pipeline, train
from graphcap.report.page import charts
from graphcap.runs.export import export
from graphcap.runs.saved_config import read_whole_config

HARM = {
    "missing": lambda file: file.unlink(),
    "empty": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "list": lambda file: file.write_text("[1]\n"),
    "object": lambda file: file.write_text("{}\n"),
    "binary": lambda file: file.write_bytes(b"\xff\x00" * 9),
}
NEEDED = ["run.json", "config.toml", "vocabulary.json", "model.safetensors"]


@pytest.fixture
def copy(beginner, tmp_path):
    return shutil.copytree(beginner, tmp_path / "run")


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize("name", [*NEEDED, "last.safetensors"])
def test_every_use_names_the_damaged_file(name, harm, store, copy):
    HARM[harm](copy / name)
    uses = [lambda: train(store, copy, resume=True)]
    if name in NEEDED:
        uses += [lambda: Pipeline(copy), lambda: export(copy, copy.parent / "small")]
    for use in uses:
        with pytest.raises(GraphcapError, match=name):
            use()
    assert list(copy.parent.iterdir()) == [copy]


@pytest.mark.parametrize("names", [("model", "last"), ("last", "model")])
def test_one_file_of_tensors_does_not_pass_for_the_other(names, store, copy):
    shutil.copy(*(copy / f"{name}.safetensors" for name in names))
    with pytest.raises(GraphcapError, match=f"{names[1]}.safetensors is damaged"):
        train(store, copy, resume=True)


def test_a_config_cut_after_any_line_never_gets_defaults(copy):
    lines = (copy / "config.toml").read_text().splitlines(keepends=True)
    for kept in range(len(lines)):
        (copy / "config.toml").write_text("".join(lines[:kept]))
        with pytest.raises(GraphcapError, match=r"config\.toml"):
            read_whole_config(copy)


def test_a_cut_log_costs_only_its_curves(store, copy, caplog):
    HARM["cut"](log := copy / "log.jsonl")
    log.write_bytes(log.read_bytes()[:-3])
    assert charts({"run": [copy]}) == [] and "lacks its curves" in caplog.text
    train(store, copy, overrides=TINY, resume=True)
    assert "lack some earlier steps" in caplog.text
    assert charts({"run": [copy]})[0]["steps"] == 4

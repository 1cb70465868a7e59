import json
import subprocess
import sys

import pytest
from toy import TINY, flags

from graphcap.presets import preset_files
from graphcap_cli.printing import print_table


def test_from_files_to_scores(toy, cli, tmp_path):
    data, run, results = tmp_path / "data", tmp_path / "run", tmp_path / "results.json"
    status, out, _ = cli(
        "prepare", "--graphs", toy.graphs, "--captions", toy.captions, "--out", data
    )
    assert status == 0 and "beside the input" in out
    assert ["all", "64", "128", "64", "192"] in [line.split() for line in out.splitlines()]

    status, out, err = cli("train", data, "--out", run, *flags(TINY), "--encoder", "gat", "--json")
    assert (status, json.loads(out)["steps"]) == (0, 4) and "val cider_d" in err
    status, out, _ = cli("evaluate", run, data, "--metrics", "bleu,cider", "--json")
    assert {"bleu_1", "bleu_4", "cider_d"} <= json.loads(out).keys()

    assert cli("caption", toy.graphs, "--model", run, "--output", results)[0] == 0
    status, out, _ = cli("score", results, toy.captions, "--metrics", "rouge")
    assert status == 0 and "ROUGE-L" in out
    status, _, err = cli("caption", toy.graphs, "--model", run, "--output", results)
    assert status == 2 and "--overwrite" in err


def test_relation_commands(store, cli, tmp_path):
    assert cli("train", store, "--preset", "frequency", "--out", tmp_path / "run")[0] == 0
    status, out, _ = cli("evaluate", tmp_path / "run", store)
    assert status == 0 and "PredCls" in out and "SGCls and SGDet need photos" in out
    assert "best" in cli("tune", tmp_path / "run", store)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "train.max_step=1"], "Did you mean 'train.max_steps'?"),
        (["--set", "trian.seed=1"], "Did you mean 'train.seed'?"),
        (["--set", "train.epochs=many"], "'train.epochs' = 'many'"),
        (["--set", "train.epochs"], "KEY=VALUE"),
        (["--set", "encoder.layer=2"], "Did you mean 'encoder.layers'?"),
        (["--preset", "g-lstm-at"], "Did you mean 'g-lstm-att'?"),
        (["--preset", "absent.toml"], "absent.toml: no such file"),
        (["--encoder", "gta"], "Did you mean 'gat'?"),
        (["--device", "cuda:99"], "not available"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(arguments, message, store, cli, tmp_path):
    status, out, err = cli("train", store, "--out", tmp_path / "run", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not any(tmp_path.iterdir())


def test_a_table_too_wide_for_the_terminal_continues_below(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    cells = [f"+{n}0.0 [-35.0, +209.4]" for n in range(3)]
    print_table(["System", *"abc"], [["gated-gcn (no-edges)", *cells]], numeric=True)
    out = capsys.readouterr().out
    assert all(cell in out for cell in cells) and out.count("gated-gcn (no-edges)") == 3


def test_listings(cli):
    out = cli("presets")[1]
    assert all(name in out for name in [*preset_files("train"), *preset_files("prepare")])
    assert "extends" in cli("presets", "g-lstm-att")[1]
    assert "gated-gcn" in cli("encoders")[1]


def test_help_score_and_prepare_do_not_import_torch(toy, tmp_path):
    results = tmp_path / "results.json"
    results.write_text('[{"image_id": 1, "caption": "a dog"}]')
    commands = [
        ["--help"],
        ["score", str(results), str(toy.captions), "--metrics", "bleu,rouge,cider"],
        ["prepare", "--graphs", str(toy.graphs), "--out", str(tmp_path / "data")],
    ]
    program = f"""
import sys
from graphcap_cli.app import main
for arguments in {commands}:
    try:
        main(arguments)
    except SystemExit as stop:
        assert not stop.code
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0

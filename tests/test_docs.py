"""The manual's code runs, and its references are complete."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import scene
from PIL import Image

from graphcap import check_encoder
from graphcap.presets import preset_files
from graphcap.samples import generate_factual, sample_photo
from graphcap_cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("tutorials/*.ipynb"),
    *(p for d in ("docs", "datasets", "tutorials", "graphcap") for p in (ROOT / d).rglob("*.md")),
]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def python_blocks(name):
    return re.findall(r"```python\n(.*?)```", read(name), re.DOTALL)


def test_the_config_page_is_as_the_fields_describe_it():
    page = runpy.run_path(ROOT / "docs" / "config_page.py")["page"]()
    assert "|  |\n" not in page, "A field has no docstring."
    assert read("docs/config.md") == page, "Run `make docs`."


def test_every_command_and_preset_is_described():
    page = read("docs/commands.md")
    assert all(
        f"graphcap {command.callback.__name__}" in page for command in app.registered_commands
    )
    presets = [*preset_files("train"), *preset_files("prepare")]
    assert [name for name in presets if f"`{name}`" not in read("docs/presets.md")] == []


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_example_encoder_is_sound(tmp_path):
    (tmp_path / "mine.py").write_text(python_blocks("docs/encoders.md")[0])
    assert check_encoder(f"{tmp_path}/mine.py:LabelledMean") == []


def test_the_example_parts_train(store, cli, tmp_path):
    mine, run = tmp_path / "mine.py", tmp_path / "run"
    mine.write_text("\n".join(python_blocks("docs/extending.md")))
    parts = [f"view={mine}:nearest[k=1]", f"transforms=[{mine}:degrees]"]
    parts += [f"decoder.name={mine}:GRUDecoder", "train.max_steps=2", "nodes.channels=8"]
    flags = [word for part in parts for word in ("--set", part)]
    assert cli("train", store, "--out", run, *flags)[0] == 0
    assert "CIDEr-D" in cli("evaluate", run, store, "--metrics", "cider", *flags)[1]


def test_the_own_loop_and_the_parts_alone_run(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(store, "data/coco")
    exec("\n".join(["import graphcap", *python_blocks("docs/python.md")[1:]]), names := {})
    assert names["tokens"].shape == (2, 1, 20) and Path("runs/mine/model.safetensors").exists()


def test_the_readmes_commands_and_code_run(toy, detr, cli, tmp_path, monkeypatch):
    """In order, in a folder with the files that it names."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name, path in (("coffee", "photo.jpg"), ("chelsea", "photos/cat.jpg")):
        Image.open(sample_photo(name)).save(path)
    for file in (toy.instances, toy.captions):
        shutil.copy(file, tmp_path)
    scene.scene_graphs(tmp_path)
    generate_factual("factual", regions=40)
    printed = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", read("README.md"), re.DOTALL):
        if named := re.match(r"# (\w+\.py)\n", block):
            Path(named[1]).write_text(block)
        elif language == "python":
            exec(block, {})
        elif not block.startswith("make"):
            for line in block.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program == "sed":
                    subprocess.run([program, *arguments], check=True)
                    continue
                in_process = [word.replace("cpu,cpu", "cpu") for word in arguments]
                status, out, err = cli(*in_process)
                assert (program, status) == ("graphcap", 0), err
                printed += out
    assert "cocoa" in printed and "mauve wombat" in printed
    assert "( woman , feed , giraffe )" in printed and Path("runs/study/report.html").exists()
    assert "cat" in Path("results.json").read_text() and Path("page.html").exists()


def test_the_demo_runs(detr):
    command = ["make", "--assume-old=install", "demo", f"BIN={Path(sys.executable).parent}"]
    assert "cup of coffee" in subprocess.check_output(command, cwd=ROOT, text=True)

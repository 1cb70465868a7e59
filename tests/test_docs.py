"""The manual's code runs, and its references are complete."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from graphcap import check_encoder
from graphcap.captioning.config import CaptioningConfig, FusionConfig
from graphcap.detection.config import DetectionConfig
from graphcap.preparation.config import PrepareConfig
from graphcap.presets import preset_files
from graphcap.relations.config import RelationConfig
from graphcap.runtime.settings import flatten
from graphcap.samples import sample_photo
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


@pytest.mark.parametrize(
    "kind", [CaptioningConfig, DetectionConfig, FusionConfig, RelationConfig, PrepareConfig]
)
def test_every_config_key_is_described(kind):
    page = read("docs/config.md")
    assert [key for key, _ in flatten(kind().model_dump()) if f"`{key}`" not in page] == []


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


def test_the_readmes_commands_and_code_run(toy, detr, cli, tmp_path, monkeypatch):
    """In order, in a folder with the files that it names."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name, path in (("coffee", "photo.jpg"), ("chelsea", "photos/cat.jpg")):
        Image.open(sample_photo(name)).save(path)
    for file in (toy.instances, toy.captions):
        shutil.copy(file, tmp_path)
    for language, block in re.findall(r"```(\w+)\n(.*?)```", read("README.md"), re.DOTALL):
        if named := re.match(r"# (\w+\.py)\n", block):
            Path(named[1]).write_text(block)
        elif language == "python":
            exec(block, {})
        elif not block.startswith("make"):
            for line in block.replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                status, out, err = cli(*arguments)
                assert (program, status) == ("graphcap", 0), err
    assert out.startswith("cat.jpg  ") and Path("runs/study/report.html").exists()
    assert "cat" in Path("results.json").read_text() and Path("page.html").exists()


def test_the_demo_runs(detr):
    command = ["make", "--assume-old=install", "demo", f"BIN={Path(sys.executable).parent}"]
    assert "cup on dining table" in subprocess.check_output(command, cwd=ROOT, text=True)

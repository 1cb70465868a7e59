"""The manual's code runs, and its references are complete."""

import re
from pathlib import Path

import pytest

from graphcap import check_encoder
from graphcap.preparation.config import PrepareConfig
from graphcap.presets import preset_files
from graphcap.runs.config import CaptioningConfig, DetectionConfig, FusionConfig, RelationConfig
from graphcap.settings import flatten
from graphcap_cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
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
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_example_encoder_is_sound(tmp_path):
    (tmp_path / "mine.py").write_text(python_blocks("docs/encoders.md")[0])
    assert check_encoder(f"{tmp_path}/mine.py:LabelledMean") == []


def test_the_graph_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(python_blocks("tutorials/scene-graphs.md")), names)
    assert "horse" in names["riding"].caption and "motorcycle" in names["edited"].caption
    assert (tmp_path / "graph.png").exists()

"""Each notebook runs. `make tutorials` also saves the outputs in them."""

import os
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "tutorials"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def pictures(notebook):
    kinds = [kind for output in outputs(notebook) for kind in output.get("data", ())]
    return sum(kind.startswith("image/") for kind in kinds)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_tutorial_runs_and_shows_its_pictures(path, request, tmp_path, monkeypatch):
    saved = nbformat.read(path, as_version=4)
    if "sample_photo" in path.read_text(encoding="utf-8"):
        request.getfixturevalue("detr")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    options = {"timeout": 300, "record_timing": False, "coalesce_streams": True}
    fresh = NotebookClient(nbformat.read(path, as_version=4), **options).execute(cwd=tmp_path)
    if os.environ.get("SAVE_TUTORIALS"):
        nbformat.write(saved := fresh, path)
    assert pictures(saved) == pictures(fresh) > 0
    texts = [output.get("text", "") for output in outputs(fresh) + outputs(saved)]
    assert [text for text in texts if "Warning" in text] == []

"""The rule for outputs, on folders that only look like runs."""

import json
import shutil
from pathlib import Path

import pytest
from snapshots import contents, hidden

from graphcap import GraphcapError
from graphcap.runtime.outputs import RUN, STORE, output_file, output_folder, own_files, recover


def fill(folder, text, carried=False):
    folder.mkdir(exist_ok=True)
    recipe = {"relations": {"model": "relations"}, "detector": {}} if carried else None
    (folder / "run.json").write_text(json.dumps({"format_version": 1, "recipe": recipe, "x": text}))
    (folder / "model.safetensors").write_text(text)
    if carried:
        fill(folder / "relations", text)
    return folder


def replace(folder, **options):
    with output_folder(folder, RUN, **{"overwrite": True} | options) as draft:
        (fill(draft, "new") / "log.jsonl").write_text("new")


@pytest.fixture
def old(tmp_path):
    folder = fill(tmp_path / "run", "old", carried=True)
    (folder / "notes.md").write_text("mine")
    fill(folder / "another", "mine")
    return folder


def test_only_graphcaps_own_files_are_replaced(old, tmp_path):
    replace(old)
    after = contents(old)
    assert after["model.safetensors"] == b"new" and not (old / "relations").exists()
    assert after["notes.md"] == after["another/model.safetensors"] == b"mine"
    assert not hidden(tmp_path)


@pytest.mark.parametrize("place", ["relations/notes.md", "members/0/run.json", "detector/.x"])
def test_a_users_file_in_a_place_that_graphcap_needs_is_refused_before_any_work(place, old):
    (old / place).parent.mkdir(parents=True, exist_ok=True)
    (old / place).write_text("mine")
    with (
        pytest.raises(GraphcapError, match="did not write"),
        output_folder(old, RUN, overwrite=True),
    ):
        pytest.fail("The work began.")


def test_another_programs_run_json_marks_nothing(tmp_path):
    (fill(tmp_path / "theirs", "old") / "run.json").write_text('{"status": "COMPLETED"}')
    with pytest.raises(GraphcapError, match="will not replace"):
        replace(tmp_path / "theirs")


def test_an_input_is_known_under_any_name(old, tmp_path):
    (tmp_path / "link").symlink_to(old)
    (tmp_path / "hard").hardlink_to(old / "model.safetensors")
    before = contents(old)
    for name in ("run", "link", "hard", "run/another/..", "link/another", "run/notes.md"):
        with pytest.raises(GraphcapError, match="holds the input"):
            replace(old, inputs=[tmp_path / name])
    with pytest.raises(GraphcapError, match="a part of"):
        replace(tmp_path / "link" / "relations")
    assert contents(old) == before


def test_a_file_is_replaced_only_when_asked_and_never_an_input_or_a_part(old, tmp_path):
    def write(path, **options):
        with output_file(path, **{"overwrite": True} | options) as draft:
            draft.write_text("new")

    notes, before = old / "notes.md", contents(old)
    (tmp_path / "soft").symlink_to(notes)
    (tmp_path / "hard").hardlink_to(notes)
    with pytest.raises(GraphcapError, match="--overwrite"):
        write(notes, overwrite=False)
    for name in ("soft", "hard", "run/another/../notes.md"):
        with pytest.raises(GraphcapError, match="the input"):
            write(tmp_path / name, inputs=[notes])
    for name in ("run.json", "config.toml", "relations/model.safetensors"):
        with pytest.raises(GraphcapError, match="a part of"):
            write(old / name)
    assert contents(old) == before
    write(notes, inputs=[old, None, "no/such/file"])
    assert notes.read_text() == "new" and not hidden(tmp_path)


def test_work_that_appears_meanwhile_is_not_replaced(tmp_path):
    refused = pytest.raises(GraphcapError, match="--overwrite")
    with refused, output_folder(tmp_path / "run", RUN, overwrite=False) as draft:
        fill(draft, "new"), fill(tmp_path / "run", "theirs")
    with refused, output_file(tmp_path / "file", overwrite=False) as draft:
        draft.write_text("new"), (tmp_path / "file").write_text("theirs")
    after = contents(tmp_path)
    assert after["file"] == after["run/model.safetensors"] == b"theirs" and not hidden(tmp_path)


@pytest.mark.parametrize("keeps_draft", [True, False])
@pytest.mark.parametrize("moves", range(6))
def test_a_failure_or_a_kill_between_two_renames_loses_nothing(
    moves, keeps_draft, old, tmp_path_factory, monkeypatch
):
    """A copy taken at each rename, those of the way back too, is what a kill there would leave."""
    before, rename, kills = contents(old), Path.rename, []

    def failing(source, target):
        kills.append(shutil.copytree(old.parent, tmp_path_factory.mktemp("killed") / "all"))
        if len(kills) == moves + 1:
            raise OSError("in use")
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="in use"):
        patch.setattr(Path, "rename", failing)
        replace(old)
    assert contents(old) == before and not hidden(old.parent)
    for killed in kills:
        if not keeps_draft:
            shutil.rmtree(killed / ".run.partial")
        recover(killed / "run")
        assert contents(killed / "run") == before


def test_the_layouts_name_every_file_that_is_written(photo_store, beginner):
    for folder, layout in ((photo_store, STORE), (beginner, RUN)):
        assert set(own_files(folder, layout)) == set(folder.iterdir())

"""The one rule for outputs, which `output_file` and `output_folder` apply.

Earlier work is replaced only when asked, and only once the new work is whole. An input is never
replaced, and of a folder only the files that graphcap wrote.
"""

import json
import os
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from graphcap.runtime.errors import GraphcapError, some

Inputs = Iterable[str | Path | None]
"""The files and folders that the work reads. What names neither is passed over."""


class Layout(NamedTuple):
    """The names that graphcap uses in one kind of folder, which it knows by its `marker` file."""

    marker: str
    files: tuple[str, ...]
    folders: tuple[str, ...] = ()


EVENTS_FOLDER, EVENTS_SUFFIX = "tensorboard", ".graphcap"
CARD_FILE, CARD_MARK, CODE_FOLDER = "README.md", "library_name: graphcap", "code"

_STEPS = ("detector", "relations", "concepts")
STORE = Layout("store.json", ("images.arrow", "features.f16", "maps.f16"), _STEPS)
RUN = Layout(
    "run.json",
    (
        *("config.toml", "vocabulary.json", "model.safetensors"),
        *("last.safetensors", "log.jsonl", "trained_on.json"),
    ),
    (*_STEPS, "members", EVENTS_FOLDER),
)
EXPORT = RUN._replace(folders=(*RUN.folders, CARD_FILE, CODE_FOLDER))
"""A run with its card and its plug-ins' source. Any other README.md in a run is the user's."""
STUDY = Layout(
    "ablation.json",
    (
        *(
            f"results{split}.{suffix}"
            for split in ("", "-train", "-test")
            for suffix in ("json", "csv", "md", "tex")
        ),
        *("report.html", "report-train.html", "report-test.html", "cells/*"),
    ),
)


@contextmanager
def output_file(path: Path, *, overwrite: bool, inputs: Inputs = ()) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` once the block has succeeded."""
    inputs = list(inputs)
    check_file(path, overwrite=overwrite, inputs=inputs)
    with sole_writer(path), whole_file(path) as draft:
        yield draft
        check_file(path, overwrite=overwrite, inputs=inputs)


@contextmanager
def output_folder(
    path: Path, layout: Layout, *, overwrite: bool, inputs: Inputs = ()
) -> Iterator[Path]:
    """Yields a folder to fill, whose files go to `path` once the block has succeeded."""
    inputs = list(inputs)
    with sole_writer(path), draft_folder(path) as draft:
        check_folder(path, layout, overwrite=overwrite, inputs=inputs)
        yield draft
        install(draft, path, layout, overwrite=overwrite, inputs=inputs)


def check_file(path: Path, *, overwrite: bool, inputs: Inputs = ()) -> None:
    """Refuses what `output_file` would, for a caller that has long work to do before it."""
    _check_not_a_part(path)
    if not path.exists():
        return
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "not a plain file"
        raise GraphcapError(f"{path} is {kind}. Give the name of a file to write.")
    for source in _existing(inputs):
        # Of a store or run, only its own files are read.
        read_whole = source.is_dir() and not any(_layouts_of(source))
        if source.samefile(path) or (read_whole and _lies_in(path, source)):
            raise GraphcapError(f"Writing {path} would replace the input {source}. Choose another.")
    if not overwrite:
        raise GraphcapError(f"{path} exists. Choose another name, or pass --overwrite.")


def check_folder(path: Path, layout: Layout, *, overwrite: bool, inputs: Inputs = ()) -> None:
    """Refuses what `output_folder` would."""
    if Path.cwd().is_relative_to(path.resolve()):
        raise GraphcapError(f"{path} holds the current folder. Choose a folder of its own.")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not (own := own_files(path, layout)):
        raise GraphcapError(
            f"{path} exists and has no {layout.marker} of graphcap's, so graphcap will not "
            "replace it. Choose another folder."
        )
    for source in _existing(inputs):
        if _lies_in(source, path) or any(map(source.samefile, own)):
            raise GraphcapError(f"{path} holds the input {source}. Choose another folder.")
    _check_not_a_part(path)
    if not overwrite:
        raise GraphcapError(f"{path} holds earlier work. Choose another, or pass --overwrite.")
    known = {*own, *(folder for file in own for folder in file.parents)}
    drafts = {_draft_of(Path(name)).name for name in (RUN.marker, *RUN.files)}  # Left by a kill.
    replaced = {found for entry in _entries(path, layout) for found in (entry, *entry.rglob("*"))}
    if foreign := sorted(found for found in replaced - known if drafts.isdisjoint(found.parts)):
        raise GraphcapError(
            f"graphcap did not write {some(foreign, 3)}, and needs that place to replace {path}. "
            "Move it, or choose another folder."
        )
    if not os.access(path, os.W_OK):
        raise GraphcapError(f"{path} is read-only. Make it writable, or choose another folder.")


def own_files(folder: Path, layout: Layout) -> list[Path]:
    """What graphcap wrote in a folder, with the runs that its manifest says it carries."""
    if not (marker := folder / layout.marker).is_file():
        return []
    files, parts = [folder / name for name in layout.files if (folder / name).is_file()], []
    try:
        manifest = json.loads(marker.read_bytes())
    except (ValueError, OSError):  # A damaged marker is ours if other files of ours lie beside it.
        return [marker, *files] if files else []
    if not isinstance(manifest, dict) or "format_version" not in manifest:
        return []
    with suppress(OSError, ValueError, LookupError, TypeError):  # Then nothing vouches for them.
        if manifest.get("task") == "late-fusion":
            config = tomllib.loads((folder / "config.toml").read_text(encoding="utf-8-sig"))
            parts = [folder / "members" / str(n) for n in range(len(config["members"]))]
        else:
            recipe = dict(manifest["recipe"])
            steps = (step for step in _STEPS if step in dict(recipe.get(step, ())).values())
            parts = [folder / step for step in steps]
    files += folder.glob(f"{EVENTS_FOLDER}/*{EVENTS_SUFFIX}")
    card = folder / CARD_FILE
    if layout is EXPORT and card.is_file() and CARD_MARK.encode() in card.read_bytes():
        files += [card, *folder.glob(f"{CODE_FOLDER}/**/*.py")]
        files += folder.glob(f"{CODE_FOLDER}/**/*.pyc")
    return [marker, *files, *(file for part in parts for file in own_files(part, RUN))]


def _layouts_of(folder: Path) -> Iterator[Layout]:
    return (layout for layout in (STORE, RUN, STUDY) if own_files(folder, layout))


def _check_not_a_part(path: Path) -> None:
    """Refuses a file that a store, run or study reads, and a run that one of them carries."""
    for place in {path.resolve(), path.parent.resolve() / path.name}:
        for folder in place.parents:
            name = place.relative_to(folder).as_posix()
            for layout in _layouts_of(folder):
                named = any(fnmatchcase(name, own) for own in (layout.marker, *layout.files))
                if named or place / RUN.marker in own_files(folder, layout):
                    raise GraphcapError(f"{path} is a part of {folder}. Choose another name.")


def _existing(inputs: Inputs) -> Iterator[Path]:
    return (Path(source) for source in inputs if source and Path(source).exists())


def _lies_in(path: Path, folder: Path) -> bool:
    return any(place.samefile(folder) for place in (path, *path.resolve().parents))


def _entries(folder: Path, layout: Layout) -> list[Path]:
    """What lies in a folder under the layout's names, the marker first."""
    names = (layout.marker, *layout.files, *layout.folders)
    return [folder / name for name in names if "/" not in name and os.path.lexists(folder / name)]


def beside(path: Path, suffix: str) -> Path:
    """A hidden sibling of `path`: on the same file system, so renaming it is atomic."""
    path = path.resolve()
    return path.parent / f".{path.name}.{suffix}"


def _draft_of(path: Path) -> Path:
    return path.parent / f".{path.name}.partial"


@contextmanager
def sole_writer(path: Path, *, wait: bool = False) -> Iterator[None]:
    """Holds a lock on `path` that the system releases if the process dies."""
    file = beside(path, "lock")
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file)
    try:
        lock.acquire(timeout=-1 if wait else 0)
    except Timeout:
        raise GraphcapError(f"Another process is writing to {path}. Wait for it.") from None
    try:
        _settle(path)
        yield
    finally:
        try:
            file.unlink(missing_ok=True)  # While it is held, or it might be the next holder's.
        except PermissionError:  # Windows removes no open file, so never the next holder's either.
            lock.release()
            with suppress(OSError):
                file.unlink()
        lock.release()


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """As `output_file` without its checks, for a file inside a folder that the caller holds."""
    path = path.resolve()
    with draft_folder(path) as folder:  # A library may write temporary files beside its own.
        yield (draft := folder / path.name)
        _sync(draft)
        draft.replace(path)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    with whole_file(path) as draft:
        draft.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")


def _sync(file: Path) -> None:
    with file.open("rb+") as written:
        os.fsync(written.fileno())


@contextmanager
def draft_folder(path: Path) -> Iterator[Path]:
    """An empty folder beside `path`, for as long as the block lasts."""
    draft = _draft_of(path.resolve())
    shutil.rmtree(draft, ignore_errors=True)
    draft.unlink(missing_ok=True)
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def install(
    draft: Path, path: Path, layout: Layout, *, overwrite: bool, inputs: Inputs = ()
) -> None:
    """Moves the files of a finished sibling to `path`, whose lock the caller holds.

    The old marker leaves first and the new one comes last, so a mix of both never opens. The
    moves are written down beforehand, for `_settle` to take back if they are cut short.
    """
    check_folder(path, layout, overwrite=overwrite, inputs=inputs)
    path, aside = path.resolve(), beside(path, "replaced")
    if not path.exists():
        draft.rename(path)
        return
    old, new = _entries(path, layout), _entries(draft, layout)
    for file in filter(Path.is_file, new):
        _sync(file)
    shutil.rmtree(aside, ignore_errors=True)
    names = {"old": [entry.name for entry in old], "new": [entry.name for entry in new]}
    write_json(beside(path, "moves"), names | {"draft": draft.name})
    try:
        aside.mkdir()
        for entry in old:
            entry.rename(aside / entry.name)
        for entry in reversed(new):
            entry.rename(path / entry.name)
    finally:
        _settle(path)
    with suppress(OSError):  # It stays if a user has put files of their own in it.
        draft.rmdir()


def _settle(path: Path) -> None:
    """Takes back an `install` that was cut short, and clears away what one leaves."""
    if not (plan := beside(path, "moves")).exists():
        return
    moves, aside = json.loads(plan.read_bytes()), beside(path, "replaced")
    if not (path / moves["new"][0]).exists():
        for name in moves["new"]:
            has_left = name not in moves["old"] or os.path.lexists(aside / name)
            if has_left and (path / name).exists():
                _move(path / name, plan.with_name(moves["draft"]))
        for name in reversed(moves["old"]):
            if os.path.lexists(aside / name):
                _move(aside / name, path)
    shutil.rmtree(aside, ignore_errors=True)
    plan.unlink()


def _move(entry: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    entry.rename(folder / entry.name)


def recover(path: Path) -> None:
    """Puts a folder's files back, if a process was killed as it replaced them."""
    if beside(path, "moves").exists():
        with sole_writer(path):
            pass

"""Outputs that appear whole or not at all, and never replace earlier work unasked."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from graphcap.errors import GraphcapError


def check_free_file(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise GraphcapError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not overwrite:
        raise GraphcapError(f"{path} exists. Choose another name, or pass --overwrite.")


def check_free_folder(path: Path, overwrite: bool, marker: str) -> None:
    """Only a folder holding `marker`, and so written by graphcap, is ever replaced."""
    if Path.cwd().is_relative_to(path.resolve()):
        raise GraphcapError(f"{path} holds the current folder. Choose a folder of its own.")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not (path / marker).is_file():
        raise GraphcapError(
            f"{path} exists and has no {marker}, so graphcap will not replace it. "
            "Choose another folder."
        )
    if not overwrite:
        raise GraphcapError(f"{path} holds earlier work. Choose another, or pass --overwrite.")


def beside(path: Path, suffix: str) -> Path:
    """A hidden sibling of `path`: on the same file system, so renaming it is atomic."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{suffix}")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Holds a lock on `path` that the system releases if the process dies."""
    lock = FileLock(beside(path, "lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise GraphcapError(f"Another process is writing to {path}. Wait for it.") from None
    try:
        yield
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` once the block has succeeded."""
    draft = beside(path, "partial")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path.resolve())
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, which becomes `path` once the block has succeeded."""
    draft, earlier = beside(path, "partial"), beside(path, "replaced")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
        path = path.resolve()
        if path.exists():
            shutil.rmtree(earlier, ignore_errors=True)
            path.rename(earlier)
        draft.rename(path)
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    with whole_file(path) as draft:
        draft.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")

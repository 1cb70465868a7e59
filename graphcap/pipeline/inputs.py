"""Sorts what a `Pipeline` is given into photos, files and graphs."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image

from graphcap.data.store import is_store
from graphcap.formats.file_names import as_text
from graphcap.formats.records import PHOTO, ImageRecord, photo_record
from graphcap.graph.conversion import as_scene_graph, is_graph
from graphcap.runtime.paths import is_path
from graphcap.vision.photos import is_photo, photos_in

Input = Any
"""A path, a PIL image, or a graph of any kind that `as_scene_graph` takes."""

# Readers take these from beside a graph file.
_COMPANIONS = (
    *("image_data*.json*", "custom_data_info*.json*", "*-dicts*.json*"),
    *("objects.json", "predicates.json"),
)
_DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".xml")


def is_one(inputs: Input | Iterable[Input]) -> bool:
    return is_graph(inputs) or isinstance(inputs, str | os.PathLike | Image.Image)


def expand(inputs: Input | Iterable[Input]) -> Iterator[tuple[str, Any]]:
    """Each input as ("photo", (name, photo)), ("file", path) or ("graph", (id, graph))."""
    numbers = count()
    for place, item in enumerate(_flat(inputs)):
        if isinstance(item, Image.Image):
            yield "photo", (f"photo {place}", item)
        elif not is_path(item):
            item = as_scene_graph(item)
            for graph in item.unbatch() if "ptr" in item else [item]:
                own = getattr(graph, "image_id", next(numbers))
                yield "graph", (own if isinstance(own, str) else int(own), graph)
        elif is_photo(path := Path(item)):
            yield "photo", (path.name, path)
        elif path.is_dir() and not _holds_graphs(path):
            yield from (("photo", (p.relative_to(path).as_posix(), p)) for p in photos_in(path))
        else:
            yield "file", path


def _flat(inputs: Input) -> Iterable[Input]:
    if is_one(inputs):
        return [inputs]
    if not isinstance(inputs, Mapping):
        return inputs
    return (copy(as_scene_graph(graph)).update({"image_id": key}) for key, graph in inputs.items())


def _holds_graphs(folder: Path) -> bool:
    """A store, bottom-up features, or any files but photos."""
    if is_store(folder) or next(folder.glob("*.npz"), None):
        return True
    has_data = any(file.suffix.lower() in _DATA_SUFFIXES for file in folder.iterdir())
    return has_data and not any(map(is_photo, folder.rglob("*")))


def files_read(inputs: Iterable[Input]) -> list[Path]:
    """What a pipeline reads for these inputs, besides the files of stores."""
    paths = () if isinstance(inputs, Mapping) else inputs
    items = list(expand(item for item in paths if is_path(item)))
    files = [item[1] if kind == "photo" else item for kind, item in items]
    for folder in {item.parent for kind, item in items if kind == "file"}:
        files += [file for pattern in _COMPANIONS for file in folder.glob(pattern)]
    return files


def photo_records(items: Sequence[tuple[str, Any]]) -> list[ImageRecord]:
    """Photos that would share an id are known by their whole paths."""
    records = [photo_record(name) for name, _ in items]
    uses, taken = Counter(record.image_id for record in records), set()
    for place, (_, photo) in enumerate(items):
        if uses[records[place].image_id] > 1 and (path := as_text(str(photo))) not in taken:
            records[place] = ImageRecord(PHOTO, path, file_name=path)
            taken.add(path)
    return records

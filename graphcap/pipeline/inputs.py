"""Sorts what a `Pipeline` is given into photos, files and graphs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image

from graphcap.data.store import is_store
from graphcap.formats.file_names import as_text
from graphcap.formats.records import PHOTO, ImageRecord, photo_record
from graphcap.graph.scene_graph import SceneGraph
from graphcap.vision.photos import is_photo, photos_in

Input = str | Path | Image.Image | SceneGraph

# Readers take these from beside a graph file.
_COMPANIONS = ("image_data*.json*", "custom_data_info*.json*", "*-dicts*.json*")


def expand(inputs: Input | Iterable[Input]) -> Iterator[tuple[str, Any]]:
    """Each input as ("photo", (name, photo)), ("file", path) or ("graph", (id, graph))."""
    numbers = count()
    for place, item in enumerate([inputs] if isinstance(inputs, Input) else inputs):
        if isinstance(item, SceneGraph):
            for graph in item.unbatch() if "ptr" in item else [item]:
                own = getattr(graph, "image_id", next(numbers))
                yield "graph", (own if isinstance(own, str) else int(own), graph)
        elif isinstance(item, Image.Image):
            yield "photo", (f"photo {place}", item)
        elif is_photo(path := Path(item)):
            yield "photo", (path.name, path)
        elif path.is_dir() and not is_store(path) and not next(path.glob("*.npz"), None):
            yield from (("photo", (p.relative_to(path).as_posix(), p)) for p in photos_in(path))
        else:
            yield "file", path


def files_read(inputs: Iterable[Input]) -> list[Path]:
    """What a pipeline reads for these inputs, besides the files of stores."""
    items = list(expand(item for item in inputs if isinstance(item, str | Path)))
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

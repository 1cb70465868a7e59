"""What to do about a store's photos that are no longer where it says."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from graphcap.data.store import IMAGES_FILE, MANIFEST_FILE, SCHEMA
from graphcap.formats.file_names import escape_path
from graphcap.runtime.errors import some
from graphcap.runtime.outputs import whole_file, write_json

log = logging.getLogger(__name__)


def present_photos(photos: Sequence[str | None], root: Path) -> list[str | None]:
    """For drawing, which can do without: None for each photo that has moved, and one warning."""
    found = [path if path and Path(path).is_file() else None for path in photos]
    if moved := [path for path, present in zip(photos, found, strict=True) if path != present]:
        log.warning(
            f"Left out, as they are no longer there: the photos {some(moved, 1)}. Say where "
            f"they are with `graphcap relink {root} FOLDER`."
        )
    return found


def write_photos(root: Path, photos: Sequence[str | None]) -> None:
    """Replaces the paths of a store's photos, which its digest does not cover."""
    manifest = json.loads((root / MANIFEST_FILE).read_bytes())
    table = pa.ipc.open_file(pa.py_buffer((root / IMAGES_FILE).read_bytes())).read_all()
    paths = pa.array([path and escape_path(path) for path in photos], pa.string())
    table = table.set_column(SCHEMA.get_field_index("photo"), "photo", paths)
    with whole_file(root / IMAGES_FILE) as draft, pa.ipc.new_file(str(draft), SCHEMA) as file:
        file.write_table(table)
    write_json(
        root / MANIFEST_FILE, manifest | {"written_in": escape_path(root.resolve().parent)}, 2
    )

"""Finds the photo that an annotation names."""

import filecmp
from functools import cached_property
from pathlib import Path

from graphcap.data.identity import undecided
from graphcap.formats.file_names import (
    NameIndex,
    are_namesakes,
    coco_id_of,
    normal_path,
    paths_match,
)
from graphcap.formats.records import PhotoSize
from graphcap.runtime.errors import GraphcapError
from graphcap.vision.photos import photo_size, photos_in


class PhotoFinder:
    """Matches the file names in annotations to the photos under a folder.

    Attributes:
        names: Each photo's path below the folder.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.paths = photos_in(folder.resolve()) if folder else []
        depth = len(folder.resolve().parts) if folder else 0
        self.names = {path: "/".join(path.parts[depth:]) for path in self.paths}
        self._by_name = NameIndex((name, path) for path, name in self.names.items())
        self._by_coco_id: dict[int | None, list[Path]] = {}
        for path in self.paths:
            if (coco_id := coco_id_of(path.name)) is not None:
                self._by_coco_id.setdefault(coco_id, []).append(path)

    @cached_property
    def _folders(self) -> set[str]:
        return {part for name in self.names.values() for part in normal_path(name).split("/")[:-1]}

    def find(self, name: str) -> Path | None:
        """The photo of this name, or else of its COCO id. Copies of one photo count as one."""
        coco_id = coco_id_of(name)
        if coco_id is not None and coco_id not in self._by_coco_id:
            return None
        paths = [path for path in self._by_name.find(name) if not self._is_elsewhere(name, path)]
        paths = paths or [
            path
            for path in self._by_coco_id.get(coco_id, ())
            if not are_namesakes(name, self.names[path])
        ]
        for other in paths[1:]:
            if not filecmp.cmp(paths[0], other, shallow=False):
                raise undecided(name, [paths[0], other], "Give a folder with only one.")
        return paths[0] if paths else None

    def _is_elsewhere(self, name: str, path: Path) -> bool:
        """`trip/1.jpg` is not the top folder's `1.jpg` if there is a `trip` below that."""
        above = normal_path(name).split("/")[: -1 - self.names[path].count("/")]
        if not above or above[-1] not in self._folders:
            return False
        return not paths_match(name, str(path))

    def size(self, name: str) -> PhotoSize | None:
        """The size of the photo at this path or of this name, if it can be read."""
        path = Path(name) if Path(name).is_file() else self.find(name)
        try:
            return photo_size(path) if path else None
        except GraphcapError:
            return None

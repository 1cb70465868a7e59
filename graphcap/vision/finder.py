"""Finds the photo that an annotation names."""

from pathlib import Path

from graphcap.errors import GraphcapError
from graphcap.formats.records import base_name, coco_id_of
from graphcap.vision.photos import photo_size, photos_in


class PhotoFinder:
    """Matches the file names in annotations to the photos under a folder."""

    def __init__(self, folder: Path | None = None) -> None:
        self.paths = photos_in(folder.resolve()) if folder else []
        self._named: dict[str | int, list[Path]] = {}
        for path in self.paths:
            for key in self._keys(path.name):
                self._named.setdefault(key, []).append(path)

    @staticmethod
    def _keys(name: str) -> list[str | int]:
        """Its name, then its name as it may be after a conversion, then its COCO id."""
        coco_id = coco_id_of(name)
        stem = f"{name.rpartition('.')[0] or name}.*".lower()
        return [name, stem] if coco_id is None else [name, stem, coco_id]

    def find(self, name: str) -> Path | None:
        matches = (self._named.get(key) for key in self._keys(base_name(name)))
        paths = next(filter(None, matches), [])
        if len(paths) > 1:
            paths = [path for path in paths if path.as_posix().endswith(f"/{name}")] or paths
            if len({path.stat().st_size for path in paths}) > 1:
                raise GraphcapError(
                    f"{name} could be {paths[0]} or {paths[1]}. Give a folder with only one."
                )
        return paths[0] if paths else None

    def size(self, name: str) -> tuple[int, int] | None:
        """The upright size of the photo at this path or of this name, if it can be read."""
        path = Path(name) if Path(name).is_file() else self.find(name)
        try:
            return photo_size(path) if path else None
        except GraphcapError:
            return None

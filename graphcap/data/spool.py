"""Records parked on disk, so that joining large files takes little memory."""

import shutil
from pathlib import Path

import msgspec
import numpy as np

from graphcap.data.rows import RowFile
from graphcap.formats.records import ImageRecord

FEATURES_FILE, MAPS_FILE = "features.f16", "maps.f16"


class Spool:
    """Appends to the files in `folder`. A record's arrays move to `features` and `maps`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "records.msgpack"
        self.features, self.maps = RowFile(folder / FEATURES_FILE), RowFile(folder / MAPS_FILE)
        self._file = self.path.open("ab+")
        self._end = self._file.tell()
        self._encode = msgspec.msgpack.Encoder().encode
        self._decode = msgspec.msgpack.Decoder(ImageRecord).decode

    def add(self, record: ImageRecord) -> int:
        """Returns the position to `get` the record from."""
        if record.features is not None:
            first = self.features.append(record.features) if len(record.features) else 0
            for row, item in enumerate(record.objects or (), first):
                item.feature_row = row
        if record.feature_map is not None:
            record.map_row = self.maps.append(record.feature_map[np.newaxis])
        record.features = record.feature_map = None
        encoded = self._encode(record)
        position = self._end
        self._end += self._file.write(len(encoded).to_bytes(4) + encoded)
        return position

    def get(self, position: int) -> ImageRecord:
        self._file.seek(position)
        return self._decode(self._file.read(int.from_bytes(self._file.read(4))))

    def with_arrays(self, record: ImageRecord) -> ImageRecord:
        """The record with its features and its map read back."""
        rows = np.array([item.feature_row for item in record.objects or ()], dtype=int)
        if (rows >= 0).any():
            record.features = self.features[rows]
        if record.map_row >= 0:
            record.feature_map = self.maps[np.array([record.map_row])][0]
        return record

    def flush(self) -> int:
        """Hands all records to the system, and returns their size in bytes."""
        self._file.flush()
        return self._end

    def rewind(self, size: int) -> list[int]:
        """Cuts the file to `size` bytes, and returns the positions of the records left."""
        self._end = self._file.truncate(size)
        positions, position = [], 0
        while position < size:
            positions.append(position)
            self._file.seek(position)
            position += 4 + int.from_bytes(self._file.read(4))
        return positions

    def leave_arrays_in(self, folder: Path) -> None:
        """Makes this spool's features and maps those of a store, and closes it."""
        self.close()
        for rows in (self.features, self.maps):
            target = folder / rows.path.name
            if rows.shape is None or rows.path != target:
                target.unlink(missing_ok=True)
            if rows.shape is not None and rows.path != target:
                try:  # A link leaves the spool whole until the store is.
                    target.hardlink_to(rows.path)
                except OSError:
                    shutil.copyfile(rows.path, target)

    def discard_records(self) -> None:
        self.close()
        self.path.unlink()

    def close(self) -> None:
        self._file.close()
        self.features.unmap()
        self.maps.unmap()

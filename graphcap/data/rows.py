"""Float16 arrays of one shape in a flat file: appended while preparing, memory-mapped after."""

import math
from hashlib import file_digest
from pathlib import Path

import numpy as np
from xxhash import xxh3_128


class RowFile:
    def __init__(self, path: Path, shape: tuple[int, ...] | None = None) -> None:
        self.path, self.shape = path, shape
        self._mapped: np.ndarray | None = None

    def __len__(self) -> int:
        return self.path.stat().st_size // self._row_bytes if self.shape else 0

    @property
    def _row_bytes(self) -> int:
        return 2 * math.prod(self.shape or ())

    def append(self, rows: np.ndarray) -> int:
        """Writes [count, *shape] rows, and returns the index of the first."""
        if self.shape not in (None, rows.shape[1:]):
            raise ValueError(f"features of shape {rows.shape[1:]} after others of {self.shape}")
        self.shape = rows.shape[1:]
        self.unmap()
        with self.path.open("ab") as file:
            first = file.tell() // self._row_bytes
            file.write(np.ascontiguousarray(rows, dtype="<f2").data)
        return first

    def truncate(self, count: int) -> None:
        self.unmap()
        with self.path.open("ab") as file:
            file.truncate(count * self._row_bytes)

    def digest(self) -> str:
        """Of the shape and every value. There may be many gigabytes, so the hash is a fast one."""
        if not len(self):
            return ""
        with self.path.open("rb") as file:
            return f"{self.shape} {file_digest(file, xxh3_128).hexdigest()}"

    def unmap(self) -> None:
        """Windows cannot resize, rename or remove a mapped file. The next read maps it again."""
        self._mapped = None

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """A copy of these rows. The row -1 is all zeros."""
        result = np.zeros((len(rows), *(self.shape or (0,))), dtype=np.float16)
        if (present := rows >= 0).any():
            if self._mapped is None:
                shape = (len(self), *result.shape[1:])
                self._mapped = np.memmap(self.path, "<f2", "r", shape=shape)
            if present.all():
                return np.asarray(self._mapped[rows])
            result[present] = self._mapped[rows[present]]
        return result

    def __getstate__(self) -> dict[str, object]:
        # Pickled for a loader's worker, the mapping would be copied whole.
        return self.__dict__ | {"_mapped": None}

"""Finished records that outlive a kill."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphcap.data.spool import Spool
from graphcap.formats.records import ImageRecord
from graphcap.runtime.outputs import write_json

_STATE_FILE = "state.json"


class Journal:
    """Opens at its last `save` if that had the same `fingerprint`, and otherwise empty."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.folder, self.fingerprint, state = folder, fingerprint, folder / _STATE_FILE
        saved = json.loads(state.read_bytes()) if state.exists() else {}
        if saved.get("fingerprint") != fingerprint:
            shutil.rmtree(folder, ignore_errors=True)
            saved = {}
        folder.mkdir(parents=True, exist_ok=True)
        self.spool = Spool(folder)
        self._arrays = {"features": self.spool.features, "maps": self.spool.maps}
        self._positions = self.spool.rewind(saved.get("bytes", 0))
        for name, rows in self._arrays.items():
            shape, count = saved.get(name, (None, 0))
            rows.shape = shape and tuple(shape)
            rows.truncate(count)
        self.broken_photos: list[str] = saved.get("broken_photos", [])
        self.tally = Counter[str](saved.get("tally", {}))

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[ImageRecord]:
        return map(self.spool.get, self._positions)

    def add(self, record: ImageRecord) -> None:
        self._positions.append(self.spool.add(record))

    def save(self) -> None:
        state = {"fingerprint": self.fingerprint, "bytes": self.spool.flush()}
        sizes = {name: (rows.shape, len(rows)) for name, rows in self._arrays.items()}
        notes = {"broken_photos": self.broken_photos, "tally": self.tally}
        write_json(self.folder / _STATE_FILE, state | sizes | notes)

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Saves after the block. A failure closes it, and leaves nothing if it was never saved."""
        try:
            yield
        except BaseException:
            self.spool.close()
            if not (self.folder / _STATE_FILE).exists():
                shutil.rmtree(self.folder)
            raise
        self.save()

    def interleave(self, others: list["Journal"]) -> None:
        """Takes in the journals of processes that each had every n-th record."""
        streams = [map(other.spool.with_arrays, other) for other in others]
        for place in range(sum(map(len, others))):
            self.add(next(streams[place % len(others)]))
        for other in others:
            self.broken_photos += other.broken_photos
            self.tally += other.tally
            other.spool.close()

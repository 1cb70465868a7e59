"""The record of a run's training images."""

import json
from pathlib import Path

import numpy as np

from graphcap.data.store import Store
from graphcap.formats.records import ImageId
from graphcap.outputs import write_json
from graphcap.runs.folder import TRAINED_ON_FILE


def write_trained_on(folder: Path, store: Store, indices: np.ndarray, init: Path | None) -> None:
    """Records these images, and those of the run that this one starts from."""
    identities = {store.identities[index] for index in indices}
    if init:
        identities |= read_trained_on(init)
    by_source: dict[str, list[ImageId]] = {}
    for source, image_id in sorted(identities, key=str):
        by_source.setdefault(source, []).append(image_id)
    write_json(folder / TRAINED_ON_FILE, by_source)


def read_trained_on(folder: Path) -> set[tuple[str, ImageId]]:
    file = folder / TRAINED_ON_FILE
    by_source = json.loads(file.read_bytes()) if file.exists() else {}
    return {(source, image_id) for source, ids in by_source.items() for image_id in ids}

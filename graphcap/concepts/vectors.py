"""SigLIP's vectors of a store's photos and of labels, which are cached."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from graphcap.concepts.config import ConceptModelConfig
from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.runtime.cache import cached, cached_each
from graphcap.runtime.distributed import batches
from graphcap.runtime.prefetch import to_device
from graphcap.runtime.progress import track
from graphcap.vision.photos import load_photo
from graphcap.vision.siglip import PhotoEncoder, text_vectors

_PHOTOS_AT_ONCE = 32


def photo_vectors(
    store: Store, indices: np.ndarray, config: ConceptModelConfig, device: torch.device
) -> dict[int, Tensor]:
    """For each of these images [1 + boxes, width], in fp16: its photo's, and then each box's."""
    load = cache(partial(PhotoEncoder, config.encoder, config.precision, device))
    method = config.encoder, config.precision

    def encode(images: np.ndarray, places: list[int]) -> list[bytes]:
        graph = to_device(read_batch(store, images[places], features=False), device)
        photos, boxes = load()([load_photo(store.photo(n)) for n in images[places]], graph)
        each = zip(photos, boxes.split(graph.ptr.diff().tolist()), strict=True)
        return [_packed(torch.cat([photo[None], own])) for photo, own in each]

    vectors, parts = {}, batches(indices, _PHOTOS_AT_ONCE)
    for part in track(parts, "Reading photos", len(parts)):
        images = part.tolist()
        boxes, files = store.gather(["box"], images)["box"], (Path(store.photo(n)) for n in images)
        keys = [
            (method, repr(file), file.stat().st_size, file.stat().st_mtime_ns, own.tobytes())
            for file, own in zip(files, boxes, strict=True)
        ]
        packed = cached_each("photo-vectors", keys, bytes, partial(encode, part))
        for index, own, rows in zip(images, boxes, packed, strict=True):
            vectors[index] = _unpacked(rows, 1 + len(own) // 4)
    return vectors


def label_vectors(labels: Sequence[str], encoder: str) -> Tensor:
    """[labels, width]."""
    texts = [f"a photo of {label}." for label in labels]
    packed = cached(
        "label-vectors", (encoder, texts), bytes, lambda: _packed(text_vectors(encoder, texts))
    )
    return _unpacked(packed, len(texts)).float()


def _packed(vectors: Tensor) -> bytes:
    return vectors.half().numpy(force=True).tobytes()


def _unpacked(packed: bytes, rows: int) -> Tensor:
    return torch.frombuffer(bytearray(packed), dtype=torch.half).view(rows, -1)

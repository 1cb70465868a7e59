"""What `prepare` is given: files, or graphs and captions from Python."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any
from uuid import uuid4

from graphcap.formats.columns import ColumnNames
from graphcap.formats.records import ImageRecord
from graphcap.formats.source import Source, as_source
from graphcap.graph.labels import Labels
from graphcap.preparation.config import PrepareConfig
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.paths import is_path


@dataclass
class Inputs:
    graphs: list[Path]
    captions: list[Path]
    splits: list[Path]
    images: Path | None
    columns: ColumnNames = None
    records: Iterable[ImageRecord] | None = None
    """Graphs from Python, with the captions and splits that were given for them."""
    texts: Source | None = None
    """Captions from Python, for graph files or to parse."""

    @classmethod
    def of(
        cls,
        graphs: Any,
        captions: Any,
        splits: Any,
        images: str | Path | None,
        *,
        columns: ColumnNames,
        names: Labels | None,
    ) -> "Inputs":
        graphs = list(graphs) if hasattr(graphs, "__next__") else graphs
        graph_files = _paths(graphs, is_path)
        # Beside graphs from Python, a text is a caption or a split unless it names a file.
        names_file = is_path if graph_files is not None else _exists
        caption_files, split_files = _paths(captions, names_file), _paths(splits, names_file)
        inputs = cls(
            graph_files or [],
            caption_files or [],
            split_files or [],
            Path(images) if images else None,
            columns,
        )
        if graph_files is None:
            from graphcap.data.in_memory import records_of  # Files alone need no torch.

            inputs.records = records_of(
                [graphs] if isinstance(graphs, str) else graphs,
                captions if caption_files is None else None,
                splits if split_files is None else None,
                names=names,
            )
        elif split_files is None:
            raise GraphcapError("Beside files, give `splits` as files too.")
        elif caption_files is None:
            inputs.texts = as_source(captions, "the captions")
        if not (inputs.annotates or images):
            raise GraphcapError(
                "There is nothing to prepare. Give --graphs, --captions or --images."
            )
        return inputs

    @property
    def annotates(self) -> bool:
        return bool(self.graphs or self.captions or self.records or self.texts)

    def fingerprint(self, config: PrepareConfig) -> str:
        """Changes when the settings do, or any file that they or these inputs name."""
        if self.records or self.texts:  # Nothing says that they are the same as last time.
            return uuid4().hex
        annotations = [*self.graphs, *self.captions]
        companions = [
            path.parent / name for path in annotations for name in ("splits", "image_data.json")
        ]
        digest = blake2b(f"{config.model_dump_json()} {self.columns}".encode())
        read = [*annotations, *companions, *self.splits, self.images, *config.files]
        for path in map(Path, filter(None, read)):
            for file in filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path]):
                status = file.stat()
                digest.update(repr((file.resolve(), status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()


def _exists(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.exists(value))  # noqa: PTH110


def _paths(given: Any, names_file: Callable[[Any], bool]) -> list[Path] | None:
    """None if it is not a path, nor a list of them."""
    items = () if given is None else given if isinstance(given, list | tuple | set) else [given]
    return list(map(Path, items)) if all(map(names_file, items)) else None

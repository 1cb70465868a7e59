"""The command `parse`: texts, and files of them, into written graphs."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from graphcap.formats.recognition import recognise
from graphcap.formats.records import Context
from graphcap.formats.source import Source
from graphcap.graph.notation import write_notation
from graphcap.metrics.per_image import write_rows
from graphcap.parsing.parser import Parser
from graphcap.runtime.outputs import output_file
from graphcap.runtime.settings import Overrides

_FILE_NAME = re.compile(r".*\.(txt|jsonl?|csv|tsv|parquet|zip)", re.IGNORECASE)


def parse_inputs(
    inputs: Sequence[str],
    *,
    output: Path | None,
    model: str,
    overrides: Overrides,
    overwrite: bool,
    device: str | None,
) -> list[dict[str, Any]]:
    """A row for each text: its `caption`, its `scene_graph`, and its `image_id` if it has one."""
    files = {name for name in inputs if os.path.isfile(name) or _FILE_NAME.fullmatch(name)}  # noqa: PTH113
    with (
        output_file(output, overwrite=overwrite, inputs=files) if output else nullcontext()
    ) as draft:
        rows = [
            row
            for text in inputs
            for row in (_read(text) if text in files else [{"caption": text}])
        ]
        parser = Parser.load(model, device, overrides=overrides)
        for row, graph in zip(rows, parser.facts([row["caption"] for row in rows]), strict=True):
            row["scene_graph"] = write_notation(graph)
        if draft and draft.suffix.lower() == ".txt":
            draft.write_text("".join(f"{row['scene_graph']}\n" for row in rows), encoding="utf-8")
        elif draft:
            write_rows(draft, rows)
    return rows


def _read(name: str) -> Iterator[dict[str, Any]]:
    """A .txt file has a text on each line. A blank one counts, so that the graphs' lines match."""
    for source in Source.all_in(Path(name)):
        if source.name.lower().endswith(".txt") or not _FILE_NAME.fullmatch(source.name):
            with source.open() as file:
                yield from ({"caption": line.strip()} for line in file)
            continue
        kind = recognise(source, wanted="captions")
        if kind.holds != "captions":
            raise source.error(f"it holds {kind.name}, and no captions. Give a file of captions.")
        for record in kind.read(source, Context()):
            yield from ({"image_id": record.image_id, "caption": text} for text in record.captions)

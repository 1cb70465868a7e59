"""A pipeline's results as files."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphcap.formats.results import result_entry
from graphcap.pipeline import Result
from graphcap.runtime.outputs import output_file, write_json


def write_captions(
    path: str | Path,
    results: Sequence[Result],
    *,
    lists: Sequence[str] = (),
    overwrite: bool = False,
) -> None:
    """COCO's results format. Photos that could not be read are left out.

    `lists` are those of "candidates", "samples" and "given" that each entry also holds.
    """
    entries = [_entry(result, lists) for result in results if not result.error]
    shared = {id(result.files): result.files for result in results}.values()
    inputs = [file for files in shared for file in files]
    with output_file(Path(path), overwrite=overwrite, inputs=inputs) as draft:
        write_json(draft, entries, indent=1)


def _entry(result: Result, lists: Sequence[str]) -> dict[str, Any]:
    name, coco_id = result.record.file_name, result.record.coco_id
    entry = result_entry(result.image_id, result.caption, file_name=name, coco_id=coco_id)
    if result.is_photo:
        entry["file_name"] = name
    if lists:
        entry["log_prob"] = _rounded(result.log_prob)
    for key in lists:
        pairs = getattr(result, key)
        entry[key] = [{"caption": caption, "log_prob": _rounded(value)} for caption, value in pairs]
    return entry


def _rounded(log_prob: float | None) -> float | None:
    """JSON has no infinity."""
    return None if log_prob is None or math.isinf(log_prob) else round(log_prob, 4)

"""A pipeline's results as files."""

from collections.abc import Sequence
from pathlib import Path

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
    entries = [result.entry(lists) for result in results if not result.error]
    shared = {id(result.files): result.files for result in results}.values()
    inputs = [file for files in shared for file in files]
    with output_file(Path(path), overwrite=overwrite, inputs=inputs) as draft:
        write_json(draft, entries, indent=1)

"""A pipeline's results as files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from graphcap.data.graphs import graph_to_record
from graphcap.formats.coco import coco_graphs
from graphcap.formats.results import result_entry
from graphcap.pipeline import Result
from graphcap.pipeline.inputs import expand
from graphcap.runs.sources import plug_in_files
from graphcap.runtime.outputs import Inputs, output_file, write_json

# Readers take these from beside a graph file.
_COMPANIONS = ("image_data*.json*", "custom_data_info*.json*", "*-dicts*.json*")


def files_read(
    paths: Iterable[str | Path], detector: str | Path | None = None, encoder: str | None = None
) -> Iterator[str | Path | None]:
    """What a pipeline reads for these inputs, besides the files of stores and runs."""
    yield detector
    yield from plug_in_files(encoder)
    items = list(expand(paths))
    yield from (item[1] if kind == "photo" else item for kind, item in items)
    for folder in {item.parent for kind, item in items if kind == "file"}:
        yield from (file for pattern in _COMPANIONS for file in folder.glob(pattern))


def files_behind(results: Sequence[Result]) -> Iterator[str | Path | None]:
    """The files that these results were made from."""
    for files in {id(result.files): result.files for result in results}.values():  # Shared lists.
        yield from files_read(files)
    yield from (result.photo for result in results if isinstance(result.photo, str | Path))


def write_captions(
    path: str | Path, results: Iterable[Result], *, overwrite: bool = False, inputs: Inputs = ()
) -> None:
    """COCO's results format. Photos that could not be read are left out."""
    kept = [result.without_graph() for result in results]
    records = [
        result_entry(
            result.image_id,
            result.caption,
            file_name=result.record.file_name,
            coco_id=result.record.coco_id,
        )
        | ({"file_name": result.record.file_name} if result.is_photo else {})
        for result in kept
        if not result.error
    ]
    with output_file(
        Path(path), overwrite=overwrite, inputs=[*inputs, *files_behind(kept)]
    ) as draft:
        write_json(draft, records, indent=1)


def write_graphs(
    path: str | Path, results: Iterable[Result], *, overwrite: bool = False, inputs: Inputs = ()
) -> None:
    """COCO-style graphs, with scores."""
    kept = list(results)
    records = (graph_to_record(r.graph, r.record) for r in kept if not r.error)
    with output_file(
        Path(path), overwrite=overwrite, inputs=[*inputs, *files_behind(kept)]
    ) as draft:
        write_json(draft, coco_graphs(records))

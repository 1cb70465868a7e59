"""`caption` and `detect`: a `Pipeline` over some inputs, with its results written to files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

from graphcap.data.graphs import graph_to_record
from graphcap.formats.coco import coco_graphs
from graphcap.formats.columns import ColumnNames
from graphcap.pipeline import Pipeline, PipelineOptions, Result
from graphcap.pipeline.inputs import Input, files_read, is_one
from graphcap.report.page import MAX_IMAGES, card, render_page
from graphcap.report.results import write_captions
from graphcap.runs.sources import plug_in_files
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import check_file, output_file, write_json


def caption(
    inputs: Input | Iterable[Input],
    *,
    output: str | Path | None = None,
    report: str | Path | None = None,
    n_best: int | None = None,
    samples: int | None = None,
    temperature: float = 1.0,
    seed: int = 0,
    given: str | Sequence[str] = (),
    columns: ColumnNames = None,
    overwrite: bool = False,
    on_result: Callable[[Result], None] = lambda result: None,
    keep_graphs: bool = True,
    **options: Unpack[PipelineOptions],
) -> list[Result]:
    """Captions photos, graph files or graphs. See `Pipeline` and its `stream` for most options.

    Args:
        output: Where to write the captions, in COCO's results format.
        report: Where to write an HTML page of the first images, with the decoder's attention.
        overwrite: Replace those files if they exist.
        on_result: Called with each result as it comes.
        keep_graphs: Without, the returned results have empty graphs, and take little memory.
    """
    if output and report and Path(output).resolve() == Path(report).resolve():
        raise GraphcapError(f"--output and --report both name {output}. Give each its own file.")
    inputs = _listed(inputs)
    models = options.get("detector"), options.get("encoder")
    check_outputs([output, report], inputs, *models, overwrite=overwrite)
    pipeline = Pipeline(**options)
    results, cards = [], list[dict[str, Any]]()
    for result in pipeline.stream(
        inputs,
        n_best=n_best,
        samples=samples,
        temperature=temperature,
        seed=seed,
        given=given,
        columns=columns,
    ):
        on_result(result)
        if report and not result.error and len(cards) < MAX_IMAGES:
            size, account = (result.record.width, result.record.height), pipeline.explain(result)
            systems, references = {"Caption": account}, result.record.captions
            cards.append(
                card(result.name, size, result.photo, systems, references, graph=result.graph)
            )
        results.append(result if keep_graphs else result.without_graph())
    if output:
        asked = {"candidates": n_best, "samples": samples, "given": given}
        write_captions(output, results, lists=[k for k in asked if asked[k]], overwrite=overwrite)
    if report:
        total = sum(not result.error for result in results)
        notes = [f"The first {len(cards)} of {total:,} images."] if total > len(cards) else []
        runs = {"Caption": [run.folder for run in pipeline.model.members if run.folder]}
        with output_file(Path(report), overwrite=overwrite) as draft:
            draft.write_bytes(render_page("Captions", cards, runs, notes=notes))
    return results


def detect(
    photos: Input | Iterable[Input],
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    on_result: Callable[[Result], None] = lambda result: None,
    **options: Unpack[PipelineOptions],
) -> list[Result]:
    """The graphs that `caption` would read of photos. `output` gets them in COCO's style."""
    photos = _listed(photos)
    models = options.get("detector"), options.get("encoder")
    check_outputs([output], photos, *models, overwrite=overwrite)
    pipeline, results = Pipeline(**options), []
    for result in pipeline.stream_graphs(photos):
        on_result(result)
        results.append(result)
    if output:
        with output_file(Path(output), overwrite=overwrite) as draft:
            write_json(draft, graph_document(results))
    return results


def graph_document(results: Iterable[Result]) -> dict[str, Any]:
    """The graphs of photos, in COCO's style."""
    return coco_graphs(graph_to_record(r.graph, r.record) for r in results if not r.error)


def check_outputs(
    outputs: Sequence[str | Path | None],
    inputs: Iterable[Input],
    detector: str | Path | None,
    encoder: Any,
    *,
    overwrite: bool,
) -> None:
    """Refuses, before any work, an output that exists or that the pipeline would read."""
    for path in filter(None, outputs):
        read = [*files_read(inputs), detector, *plug_in_files(encoder)]
        check_file(Path(path), overwrite=overwrite, inputs=read)


def _listed(inputs: Input | Iterable[Input]) -> Iterable[Input]:
    """The inputs, such that they can be gone through twice."""
    if is_one(inputs):
        return [inputs]
    return list(inputs) if isinstance(inputs, Iterator) else inputs

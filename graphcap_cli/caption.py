from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import check_file
from graphcap_cli import options, printing


def caption(
    inputs: Annotated[list[Path], Argument(help="Photos, folders of photos, or graph files.")],
    model: options.Model = None,
    output: Annotated[Path | None, Option(help="Write COCO's results format here.")] = None,
    report: Annotated[
        Path | None, Option(help="Write an HTML page with the attention here.")
    ] = None,
    detector: options.Detector = None,
    relations: options.Relations = None,
    encoder: options.Encoder = None,
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Caption photos or scene graphs."""
    if output and report and output.resolve() == report.resolve():
        raise GraphcapError(f"--output and --report both name {output}. Give each its own file.")
    from graphcap.pipeline import Pipeline, Result
    from graphcap.report.results import files_read, write_captions

    read = list(files_read(inputs, detector, encoder)) if output or report else []
    for path in filter(None, (output, report)):
        check_file(path, overwrite=overwrite, inputs=read)
    pipeline = Pipeline(model, detector, relations, encoder, overrides or (), device)
    results: list[Result] = []
    for result in pipeline.stream(inputs):
        if not (output or result.error):
            printing.print_result(result, with_graph=result.is_photo)
        results.append(result if report and len(results) < 1000 else result.without_graph())
    if output:
        write_captions(output, results, overwrite=overwrite, inputs=read)
        printing.messages.print(
            f"Wrote {sum(not r.error for r in results):,} captions to {output}."
        )
    if report:
        from graphcap.report.page import write_caption_report

        write_caption_report(report, pipeline, results, overwrite=overwrite, inputs=read)
        printing.messages.print(f"Wrote {report}.")
    if any(result.error for result in results):
        raise Exit(1)

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from graphcap.outputs import check_free_file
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
    for path in filter(None, (output, report)):
        check_free_file(path, overwrite)
    from graphcap.pipeline import Pipeline, Result, write_captions

    pipeline = Pipeline(model, detector, relations, encoder, overrides or (), device)
    results: list[Result] = []
    for result in pipeline.stream(inputs):
        if not (output or result.error):
            printing.print_result(result, with_graph=result.is_photo)
        results.append(result if report and len(results) < 1000 else result.without_graph())
    if output:
        write_captions(output, results)
        printing.messages.print(
            f"Wrote {sum(not r.error for r in results):,} captions to {output}."
        )
    if report:
        from graphcap.report.page import write_caption_report

        write_caption_report(report, pipeline, results)
        printing.messages.print(f"Wrote {report}.")
    if any(result.error for result in results):
        raise Exit(1)

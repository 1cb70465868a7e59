from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from graphcap.runtime.outputs import check_file
from graphcap_cli import options, printing


def detect(
    photos: Annotated[list[Path], Argument(help="Photos, or folders of photos.")],
    output: Annotated[Path | None, Option(help="Write COCO-style graphs here.")] = None,
    model: options.Model = None,
    detector: options.Detector = None,
    relations: options.Relations = None,
    encoder: options.Encoder = None,
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Turn photos into scene graphs."""
    from graphcap.pipeline import Pipeline
    from graphcap.report.results import files_read, write_graphs

    if output:
        check_file(output, overwrite=overwrite, inputs=files_read(photos, detector, encoder))
    results = Pipeline(model, detector, relations, encoder, overrides or (), device).detect(photos)
    sound = [result for result in results if not result.error]
    if output:
        write_graphs(output, results, overwrite=overwrite)
        printing.messages.print(f"Wrote {len(sound):,} graphs to {output}.")
    else:
        for result in sound:
            printing.print_result(result, with_graph=True)
    if len(sound) < len(results):
        raise Exit(1)

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch

if TYPE_CHECKING:
    from graphcap.pipeline import Result


@options.with_pipeline
def detect(
    photos: Annotated[list[Path], Argument(help="Photos, or folders of photos.")],
    output: Annotated[Path | None, Option(help="Write COCO-style graphs here.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **pipeline: Any,
) -> None:
    """Turn photos into scene graphs."""
    start_torch()
    from graphcap.commands.caption import detect, graph_document

    def print_result(result: "Result") -> None:
        if not (output or as_json or result.error):
            printing.print_result(result, with_graph=True)

    results = detect(photos, output=output, overwrite=overwrite, on_result=print_result, **pipeline)
    if as_json:
        printing.print_json(graph_document(results) | {"broken_photos": printing.broken(results)})
    sound = sum(not result.error for result in results)
    if output:
        printing.messages.print(f"Wrote {sound:,} graphs to {output}.")
    if sound < len(results):
        raise Exit(1)

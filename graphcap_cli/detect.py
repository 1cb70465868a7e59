from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch

if TYPE_CHECKING:
    from graphcap.pipeline import Result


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
    start_torch()
    from graphcap.commands.caption import detect

    def print_result(result: "Result") -> None:
        if not (output or result.error):
            printing.print_result(result, with_graph=True)

    results = detect(
        photos,
        output=output,
        model=model,
        detector=detector,
        relations=relations,
        encoder=encoder,
        overrides=overrides or (),
        overwrite=overwrite,
        device=device,
        on_result=print_result,
    )
    sound = sum(not result.error for result in results)
    if output:
        printing.messages.print(f"Wrote {sound:,} graphs to {output}.")
    if sound < len(results):
        raise Exit(1)

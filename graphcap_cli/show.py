from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing


def show(
    source: Annotated[Path, Argument(metavar="INPUT", help="A photo, a graph file or a store.")],
    output: Annotated[Path, Option(help="A .png, .jpg, .svg or .pdf file.")],
    image: Annotated[
        str | None, Option(help="Which image of a file. By default, the first.")
    ] = None,
    images: Annotated[Path | None, Option(help="A folder with that image's photo.")] = None,
    model: options.Model = None,
    detector: options.Detector = None,
    relations: options.Relations = None,
    encoder: options.Encoder = None,
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Draw the boxes on a photo, beside its graph."""
    from graphcap.commands.show import show

    show(
        source,
        output,
        image=image,
        images=images,
        model=model,
        detector=detector,
        relations=relations,
        encoder=encoder,
        overrides=overrides or (),
        overwrite=overwrite,
        device=device,
    )
    printing.messages.print(f"Wrote {output}.")

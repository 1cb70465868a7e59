from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing
from graphcap_cli.ablate import Name
from graphcap_cli.show import Output, Width
from graphcap_cli.startup import start_torch


def grid(
    data: Annotated[Path, Argument(help="A store.")],
    systems: Annotated[list[Path], Argument(help="Runs, results files or an ablation's folder.")],
    output: Output,
    image: Annotated[
        list[str] | None, Option(help="An image's id or file name. Repeatable.")
    ] = None,
    count: Annotated[int, Option(help="Without --image, how many to draw at random.")] = 4,
    split: Annotated[
        str | None, Option(help="To draw from. By default test, if all systems have it.")
    ] = None,
    seed: Annotated[int, Option(help="Of that draw.")] = 0,
    names: Name = None,
    only: Annotated[str, Option(help="A,B,... the systems to keep, in this order.")] = "",
    references: Annotated[int, Option(min=0, help="How many to print for each image.")] = 1,
    width: Width = 6.75,
    encoder: options.Encoder = None,
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Draw some images with their graphs, and each system's caption."""
    start_torch()
    from graphcap.commands.grid import grid

    images = grid(
        data,
        systems,
        output,
        image=image or (),
        count=count,
        split=split,
        seed=seed,
        names=names or (),
        only=only,
        references=references,
        width=width,
        encoder=encoder,
        overrides=overrides or (),
        overwrite=overwrite,
        device=device,
    )
    if as_json:
        printing.print_json({"output": str(output), "images": images})
    else:
        line = f"Wrote {output}, with the images {', '.join(map(str, images))}."
        printing.messages.print(printing.plain(line))

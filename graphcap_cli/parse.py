from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch


def parse(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="TEXT|FILE...",
            help="Texts in quotes, files of captions, or .txt files with a text on each line.",
        ),
    ],
    output: Annotated[
        Path | None, Option(help="Write texts and graphs as .json or .csv, or graphs as .txt.")
    ] = None,
    model: Annotated[str, Option(help="A parsing run.")] = "bundled",
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Turn English text into scene graphs, one on each line."""
    start_torch()
    from graphcap.commands.parse import parse_inputs

    rows = parse_inputs(
        inputs,
        output=output,
        model=model,
        overrides=overrides or (),
        overwrite=overwrite,
        device=device,
    )
    if as_json:
        printing.print_json({"graphs": rows})
    if output:
        printing.messages.print(f"Wrote {len(rows):,} graphs to {output}.")
    elif not as_json:
        for row in rows:
            print(printing.plain(row["scene_graph"]))

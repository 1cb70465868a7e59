from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch


def export(
    run: Annotated[Path, Argument(help="A run's folder or hub id, or 'bundled'.")],
    out: Annotated[Path, Option(help="The copy's folder.")],
    relations: Annotated[Path | None, Option(help="A relation run to use on photos.")] = None,
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Copy a run for sharing, with float16 weights, a card and its plug-ins' source."""
    import graphcap

    start_torch()
    size = graphcap.export(
        run, out, relations=relations, overrides=overrides or (), overwrite=overwrite
    )
    if as_json:
        printing.print_json({"run": str(out), "bytes": size})
    else:
        printing.output.print(f"Wrote {printing.plain(out)} ({size / 1e6:.1f} MB).")

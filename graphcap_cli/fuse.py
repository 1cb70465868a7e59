from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch


def fuse(
    runs: Annotated[list[Path], Argument(help="Captioning runs that share a vocabulary.")],
    data: Annotated[list[Path], Option(help="A store. Repeat it for runs that read others.")],
    out: Annotated[Path, Option(help="The fused run's folder.")],
    values: options.Values = None,
    metric: options.Metric = "cider",
    encoder: options.Encoder = None,
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Fuse captioners into one run, with weights picked on val."""
    import graphcap

    start_torch()
    result = graphcap.fuse(
        runs,
        data,
        out,
        values=values or (),
        metric=metric,
        encoder=encoder,
        overrides=overrides or (),
        overwrite=overwrite,
        device=device,
    )
    (printing.print_json if as_json else printing.print_sweep)(result)

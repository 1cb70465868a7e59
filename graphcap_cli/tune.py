from pathlib import Path
from typing import Annotated

from typer import Argument

from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch


def tune(
    run: Annotated[Path, Argument(help="A captioning, fused or relation run.")],
    data: Annotated[list[Path], Argument(help="A store. A fused run may need several.")],
    values: options.Values = None,
    metric: options.Metric = "cider",
    detector: options.Detector = None,
    encoder: options.Encoder = None,
    overrides: options.Set = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Pick a run's confidence threshold, or its fusion weight, on val. Saves only a real gain."""
    import graphcap

    start_torch()
    result = graphcap.tune(
        run,
        data,
        values=values or (),
        metric=metric,
        detector=detector,
        encoder=encoder,
        overrides=overrides or (),
        device=device,
    )
    (printing.print_json if as_json else printing.print_sweep)(result)

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch


def train(
    data: Annotated[Path, Argument(help="A store from `graphcap prepare`.")],
    out: Annotated[Path, Option(help="The run's folder.")],
    preset: options.Preset = None,
    encoder: options.Encoder = None,
    overrides: options.Set = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run at --out exactly.")] = False,
    init: options.Init = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Train a captioner, a relation model or a detector."""
    import graphcap

    start_torch()
    try:
        result = graphcap.train(
            data,
            out,
            preset=preset,
            encoder=encoder,
            overrides=overrides or (),
            resume=resume,
            init=init,
            overwrite=overwrite,
            device=device,
        )
    except KeyboardInterrupt:
        if out.exists() and printing.is_first_process():
            printing.messages.print("Stopped. --resume continues from the last checkpoint.")
        raise
    if as_json:
        printing.print_json(result)
    elif printing.is_first_process():
        printing.output.print(
            "Trained {parameters:,} parameters for {steps:,} steps in {seconds:,.0f} s. "
            "The best weights are in {run}.".format(**result)
        )

import tomllib
from typing import Annotated

from typer import Argument

from graphcap_cli import options, printing


def presets(
    name: Annotated[str | None, Argument(help="Print this preset's file.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the presets of `train` and `prepare`, or print one."""
    import graphcap

    lists = {"train": graphcap.list_presets("train"), "prepare": graphcap.list_presets("prepare")}
    if as_json:
        printing.print_json(tomllib.loads(graphcap.read_preset(name)) if name else lists)
    elif name:
        print(graphcap.read_preset(name), end="")
    else:
        printing.print_table(["train --preset", ""], lists["train"].items())
        printing.output.print()
        printing.print_table(["prepare --preset", ""], lists["prepare"].items())

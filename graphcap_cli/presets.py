from typing import Annotated

from typer import Argument

from graphcap_cli import printing


def presets(name: Annotated[str | None, Argument(help="Print this preset's file.")] = None) -> None:
    """List the presets of `train` and `prepare`, or print one."""
    import graphcap

    if name:
        print(graphcap.read_preset(name), end="")
        return
    printing.print_table(["train --preset", ""], graphcap.list_presets("train").items())
    printing.output.print()
    printing.print_table(["prepare --preset", ""], graphcap.list_presets("prepare").items())

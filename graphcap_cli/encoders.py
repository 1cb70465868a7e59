from collections.abc import Mapping
from typing import Annotated

from rich.text import Text
from typer import Exit, Option

from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch


def encoders(
    check: Annotated[str | None, Option(metavar="E", help="Test this encoder for faults.")] = None,
    overrides: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """List the graph encoders, or check one."""
    start_torch()
    if check is None:
        from graphcap.encoders.registry import ENCODERS

        (printing.print_json if as_json else _print_list)(ENCODERS.summaries())
        return
    from graphcap.captioning.encoder_checks import run_checks

    faults = run_checks(check, overrides or ())
    (printing.print_json if as_json else _print_checks)(faults)
    if any(faults.values()):
        raise Exit(1)


def _print_list(summaries: Mapping[str, str]) -> None:
    printing.print_table(["Encoder", "What it is"], summaries.items())
    printing.output.print("\n--encoder also takes file.py:Class, module:Class and pyg:Layer.")


def _print_checks(faults: Mapping[str, str | None]) -> None:
    for title, fault in faults.items():
        mark = ("FAIL  ", "bold red") if fault else ("ok    ", "green")
        printing.output.print(
            Text.assemble(mark, title, f": {printing.plain(fault)}" if fault else "")
        )

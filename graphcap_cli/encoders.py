from typing import Annotated

from rich.text import Text
from typer import Exit, Option

from graphcap_cli import options, printing


def encoders(
    check: Annotated[str | None, Option(metavar="E", help="Test this encoder for faults.")] = None,
    overrides: options.Set = None,
) -> None:
    """List the graph encoders, or check one."""
    if check is None:
        from graphcap.encoders.registry import ENCODERS

        printing.print_table(["Encoder", "What it is"], ENCODERS.summaries().items())
        printing.output.print("\n--encoder also takes file.py:Class, module:Class and pyg:Layer.")
        return
    from graphcap.captioning.encoder_checks import run_checks

    results = run_checks(check, overrides or ())
    for title, fault in results.items():
        mark = ("FAIL  ", "bold red") if fault else ("ok    ", "green")
        printing.output.print(
            Text.assemble(mark, title, f": {printing.plain(fault)}" if fault else "")
        )
    if any(results.values()):
        raise Exit(1)

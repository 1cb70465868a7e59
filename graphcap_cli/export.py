from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing


def export(
    run: Annotated[Path, Argument(help="A run's folder.")],
    out: Annotated[Path, Option(help="The copy's folder.")],
    relations: Annotated[Path | None, Option(help="A relation run to use on photos.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Copy a run for sharing: float16 weights, and no checkpoint."""
    from graphcap.runs import export

    size = export.export(run, out, relations, overwrite)
    printing.output.print(f"Wrote {out} ({size / 1e6:.1f} MB).")

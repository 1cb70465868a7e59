from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from graphcap.runtime.errors import some
from graphcap_cli import options, printing


def relink(
    data: Annotated[Path, Argument(help="A store from `graphcap prepare`.")],
    images: Annotated[Path, Argument(help="The folder that holds its photos.")],
    as_json: options.Json = False,
) -> None:
    """Tell a store where its photos have moved."""
    from graphcap.preparation.relink import relink

    result = relink(data, images)
    if as_json:
        printing.print_json(result)
    else:
        missing = f" Still missing: {some(result.missing)}." if result.missing else ""
        printing.output.print(printing.plain(f"Found {result.found:,} photos.{missing}"))
    if result.missing:
        raise Exit(1)

"""The command's entry point. Each subcommand imports the library only when it runs."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated

import typer

from graphcap import __version__
from graphcap.runtime.errors import GraphcapError
from graphcap_cli.ablate import ablate
from graphcap_cli.caption import caption
from graphcap_cli.detect import detect
from graphcap_cli.encoders import encoders
from graphcap_cli.evaluate import evaluate
from graphcap_cli.export import export
from graphcap_cli.fuse import fuse
from graphcap_cli.grid import grid
from graphcap_cli.parse import parse
from graphcap_cli.prepare import prepare
from graphcap_cli.presets import presets
from graphcap_cli.printing import MessageHandler, complain
from graphcap_cli.relink import relink
from graphcap_cli.score import score
from graphcap_cli.show import show
from graphcap_cli.train import train
from graphcap_cli.tune import tune

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    caption,
    detect,
    parse,
    show,
    prepare,
    relink,
    train,
    evaluate,
    score,
    ablate,
    grid,
    tune,
    fuse,
    export,
    encoders,
    presets,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"graphcap {__version__}")
        raise typer.Exit


@app.callback()
def graphcap(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Photos to scene graphs to captions."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("graphcap")
    log.handlers, log.propagate = [MessageHandler()], False
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="graphcap")
    except GraphcapError as error:
        complain(str(error))
        sys.exit(2)
    except OSError as error:
        complain(f"{error}. Check the path, its permissions and the free space.")
        sys.exit(2)


def run() -> None:
    """`main` as a process of its own.

    Importing torch makes many lasting objects. Left alone, Python spends a second searching
    them for cycles: again and again during the imports, and once more as it exits.
    """
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    main()


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # It would print every object that is left as a leak.
        gc.freeze()

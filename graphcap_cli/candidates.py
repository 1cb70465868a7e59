"""Prints the captions that a result has beside its best."""

import sys
from typing import TYPE_CHECKING

from rich.text import Text

from graphcap_cli.printing import messages, output, plain

if TYPE_CHECKING:
    from graphcap.pipeline import Result


def print_candidates(result: "Result") -> None:
    """A line for each, with its log-probability."""
    console = messages if sys.stdout.isatty() and sys.stderr.isatty() else output
    lists = {"best": result.candidates, "samples": result.samples, "given": result.given}
    for title, candidates in lists.items():
        for place, (caption, log_prob) in enumerate(candidates):
            heading = "" if place else title
            console.print(Text.assemble((f"  {heading:9}{log_prob:8.2f}  ", "dim"), plain(caption)))

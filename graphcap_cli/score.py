from pathlib import Path
from typing import Annotated

from typer import Argument

from graphcap_cli import options, printing


def score(
    results: Annotated[Path, Argument(help="Captions in COCO's results format.")],
    references: Annotated[Path, Argument(help="COCO captions or a Karpathy file.")],
    metrics: options.Metrics = options.DEFAULT_METRICS,
    as_json: options.Json = False,
) -> None:
    """Score captions against their references."""
    import graphcap

    result = graphcap.score(results, references, metrics)
    (printing.print_json if as_json else printing.print_scores)(result)

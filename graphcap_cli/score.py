from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing

PerImage = Annotated[
    Path | None, Option(help="Write each image's caption and scores here, as .json or .csv.")
]


def score(
    results: Annotated[Path, Argument(help="Captions in COCO's results format.")],
    references: Annotated[Path, Argument(help="COCO captions or a Karpathy file.")],
    metrics: options.Metrics = options.DEFAULT_METRICS,
    frequencies: Annotated[
        str,
        Option(
            help="Where CIDEr-D's document frequencies come from: scored (as in pycocoevalcap) or "
            "references (the whole file). auto is scored from 100 images on."
        ),
    ] = "auto",
    as_json: options.Json = False,
) -> None:
    """Score captions against their references."""
    import graphcap

    result = graphcap.score(results, references, metrics=metrics, frequencies=frequencies)
    (printing.print_json if as_json else printing.print_scores)(result)

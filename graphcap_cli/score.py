from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing

PerImage = Annotated[
    Path | None, Option(help="Write each image's caption and scores here, as .json or .csv.")
]


def score(
    results: Annotated[Path, Argument(help="A caption for each image: JSON, CSV or text.")],
    references: Annotated[Path, Argument(help="Their references, in any caption format.")],
    metrics: options.Metrics = options.DEFAULT_METRICS,
    frequencies: Annotated[
        str,
        Option(
            help="Where CIDEr-D's document frequencies come from: scored (as in pycocoevalcap) or "
            "references (the whole file). auto is scored from 100 images on."
        ),
    ] = "auto",
    graphs: Annotated[
        list[Path] | None,
        Option(help="The store or files that the captions were written from. Repeatable."),
    ] = None,
    columns: Annotated[
        str | None,
        Option(
            metavar="ROLE=NAME,...",
            help="Names a table's columns where graphcap cannot tell, as in image=photo,caption=3. "
            "reference=NAME is the references' own.",
        ),
    ] = None,
    per_image: PerImage = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score captions against their references."""
    import graphcap

    result = graphcap.score(
        results,
        references,
        metrics=metrics,
        frequencies=frequencies,
        graphs=graphs or None,
        columns=columns,
        per_image=per_image,
        overwrite=overwrite,
    )
    (printing.print_json if as_json else printing.print_scores)(result)

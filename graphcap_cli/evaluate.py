from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphcap_cli import options, printing
from graphcap_cli.score import PerImage
from graphcap_cli.startup import start_torch


def evaluate(
    run: Annotated[Path, Argument(help="A run's folder or hub id, or 'bundled'.")],
    data: Annotated[list[Path], Argument(help="A store. A fused run may need several.")],
    split: Annotated[str, Option(help="train, val or test.")] = "test",
    metrics: options.Metrics = options.DEFAULT_METRICS,
    frequencies: Annotated[
        str,
        Option(
            help="Where CIDEr-D's document frequencies come from: scored (as in pycocoevalcap), "
            "split or train. auto is the first of these that has 100 images."
        ),
    ] = "auto",
    from_photos: Annotated[
        bool, Option("--from-photos", help="Caption the split's photos, not its stored graphs.")
    ] = False,
    min_objects: Annotated[int, Option(help="Leave out graphs with fewer objects.")] = 0,
    output: Annotated[Path | None, Option(help="Write the captions here.")] = None,
    per_image: PerImage = None,
    report: Annotated[
        Path | None, Option(help="Write a page of each image's caption, scores and graph here.")
    ] = None,
    modes: Annotated[str, Option(help="For a relation run.")] = "predcls,sgcls,sgdet",
    unique_triplets: Annotated[
        bool, Option("--unique-triplets", help="Count a repeated gold triplet once.")
    ] = False,
    detector: options.Detector = None,
    encoder: options.Encoder = None,
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Score a run on a split of a store."""
    import graphcap

    start_torch()
    result = graphcap.evaluate(
        run,
        data,
        split=split,
        metrics=metrics,
        frequencies=frequencies,
        from_photos=from_photos,
        min_objects=min_objects,
        output=output,
        per_image=per_image,
        report=report,
        modes=modes,
        unique_triplets=unique_triplets,
        detector=detector,
        encoder=encoder,
        overrides=overrides or (),
        overwrite=overwrite,
        device=device,
    )
    (printing.print_json if as_json else printing.print_scores)(result)

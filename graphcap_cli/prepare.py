from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch


def prepare(
    out: Annotated[Path, Option(help="The store's folder.")],
    graphs: Annotated[
        list[Path] | None,
        Option(help="Objects, relations or region features, or an earlier store. Repeatable."),
    ] = None,
    captions: Annotated[
        list[Path] | None, Option(help="COCO's, Karpathy's, or any table. Repeatable.")
    ] = None,
    splits: Annotated[
        list[Path] | None,
        Option(help="A folder of train.txt, val.txt and test.txt, or a Karpathy file. Repeatable."),
    ] = None,
    images: Annotated[
        Path | None, Option(help="A folder of photos to extract features from.")
    ] = None,
    columns: options.Columns = None,
    parse: Annotated[
        str | None,
        Option(metavar="each|merged", help="Make a graph of each caption, or one for each image."),
    ] = None,
    parser: Annotated[str | None, Option(help="A parsing run. By default, 'bundled'.")] = None,
    detector: options.Detector = None,
    relations: options.Relations = None,
    concepts: options.Concepts = None,
    prompts: options.Prompts = None,
    preset: options.Preset = None,
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Join annotation files and photos into a store for training."""
    import graphcap

    if images or relations or parse:  # Work on annotations alone needs no torch.
        start_torch()
    summary = graphcap.prepare(
        out,
        graphs=graphs or (),
        captions=captions or (),
        splits=splits or (),
        images=images,
        columns=columns,
        parse=parse,
        parser=parser,
        detector=detector,
        relations=relations,
        concepts=concepts,
        prompts=prompts,
        preset=preset,
        overrides=overrides or (),
        overwrite=overwrite,
        device=device,
    )
    if as_json:
        printing.print_json(summary)
    elif printing.is_first_process():
        _print_summary(summary, out)
    if summary["broken_photos"]:
        raise Exit(1)


def _print_summary(summary: dict[str, Any], out: Path) -> None:
    columns = ["images", "objects", "relations", "captions"]
    columns += [key for key in ("attributes", "photos") if summary[key]]
    rows = summary["splits"] | {"all": summary}
    printing.print_table(
        ["Split", *map(str.capitalize, columns)],
        ([name, *(row[key] for key in columns)] for name, row in rows.items()),
    )
    if summary["changes"]:
        printing.output.print()
        changes = summary["changes"].items()
        printing.print_table(
            ["Count", "Change", "Reason"], ([n, *why.split(": ", 1)] for why, n in changes)
        )
    labels = ", ".join(f"{count:,} {kind}" for kind, count in summary["labels"].items())
    lines = [
        *(f"Read {file['name']} as {file['format']}." for file in summary["files"]),
        f"Splits {summary['splits_origin']}.",
        f"Labels: {labels}.",
        *([f"Features: {summary['features']}."] if summary["features"] else []),
        *(["The graphs come from the captions."] if summary["graphs_from_captions"] else []),
        *(f"Could not read {photo}." for photo in summary["broken_photos"]),
        f"Wrote {out}.",
    ]
    printing.output.print("", *map(printing.plain, lines), sep="\n")

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from graphcap_cli import options, printing
from graphcap_cli.score import PerImage
from graphcap_cli.startup import start_torch

Name = Annotated[
    list[str] | None,
    Option("--name", metavar="SYSTEM=NAME", help="What to call a system in print. Repeatable."),
]


def ablate(
    data: Annotated[Path, Argument(help="A store from `graphcap prepare`.")],
    out: Annotated[Path, Option(help="The study's folder. Give it again to resume or extend it.")],
    encoders: Annotated[str, Option(help=r"A,B,... each maybe with options: gat\[heads=4].")] = "",
    seeds: Annotated[int, Option(help="Seeds for each system.")] = 3,
    vary: Annotated[
        list[str] | None, Option(metavar="KEY=A,B", help="Vary a config key too. Repeatable.")
    ] = None,
    controls: Annotated[
        str, Option(help="Some of no-edges, rewired, shuffled-labels, reversed.")
    ] = "",
    preset: options.Preset = None,
    overrides: options.Set = None,
    init: options.Init = None,
    split: Annotated[str, Option(help="The split to compare on.")] = "val",
    baseline: Annotated[str | None, Option(help="A system's name. By default, the first.")] = None,
    metric: options.Metric = "cider",
    metrics: options.Metrics = "bleu,rouge,cider",
    devices: Annotated[
        str, Option("--devices", "--device", help="cuda:0,cuda:1 or cpu,cpu. By default, all GPUs.")
    ] = "",
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Job I of an array of N, from 0.")
    ] = None,
    names: Name = None,
    per_image: PerImage = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the --per-image file.")] = False,
    as_json: options.Json = False,
) -> None:
    """Compare encoders, or any settings, over several seeds."""
    start_torch()
    import graphcap
    from graphcap.report import tables
    from graphcap.report.ablation import footnotes

    result = graphcap.ablate(
        data,
        out,
        encoders=encoders,
        seeds=seeds,
        vary=vary or (),
        controls=controls,
        preset=preset,
        overrides=overrides or (),
        init=init,
        split=split,
        baseline=baseline,
        metric=metric,
        metrics=metrics,
        devices=devices,
        shard=shard,
        names=names or (),
        per_image=per_image,
        overwrite=overwrite,
    )
    if as_json:
        printing.print_json(result)
    else:
        for header, *rows in (tables.tested_table(result), tables.other_table(result)):
            printing.print_table(header, rows, numeric=True)
            printing.output.print()
        lines = [*footnotes(result), f"See {out / result['page']}."]
        printing.output.print(*map(printing.plain, lines), sep="\n")
    if result.failed:
        raise Exit(1)

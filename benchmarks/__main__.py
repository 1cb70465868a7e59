"""python -m benchmarks --peers DIR [--json]"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import torch
import typer

from benchmarks import others, up_down
from benchmarks.rows import Row, measure
from graphcap import GraphcapError
from graphcap.runtime.devices import pick_device, reuse_freed_memory
from graphcap.runtime.settings import split_list

GROUPS = ("up-down", "gcn", "metrics", "photos")
HEADER = ("Work", "Ratio", "Spread", "graphcap", "Peer", "Of the limit", "MB", "Peer MB", "")
LINE = "{:<29}{:>6}{:>14}{:>10}{:>10}{:>14}{:>7}{:>9}  {}"


def main(
    peers: Annotated[
        Path | None, typer.Option(help="Holds ImageCaptioning.pytorch and xmodaler.")
    ] = None,
    only: Annotated[str, typer.Option(help="Some of these.")] = ",".join(GROUPS),
    offline: Annotated[bool, typer.Option("--offline", help="Give DETR random weights.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Tiny sizes, to check it runs.")] = False,
    rounds: Annotated[int, typer.Option(min=1)] = 5,
    device: str | None = None,
    as_json: Annotated[bool, typer.Option("--json", help="The table goes to stderr.")] = False,
) -> None:
    """Times graphcap beside its peers, with the same sizes, inputs, threads and allocator."""
    where, results = pick_device(device), dict[str, dict[str, Any]]()
    if unknown := set(split_list(only)) - set(GROUPS):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(GROUPS)}.")
    for name in ("ImageCaptioning.pytorch", "xmodaler"):
        if peers and not (peers / name).is_dir():
            raise typer.BadParameter(f"{peers} has no checkout named {name}.")
    reuse_freed_memory()
    typer.echo(LINE.format(*HEADER).rstrip(), err=as_json)
    with TemporaryDirectory() as scratch:
        races: dict[str, Callable[[], Iterable[list[Row]]]] = {
            "up-down": lambda: up_down.races(peers, Path(scratch), where, quick=quick),
            "gcn": lambda: [others.gated_gcn(peers, where, quick=quick)],
            "metrics": lambda: [others.metrics(quick=quick)],
            "photos": lambda: [others.photos(Path(scratch), where, offline=offline, quick=quick)],
        }
        for name in split_list(only):
            try:
                for rows in races[name]():
                    for key, result in measure(rows, where, rounds).items():
                        results[key] = result
                        typer.echo(_line(key, result), err=as_json)
            except (GraphcapError, OSError) as error:
                typer.echo(f"Left out {name}: {error}", err=True)
    if any(result["disturbed"] for result in results.values()):
        typer.echo("Something else used the machine. Run the disturbed rows again.", err=True)
    if as_json:
        ratios = {key: result["ratio"] for key, result in results.items() if result["peer"]}
        name = torch.cuda.get_device_name(where) if where.type == "cuda" else str(where)
        machine = {"device": name, "threads": torch.get_num_threads(), "quick": quick}
        print(json.dumps({"ratios": ratios, "details": results, **machine}))


def _line(key: str, result: dict[str, Any]) -> str:
    sides, share = (result["graphcap"], result["peer"]), result["share_of_limit"]
    return LINE.format(
        key,
        f"{result['ratio']:.1f}x" if result["peer"] else "",
        "{:.1f} to {:.1f}".format(*result["spread"]) if result["peer"] else "",
        *(f"{side['seconds']:.3f} s" if side else "" for side in sides),
        "disturbed" if result["disturbed"] else f"{share:.0%}" if share else "",
        *(f"{side['peak_mb']:,.0f}" if side else "" for side in sides),
        ", ".join(f"{name} {value:.3g}" for name, value in result["facts"].items()),
    ).rstrip()


if __name__ == "__main__":
    typer.run(main)

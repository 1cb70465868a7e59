"""python -m benchmarks --peers DIR [--json]"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import torch
import typer

from benchmarks import others, up_down
from benchmarks.rows import Row
from graphcap import GraphcapError
from graphcap.runtime.devices import pick_device
from graphcap_cli.printing import messages, print_table


def main(
    peers: Annotated[
        Path | None, typer.Option(help="Holds ImageCaptioning.pytorch and xmodaler.")
    ] = None,
    only: Annotated[str, typer.Option(help="Some of up-down, gcn, metrics, photos.")] = "",
    offline: Annotated[bool, typer.Option("--offline", help="Give DETR random weights.")] = False,
    rounds: int = 3,
    device: str | None = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Times graphcap beside its peers, with the same sizes, inputs and threads."""
    where, results = pick_device(device), dict[str, dict[str, Any]]()
    for name in ("ImageCaptioning.pytorch", "xmodaler"):
        if peers and not (peers / name).is_dir():
            raise typer.BadParameter(f"{peers} has no checkout named {name}.")
    with TemporaryDirectory() as scratch:
        groups: list[tuple[str, Callable[[], Iterator[Row]]]] = [
            ("gcn", lambda: others.dense_gcn(peers, where)),
            ("gcn", lambda: others.sparse_gcn(where)),
            ("metrics", others.metrics),
            ("photos", lambda: others.photos(Path(scratch), where, offline)),
            # Last, since it ends by changing the allocator.
            ("up-down", lambda: up_down.rows(peers, Path(scratch), where)),
        ]
        for name, rows in groups:
            try:
                for row in rows() if not only or name in only.split(",") else ():
                    results |= row.measure(where, rounds)
            except (GraphcapError, OSError) as error:
                messages.print(f"Left out {name}: {error}")
    if as_json:
        ratios = {name: result["ratio"] for name, result in results.items() if result["peer"]}
        name = torch.cuda.get_device_name(where) if where.type == "cuda" else str(where)
        machine = {"device": name, "threads": torch.get_num_threads()}
        print(json.dumps({"ratios": ratios, "details": results, **machine}))
    elif results:
        header = ["Work", "Ratio", "graphcap", "Peer", "Of the limit", "graphcap MB", "Peer MB"]
        print_table(
            header, [_cells(name, result) for name, result in results.items()], numeric=True
        )


def _cells(name: str, result: dict[str, Any]) -> list[Any]:
    sides, ratio, share = (
        (result["graphcap"], result["peer"]),
        result["ratio"],
        result["share_of_limit"],
    )
    seconds = [f"{side['seconds']:.3f} s" if side else "" for side in sides]
    memory = [f"{side['peak_mb']:,.0f}" if side else "" for side in sides]
    return [
        name,
        f"{ratio:.1f}x" if ratio else "",
        *seconds,
        f"{share:.0%}" if share else "",
        *memory,
    ]


typer.run(main)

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
from graphcap.devices import pick_device
from graphcap_cli.printing import messages, print_table


def main(
    peers: Annotated[Path, typer.Option(help="Holds ImageCaptioning.pytorch and xmodaler.")],
    only: Annotated[str, typer.Option(help="Some of up-down, gcn, metrics, photos.")] = "",
    rounds: int = 3,
    device: str | None = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Times graphcap beside its peers, with the same sizes, inputs and threads."""
    where, results = pick_device(device), dict[str, dict[str, Any]]()
    with TemporaryDirectory() as scratch:
        groups: list[tuple[str, Callable[[], Iterator[Row]]]] = [
            ("up-down", lambda: up_down.rows(peers, Path(scratch), where)),
            ("gcn", lambda: others.dense_gcn(peers, where)),
            ("gcn", lambda: others.sparse_gcn(where)),
            ("metrics", others.metrics),
            ("photos", lambda: others.photos(Path(scratch), where)),
        ]
        for name, rows in groups:
            try:
                for row in rows() if not only or name in only.split(",") else ():
                    results |= row.measure(where, rounds)
            except (GraphcapError, OSError) as error:
                messages.print(f"Left out {name}: {error}")
    if as_json:
        ratios = {name: result["ratio"] for name, result in results.items()}
        machine = {"device": str(where), "threads": torch.get_num_threads()}
        print(json.dumps({"ratios": ratios, "details": results, **machine}))
    elif results:
        header = ["Work", "Ratio", "graphcap", "Peer", "Of the limit", "graphcap MB", "Peer MB"]
        print_table(
            header, [_cells(name, result) for name, result in results.items()], numeric=True
        )


def _cells(name: str, result: dict[str, Any]) -> list[Any]:
    sides, share = (result["graphcap"], result["peer"]), result["share_of_limit"]
    seconds, memory = [f"{s['seconds']:.3f} s" for s in sides], [round(s["peak_mb"]) for s in sides]
    return [name, f"{result['ratio']:.1f}x", *seconds, f"{share:.0%}" if share else "", *memory]


typer.run(main)

"""Everyday commands in two checkouts, on COCO's boxes, with checks that their results agree.

python -m benchmarks.versions --before DIR --coco DIR --work DIR
"""

import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import msgspec
import typer

from graphcap.data.store import Store
from graphcap.runtime.settings import split_list

THIS_CHECKOUT = Path(__file__).resolve().parent.parent
VAL2014 = [("--graphs", "instances.json"), ("--captions", "captions.json"), ("--splits", "splits")]
TRAIN2014 = [("--graphs", "instances_train2014.zip"), ("--captions", "captions_train2014.zip")]
LINE = "{:<15}{:>10}{:>10}{:>8}  {}"


@dataclass
class Result:
    seconds: float
    figures: dict[str, float] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)
    """By image: what both versions should agree on."""


@dataclass
class Version:
    """A checkout's commands, run in an empty folder that also holds their caches."""

    checkout: Path
    scratch: Path
    model: Path
    """The earlier checkout's bundled model, which both sides use."""

    def python(self, *arguments: object) -> str:
        caches = dict.fromkeys(("XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR"), str(self.scratch))
        variables = os.environ | caches | {"PYTHONPATH": str(self.checkout)}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.scratch, env=variables, capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(f"In {self.checkout}, {' '.join(command)} failed:\n{done.stderr}")
        return done.stdout

    def time(self, *arguments: object) -> float:
        start = time.perf_counter()
        self.python("-m", "graphcap_cli", *arguments)
        return time.perf_counter() - start

    def cider(self, run: str | Path, split: str) -> float:
        options = ("--split", split, "--metrics", "cider", "--json")
        scores = json.loads(self.python("-m", "graphcap_cli", "evaluate", run, "data", *options))
        return float(scores["cider_d"])


def epoch(version: Version) -> Result:
    seconds = version.time("train", "data", "--out", "run", "--set", "train.epochs=1")
    return Result(seconds, {"test CIDEr-D": version.cider("run", "test")})


def self_critical(version: Version) -> Result:
    is_renamed = (version.checkout / "graphcap/presets/boxes-self-critical.toml").exists()
    preset = "boxes-self-critical" if is_renamed else "bundled-self-critical"
    recipe = ("--preset", preset, "--init", version.model, "--set", "train.epochs=1")
    seconds = version.time("train", "data", "--out", "run", *recipe)
    runs = {"val CIDEr-D at the start": version.model, "at the end": version.scratch / "run"}
    return Result(seconds, {name: version.cider(run, "val") for name, run in runs.items()})


def caption(version: Version) -> Result:
    options = "--model", version.model, "--output", "captions.json"
    seconds = version.time("caption", "graphs.json", *options)
    written = json.loads((version.scratch / "captions.json").read_bytes())
    return Result(seconds, outputs={str(item["image_id"]): item["caption"] for item in written})


def relations(version: Version) -> Result:
    seconds = version.time("prepare", "--graphs", "data", "--relations", "bundled", "--out", "out")
    store, edges = Store(version.scratch / "out"), {}
    columns = ("image_id", "edge_subject", "edge_type", "edge_object")
    for image, *own in zip(*(store.table[name].to_pylist() for name in columns), strict=True):
        named = (f"{s} {store.names.predicates[p]} {o}" for s, p, o in zip(*own, strict=True))
        edges[image] = sorted(named)
    return Result(seconds, {"edges": sum(map(len, edges.values()))}, edges)


def first_step(version: Version) -> Result:
    """The second run's time. It includes saving the run after that step."""
    settings = ("--set", "train.max_steps=1", "--set", "train.val_images=0")
    first, second = (version.time("train", "data", "--out", out, *settings) for out in "ab")
    return Result(second, {"seconds of the first run": first})


# Each row's work, and the store that it finds as `data`.
ROWS: dict[str, tuple[Callable[[Version], Result], str | None]] = {
    "epoch": (epoch, "val2014"),
    "self-critical": (self_critical, "val2014"),
    "caption": (caption, None),
    "relations": (relations, "graphs"),
    "first-step": (first_step, "all"),
}


def write_graphs(coco: Path, file: Path, count: int) -> None:
    """The first images of train2014 that have boxes, as a COCO file."""
    with zipfile.ZipFile(coco / "instances_train2014.zip") as archive:
        whole = json.loads(archive.read("instances_train2014.json"))
    ids = set(sorted({box["image_id"] for box in whole["annotations"]})[:count])
    whole["images"] = [image for image in whole["images"] if image["id"] in ids]
    whole["annotations"] = [box for box in whole["annotations"] if box["image_id"] in ids]
    file.write_text(json.dumps(whole))


def run_row(
    row: str, checkout: Path, stores: Path, coco: Path, graphs: Path, model: Path
) -> Result:
    """On a copy of the version's own store, so that no row finds what another has cached."""
    work, store = ROWS[row]
    with TemporaryDirectory(dir=stores) as scratch:
        version = Version(checkout, Path(scratch), model)
        shutil.copy(graphs, version.scratch / "graphs.json")
        if store:
            if not (stores / store).exists():
                files = VAL2014 + TRAIN2014 if store == "all" else VAL2014
                inputs = [part for option, name in files for part in (option, coco / name)]
                inputs = ["--graphs", graphs] if store == "graphs" else inputs
                version.time("prepare", *inputs, "--out", stores / store)
            shutil.copytree(stores / store, version.scratch / "data")
        # Neither side should pay for compiling its source, or for reading torch from the disk.
        packages = (checkout / "graphcap", checkout / "graphcap_cli")
        version.python("-m", "compileall", "-q", *packages)
        version.python("-c", "import torch_geometric")
        return work(version)


def compare(before: Result, after: Result) -> dict[str, Any]:
    checks: dict[str, Any] = {
        name: [value, after.figures[name]] for name, value in before.figures.items()
    }
    if images := before.outputs.keys() | after.outputs.keys():
        differ = sum(before.outputs.get(image) != after.outputs.get(image) for image in images)
        checks |= {"images": len(images), "that differ": differ}
    ratio = before.seconds / after.seconds
    return {"before": before.seconds, "after": after.seconds, "ratio": ratio, "checks": checks}


def _line(row: str, result: dict[str, Any]) -> str:
    def show(value: Any) -> str:
        return " / ".join(map(show, value)) if isinstance(value, list) else f"{round(value, 1):,}"

    checks = "; ".join(f"{name} {show(value)}" for name, value in result["checks"].items())
    seconds = (f"{result[side]:.1f} s" for side in ("before", "after"))
    return LINE.format(row, *seconds, f"{result['ratio']:.2f}x", checks)


def _folder(text: str) -> Any:
    return typer.Option(help=text, file_okay=False, resolve_path=True)


def main(
    before: Annotated[Path, _folder("The checkout to compare with.")],
    coco: Annotated[Path, _folder("COCO's files, laid out as docs/speed.md says.")],
    work: Annotated[Path, _folder("Keeps both sides' stores, and the results of --before.")],
    after: Annotated[Path, _folder("The checkout to time.")] = THIS_CHECKOUT,
    only: Annotated[str, typer.Option(help="Some of these.")] = ",".join(ROWS),
    graphs: Annotated[int, typer.Option(min=1, help="For caption and relations.")] = 50_000,
    both: Annotated[bool, typer.Option("--both", help="Time --before again too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="The table goes to stderr.")] = False,
) -> None:
    """Times commands from a cold start in two checkouts, which share this Python's libraries."""
    if unknown := set(split_list(only)) - ROWS.keys():
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(ROWS)}.")
    needed = [checkout / "graphcap_cli" for checkout in (before, after)]
    for path in [*needed, *(coco / name for _, name in VAL2014 + TRAIN2014)]:
        if not path.exists():
            raise typer.BadParameter(f"{path.parent} has no {path.name}.")
    for side in ("before", "after"):
        (work / f"{side}-stores").mkdir(parents=True, exist_ok=True)
    setup = f"--before {before} --coco {coco} --graphs {graphs}"
    setup_file, graph_file = work / "setup.txt", work / "graphs.json"
    if not setup_file.exists():
        write_graphs(coco, graph_file, graphs)
        setup_file.write_text(setup)
    elif setup_file.read_text() != setup:
        raise typer.BadParameter(f"{work} was made with {setup_file.read_text()}. Name another.")

    results, model = {}, before / "graphcap" / "pretrained" / "coco"
    header = LINE.format("Work", "Before", "After", "Ratio", "Checks, before / after")
    typer.echo(header, err=as_json)
    for row in split_list(only):
        kept = work / f"before-{row}.json"
        is_kept = kept.exists() and not both
        if not is_kept:
            old = run_row(row, before, work / "before-stores", coco, graph_file, model)
            kept.write_bytes(msgspec.json.encode(old))
        old = Result(**json.loads(kept.read_bytes()))
        new = run_row(row, after, work / "after-stores", coco, graph_file, model)
        results[row] = compare(old, new) | {"before_is_kept": is_kept}
        note = " (before: from an earlier run)" * is_kept
        typer.echo(_line(row, results[row]) + note, err=as_json)
    if as_json:
        print(json.dumps(results))


if __name__ == "__main__":
    typer.run(main)

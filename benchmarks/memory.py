"""The peak memory of one graph at the limits alone, of 63 small ones alone, and of all together.

python -m benchmarks.memory
"""

import json
import shlex
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

import graphcap
from benchmarks.processes import measure
from benchmarks.up_down import generated_caption
from graphcap.decoders.registry import DECODERS
from graphcap.runtime.limits import MAX_OBJECTS, MAX_RELATIONS
from graphcap_cli.printing import print_table

OBJECTS, PREDICATES = ("person", "dog", "car", "horse", "chair"), 50
SMALL_GRAPHS, SMALL = 63, (7, 5)
_STEPS = "--set train.epochs=2 --set train.batch_size=64 --set train.val_images=0"

# They run in this order, in the data's folder. The default view, `scene`, has the most edges.
COMMANDS = {
    **{
        f"train, {encoder}": f"train data --encoder {encoder} {_STEPS} --out {encoder}"
        for encoder in ("none", "gat", "gated-gcn", "graph-transformer")
    },
    **{
        f"train, edge-as-node, {decoder}": f"train data --set view=edge-as-node {_STEPS} "
        f"--set decoder.name={decoder} --out {decoder}"
        for decoder in DECODERS.built_in
    },
    "evaluate, graph-transformer": "evaluate graph-transformer data --metrics cider",
    "caption, bundled": "caption graphs.json --output results.json",
    "prepare --relations bundled": "prepare --graphs data --relations bundled --out related",
    **{
        f"{verb}, {preset}": command
        for preset in ("motifnet-layout", "pair-classifier", "frequency")
        for verb, command in {
            "train": f"train data --preset {preset} --set model.pixels=false --out {preset} "
            + (_STEPS if preset != "frequency" else ""),
            "evaluate": f"evaluate {preset} data",
        }.items()
    },
}


def write_store(sizes: list[tuple[int, int]]) -> None:
    """Graphs with these numbers of objects and relations, in both splits of `data`."""
    generator = np.random.default_rng(0)
    objects: list[dict] = []
    images, relations, captions = [], [], []
    for image, (nodes, edges) in enumerate(sizes * 2):
        images.append({"id": image, "file_name": f"p{image}.jpg", "width": 640, "height": 480})
        first = len(objects)
        objects += [
            {"id": first + n, "image_id": image, "bbox": box, "category_id": n % len(OBJECTS)}
            for n, box in enumerate(generator.integers(10, 240, (nodes, 4)).tolist())
        ]
        relations += [
            {
                "subject_id": first + pair // nodes,
                "object_id": first + pair % nodes,
                "predicate_id": int(generator.integers(PREDICATES)),
            }
            for pair in generator.choice(nodes**2, edges, replace=False).tolist()
        ]
        captions += [
            {"id": 5 * image + n, "image_id": image, "caption": " ".join(words)}
            for n, words in enumerate(generated_caption(generator) for _ in range(5))
        ]
    graphs = {
        "images": images,
        "annotations": objects,
        "categories": [{"id": n, "name": name} for n, name in enumerate(OBJECTS)],
        "rel_annotations": relations,
        "rel_categories": [{"id": n, "name": f"verb{n}"} for n in range(PREDICATES)],
    }
    Path("graphs.json").write_text(json.dumps(graphs))
    Path("captions.json").write_text(json.dumps({"images": images, "annotations": captions}))
    Path("splits").mkdir()
    for split, part in (("train", images[: len(sizes)]), ("test", images[len(sizes) :])):
        Path(f"splits/{split}.txt").write_text("\n".join(str(image["id"]) for image in part))
    graphcap.prepare("data", "graphs.json", "captions.json")


def main(
    objects: Annotated[int, typer.Option(help="In the large graph.")] = MAX_OBJECTS,
    relations: Annotated[int, typer.Option(help="In the large graph.")] = MAX_RELATIONS,
    only: Annotated[str, typer.Option(help="Run the rows whose title has this text.")] = "",
) -> None:
    """Prints the peak gigabytes of each command's whole process."""
    large, small = [(objects, relations)], [SMALL] * SMALL_GRAPHS
    commands = {title: command for title, command in COMMANDS.items() if only in title}
    columns = []
    for sizes in (large, small, large + small):
        with TemporaryDirectory() as scratch, chdir(scratch):
            write_store(sizes)
            peaks = (measure("-m", "graphcap_cli", *shlex.split(c))[1] for c in commands.values())
            columns.append([f"{peak:.2f}" for peak in peaks])
    header = ["Command", "Large graph", f"{SMALL_GRAPHS} small", "Together"]
    print_table(header, zip(commands, *columns, strict=True), numeric=True)


if __name__ == "__main__":
    typer.run(main)

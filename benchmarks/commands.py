"""Every command from a cold start and through the Python API, on generated data of three sizes.

python -m benchmarks.commands
"""

import json
import shlex
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
from PIL import Image

import graphcap
from benchmarks.processes import measure
from benchmarks.up_down import generated_caption
from graphcap.pipeline import Pipeline
from graphcap.samples import sample_photo
from graphcap_cli.printing import print_table

IMAGES = {"small": 200, "usual": 5000, "tenfold": 50_000}
IMAGES_PER_PHOTO = 200
_STEPS = {"train.max_steps": 20, "train.val_images": 100}
_SET = " ".join(f"--set {key}={value}" for key, value in _STEPS.items())
_METRICS = "bleu,rouge,cider"

# Each command, and the same call in Python. They run in this order, in the data's folder.
COMMANDS: dict[str, Callable[[], object] | None] = {
    "--help": None,
    "presets": None,
    "encoders --check gated-gcn": lambda: graphcap.check_encoder("gated-gcn"),
    "prepare --graphs graphs.json --captions captions.json --out data": lambda: graphcap.prepare(
        "api/data", "graphs.json", "captions.json"
    ),
    "prepare --graphs data --relations bundled --out related": lambda: graphcap.prepare(
        "api/related", "data", relations="bundled"
    ),
    "prepare --images photos --out regions": lambda: graphcap.prepare(
        "api/regions", images="photos"
    ),
    f"train data --out run {_SET}": lambda: graphcap.train("data", "api/run", overrides=_STEPS),
    f"evaluate bundled data --metrics {_METRICS}": lambda: graphcap.evaluate(
        "bundled", "data", metrics=_METRICS
    ),
    "caption graphs.json --output results.json": lambda: Pipeline().caption("graphs.json"),
    f"score results.json captions.json --metrics {_METRICS}": lambda: graphcap.score(
        "results.json", "captions.json", metrics=_METRICS
    ),
    "caption photos --output photos.json": lambda: Pipeline().caption("photos"),
    "detect photos --output detected.json": lambda: Pipeline().detect("photos"),
    "show data --output picture.png": lambda: graphcap.show("data", "api/picture.png"),
    f"ablate data --encoders none,gat --seeds 1 --out study {_SET}": lambda: graphcap.ablate(
        "data", "api/study", encoders="none,gat", seeds=1, overrides=_STEPS
    ),
    "fuse run run --data data --value 0.5 --out fused": lambda: graphcap.fuse(
        ["run", "run"], "data", "api/fused", values=[0.5]
    ),
    "tune fused data --value 0.5": lambda: graphcap.tune("api/fused", "data", values=[0.5]),
    "export run --out shared": lambda: graphcap.export("run", "api/shared"),
}


def write_inputs(images: int) -> None:
    """COCO's formats and classes, with its 7 objects and 5 captions for an image."""
    generator, names = np.random.default_rng(0), Pipeline().model.members[0].names.objects[1:]
    listed = [
        {"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(images)
    ]
    owners = np.arange(images).repeat(generator.geometric(1 / 7, images)).tolist()
    boxes = generator.integers(10, [320, 240, 320, 240], (len(owners), 4)).tolist()
    objects = [
        {"id": n, "image_id": image, "bbox": box, "category_id": int(len(names) * share**3)}
        for n, (image, box, share) in enumerate(
            zip(owners, boxes, generator.random(len(owners)), strict=True)
        )
    ]
    captions = [
        {"id": n, "image_id": n // 5, "caption": " ".join(generated_caption(generator))}
        for n in range(5 * images)
    ]
    categories = [{"id": n, "name": name} for n, name in enumerate(names)]
    graphs = {"images": listed, "annotations": objects, "categories": categories}
    Path("graphs.json").write_text(json.dumps(graphs))
    Path("captions.json").write_text(json.dumps({"images": listed, "annotations": captions}))
    Path("photos").mkdir()
    with Image.open(sample_photo()) as photo:
        for n in range(images // IMAGES_PER_PHOTO):
            photo.rotate(n % 20).resize((640, 480 - 20 * (n % 4))).save(f"photos/{n}.jpg")


def _time(command: str, call: Callable[[], object] | None) -> str:
    cold, gigabytes = measure("-m", "graphcap_cli", *shlex.split(command))
    if call is None:
        return f"{cold:.1f} s, {gigabytes:.1f} GB"
    start = time.perf_counter()
    call()
    return f"{cold:.1f} ({time.perf_counter() - start:.1f}) s, {gigabytes:.1f} GB"


def main(sizes: Annotated[str, typer.Option(help="Some of these.")] = ",".join(IMAGES)) -> None:
    """Prints the seconds from a cold start, those of the API in brackets, and the peak memory."""
    columns = []
    for size in sizes.split(","):
        with TemporaryDirectory() as scratch, chdir(scratch):
            write_inputs(IMAGES[size])
            columns.append([_time(*pair) for pair in COMMANDS.items()])
    names = [command.removesuffix(_SET) for command in COMMANDS]
    header = ["Command", *(f"{IMAGES[size]:,} images" for size in sizes.split(","))]
    print_table(header, zip(names, *columns, strict=True), numeric=True)


if __name__ == "__main__":
    typer.run(main)

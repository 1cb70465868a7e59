"""`prepare` at Visual Genome's size against a bare `json.load`, and a store of COCO's features.

python -m benchmarks.prepare
"""

import json
import random
import time
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.processes import measure

IMAGES = 108_077
FEATURE_IMAGES, REGIONS, FEATURE_WIDTH = 123_287, 36, 2048


def write_genome(folder: Path, images: int) -> Path:
    """About 35 objects and 21 relations an image, with the real file's fields and its quirks:
    capitals, repeated triplets, and boxes past the border.
    """
    generator, folder = random.Random(0), folder / str(images)
    folder.mkdir()
    weights = list(accumulate(1 / rank for rank in range(1, 60_000)))

    def words(kind: str, count: int) -> list[str]:
        ranks = generator.choices(range(len(weights)), cum_weights=weights, k=count)
        return [f"{kind}{rank}" for rank in ranks]

    def graph(image: int) -> dict[str, Any]:
        objects: list[dict[str, Any]] = []
        for place, name in enumerate(words("n", generator.randint(5, 65))):
            x, y, w, h = (int(generator.random() * side) + 1 for side in (300, 220, 210, 165))
            objects.append({"synsets": [f"{name}.n.01"], "h": h, "object_id": 100 * image + place})
            objects[-1] |= {"names": [name], "w": w, "y": y, "x": x}
            if generator.random() < 0.45:
                objects[-1]["attributes"] = words("a", generator.randint(1, 2))
        links: list[dict[str, Any]] = []
        for predicate in words("p", generator.randint(0, 42)):
            subject, target = (item["object_id"] for item in generator.sample(objects, 2))
            spelling = predicate.upper() if generator.random() < 0.29 else predicate
            link: dict[str, Any] = {"synsets": [f"{predicate}.r.01"], "predicate": spelling}
            link |= {"relationship_id": 100 * image + len(links)}
            ends = {"object_id": target, "subject_id": subject}
            links.append(links[-1] if links and generator.random() < 0.22 else link | ends)
        return {"relationships": links, "image_id": image, "objects": objects}

    with (folder / "scene_graphs.json").open("w") as file:
        file.writelines(("[" if n == 0 else ", ") + json.dumps(graph(n)) for n in range(images))
        file.write("]")
    sizes = [{"image_id": n, "width": 500, "height": 375, "coco_id": None} for n in range(images)]
    (folder / "image_data.json").write_text(json.dumps(sizes))
    return folder / "scene_graphs.json"


def genome(folder: Path) -> None:
    for images in (IMAGES // 10, IMAGES):
        file = write_genome(folder, images)
        bare = measure("-c", f"import json; json.load(open({str(file)!r}))")
        ours = measure(
            "-m", "graphcap_cli", "prepare", "--graphs", file, "--out", file.parent / "store"
        )
        print(
            f"{images:,} images, {file.stat().st_size / 1e6:.0f} MB: "
            f"json.load {bare[0]:.1f} s, {bare[1]:.2f} GB; "
            f"prepare {ours[0]:.1f} s, {ours[1]:.2f} GB; "
            f"ratio {ours[0] / bare[0]:.2f}"
        )


def feature_store(folder: Path) -> None:
    """The feature file is sparse, so this times graphcap's own work and not the disk's."""
    import numpy as np

    from graphcap.data.dataset import SceneGraphDataset, read_batch
    from graphcap.data.spool import FEATURES_FILE
    from graphcap.data.store import Manifest, write_manifest
    from graphcap.data.writing import ImageWriter
    from graphcap.formats.records import ImageRecord, Object

    def record(image: int) -> ImageRecord:
        rows = range(image * REGIONS, (image + 1) * REGIONS)
        objects = [Object("<region>", (0, 0, 1, 1), feature_row=row) for row in rows]
        return ImageRecord("coco", image, image, None, 1, 1, "train", objects)

    contents = ImageWriter().write(folder, map(record, range(FEATURE_IMAGES)))
    manifest = Manifest(
        **contents, files=[], changes={}, annotations=[], feature_shape=(FEATURE_WIDTH,)
    )
    write_manifest(folder, manifest)
    with (folder / FEATURES_FILE).open("wb") as file:
        size = file.truncate(FEATURE_IMAGES * REGIONS * FEATURE_WIDTH * 2)

    start = time.perf_counter()
    dataset = SceneGraphDataset(folder, "train")
    opened = time.perf_counter()
    for batch in np.random.default_rng(0).permutation(len(dataset))[:640].reshape(20, 32):
        read_batch(dataset.store, batch)
    each = (time.perf_counter() - opened) / 20
    print(
        f"{size / 1e9:.1f} GB of features: opens in {opened - start:.3f} s; "
        f"a shuffled batch of 32 takes {1000 * each:.0f} ms"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        genome(Path(scratch))
        feature_store(Path(scratch))

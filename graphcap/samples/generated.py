"""A small generated world, in the formats of Visual Genome, COCO and the bottom-up features.

In each scene a person does something to a thing, at a place, and often someone watches. The
objects do not tell who does what; only the relations do. Scores on it say nothing of real data.
"""

import json
from base64 import b64encode
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from graphcap.runtime.outputs import Layout, output_folder

PEOPLE = ("man", "woman", "boy", "girl")
ACTIONS = {
    "horse": ("riding", "feeding", "leading"),
    "bicycle": ("riding", "pushing", "repairing"),
    "dog": ("walking", "feeding", "washing"),
    "ball": ("kicking", "throwing", "catching"),
    "bench": ("sitting on", "painting", "carrying"),
}
PLACES = {"beach": "on", "street": "on", "field": "in", "park": "in"}
COLOURS = ("brown", "white", "black")
WORDINGS = (
    "A {person} {action} a {colour} {thing} {place}.",
    "A {person} is {action} a {thing} {place}.",
    "A {person} {action} a {thing} {place}.",
    "There is a {person} {action} a {thing}.",
)

_WIDTH, _HEIGHT, _FEATURES = 640, 480, 64
_FIRST_ID = 10**9  # Above COCO's, so that no generated image is taken for a real one.
_LAYOUT = Layout(
    "GENERATED.txt",
    (
        *("scene_graphs.json", "image_data.json", "captions.json", "regions.tsv"),
        *("splits/train.txt", "splits/val.txt", "splits/test.txt"),
    ),
    ("splits",),
)


class _Scene(NamedTuple):
    objects: list[dict[str, Any]]
    relations: list[tuple[int, str, int]]
    captions: list[str]


def _scene(random: Random) -> _Scene:
    (person, watcher), thing = random.sample(PEOPLE, 2), random.choice(list(ACTIONS))
    action, place = random.choice(ACTIONS[thing]), random.choice(list(PLACES))
    colour, x, side = random.choice(COLOURS), random.randint(230, 280), random.choice((-1, 1))
    above = action in ("riding", "sitting on")

    def item(name: str, x: int, y: int, w: int, h: int) -> dict[str, Any]:
        x, y = x + random.randint(-15, 15), y + random.randint(-15, 15)
        return {"names": [name], "x": x, "y": y, "w": w, "h": h}

    objects = [
        item(person, x + 20 + (0 if above else 150 * side), 110 if above else 190, 90, 210),
        item(thing, x - 20, 270, 170, 140) | {"attributes": [colour]},
        item(place, 15, 250, 610, 215),
    ]
    relations = [(0, action, 1), (1, PLACES[place], 2)]
    if random.random() < 0.7:
        objects.append(item(watcher, x + 20 - 150 * side, 190, 90, 210))
        relations.append((3, "watching", 0))
    words = {"person": person, "action": action, "colour": colour, "thing": thing}
    where = f"{PLACES[place]} the {place}"
    return _Scene(objects, relations, [text.format(**words, place=where) for text in WORDINGS])


def _genome_entry(image: int, scene: _Scene, random: Random) -> dict[str, Any]:
    """With two of the real file's quirks: predicates in capitals, and repeated relations."""
    ids = [10 * image + place for place in range(len(scene.objects))]
    relationships = [
        {"subject_id": ids[s], "object_id": ids[o], "predicate": random.choice((p, p, p.upper()))}
        for s, p, o in scene.relations
        for _ in range(1 + (random.random() < 0.2))
    ]
    objects = [{"object_id": n, **item} for n, item in zip(ids, scene.objects, strict=True)]
    return {"image_id": image, "objects": objects, "relationships": relationships}


def _region_row(image: int, scene: _Scene) -> str:
    """An object's features are its label's own vector, plus noise."""
    boxes = [(o["x"], o["y"], o["x"] + o["w"], o["y"] + o["h"]) for o in scene.objects]
    seeds = (list(item["names"][0].encode()) for item in scene.objects)
    features = np.array([np.random.default_rng(seed).normal(size=_FEATURES) for seed in seeds])
    features += np.random.default_rng(image).normal(size=features.shape) / 2
    arrays = (b64encode(np.array(part, "<f4").tobytes()).decode() for part in (boxes, features))
    return "\t".join(map(str, (_FIRST_ID + image, _WIDTH, _HEIGHT, len(boxes), *arrays))) + "\n"


def generate_dataset(folder: str | Path, images: int = 1000) -> Path:
    """Writes scene_graphs.json, image_data.json, captions.json, regions.tsv and splits/."""
    folder, random = Path(folder), Random(0)
    scenes = {image: _scene(random) for image in range(1, images + 1)}
    size = {"width": _WIDTH, "height": _HEIGHT}
    texts = [(n, text) for n, scene in scenes.items() for text in scene.captions]
    documents = {
        "scene_graphs.json": [_genome_entry(n, scene, random) for n, scene in scenes.items()],
        "image_data.json": [{"image_id": n, "coco_id": _FIRST_ID + n, **size} for n in scenes],
        "captions.json": {
            "images": [{"id": _FIRST_ID + n} for n in scenes],
            "annotations": [
                {"id": number, "image_id": _FIRST_ID + n, "caption": text}
                for number, (n, text) in enumerate(texts)
            ],
        },
    }
    with output_folder(folder, _LAYOUT, overwrite=True) as draft:
        (draft / _LAYOUT.marker).write_text(
            "Generated by graphcap. Generating it again replaces these files.\n"
        )
        for name, document in documents.items():
            (draft / name).write_text(json.dumps(document))
        (draft / "splits").mkdir()
        ids = np.split(_FIRST_ID + np.array(list(scenes)), [images * 7 // 10, images * 17 // 20])
        for split, own in zip(("train", "val", "test"), ids, strict=True):
            np.savetxt(draft / "splits" / f"{split}.txt", own, "%d")
        (draft / "regions.tsv").write_text("".join(map(_region_row, scenes, scenes.values())))
    return folder

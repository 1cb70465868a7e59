"""A run's training images are found in other stores, and in those of format 1."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from own_data import boxes, captions
from toy import write

from graphcap import prepare
from graphcap.data.store import SCHEMA, Store
from graphcap.experiments.overlap import training_overlap
from graphcap.runs.trained_on import record_images, write_trained_on

NAMES = [f"IMG_{n:04}.jpg" for n in range(20)]
COCO_IDS = [*range(3, 500, 7)]


def stored(folder, names=NAMES, text="a cat", size=(64, 48), ids=None):
    graphs = boxes(folder / "b.json", names, ids=ids, size=size)
    texts = captions(folder / "c.json", names, [text] * len(names), ids)
    prepare(folder / "store", graphs, texts)
    return Store(folder / "store")


def coco_store(folder):
    return stored(folder, [f"{n:012}.jpg" for n in COCO_IDS], ids=COCO_IDS)


def as_format_one(store):
    """Format 1 held every whole id of a COCO-style file as a COCO id."""
    rows = [
        row | {"source": "coco", "coco_id": int(row["image_id"])} for row in store.table.to_pylist()
    ]
    folder = shutil.copytree(store.root, store.root.with_name("old"))
    with pa.ipc.new_file(str(folder / "images.arrow"), SCHEMA) as file:
        file.write_table(pa.Table.from_pylist(rows, SCHEMA))
    manifest = json.loads((folder / "store.json").read_text())
    write(folder / "store.json", manifest | {"format_version": 1, "digest": "old"})
    return Store(folder)


def overlap(store, run):
    return training_overlap(store, store.split(None), [run], [])[0]["model"]


@pytest.mark.parametrize(
    ("changes", "count"),
    [
        ({"names": [f"all/{name}" for name in NAMES], "ids": range(50, 70), "size": (32, 24)}, 18),
        ({"names": [None] * 20}, 18),
        ({"names": [f"other_{name}" for name in NAMES]}, 0),
        ({"size": (160, 90)}, 0),
        ({"text": "a bus"}, 0),
    ],
    ids=["renumbered", "no names", "other names", "other shapes", "other captions"],
)
def test_own_images_are_told_from_their_namesakes(changes, count, tmp_path):
    store = stored(tmp_path / "a")
    write_trained_on(tmp_path, record_images(store, store.split("train")))
    assert overlap(stored(tmp_path / "b", **changes), tmp_path) == count


@pytest.mark.parametrize("format_one", [False, True])
def test_own_ids_are_not_cocos(format_one, tmp_path):
    coco, own = coco_store(tmp_path / "coco"), stored(tmp_path / "own")
    write_trained_on(tmp_path, record_images(coco, coco.split(None)))
    if format_one:
        write(tmp_path / "trained_on.json", {"coco": COCO_IDS})
    counted_off, bare = (
        stored(tmp_path / "a", [None] * 20),
        stored(tmp_path / "b", [None], ids=[10]),
    )
    frames = stored(tmp_path / "frames", [f"{n:012}.jpg" for n in range(20)])
    stores = [coco, bare, own, as_format_one(own), counted_off, frames]
    assert [overlap(store, tmp_path) for store in stores] == [len(COCO_IDS), 1, 0, 0, 0, 0]


def test_a_format_one_run_finds_its_own_data_and_no_other(tmp_path):
    store = stored(tmp_path / "own")
    ids = [store.identities[index][1] for index in store.split("train")]
    write(tmp_path / "trained_on.json", {"coco": ids})
    larger = stored(tmp_path / "larger", [f"{n}x.jpg" for n in range(60)])
    stores = [as_format_one(store), store, coco_store(tmp_path / "coco"), larger]
    assert [overlap(one, tmp_path) for one in stores] == [18, 18, 0, None]


def test_a_format_one_run_that_began_with_cocos_finds_its_own_store(tmp_path):
    old = as_format_one(stored(tmp_path / "own"))
    ids = [old.identities[index][1] for index in old.split("train")]
    write(tmp_path / "trained_on.json", {"coco": ids + COCO_IDS})
    write(tmp_path / "run.json", {"format_version": 1, "task": "captions", "data": "old"})
    assert overlap(old, tmp_path) == 18


def test_a_format_one_store_keeps_its_ids_and_matches_by_name(tmp_path):
    old = as_format_one(stored(tmp_path / "a"))
    assert old.identities == [("photo", n) for n in range(1, 21)]
    assert old.record(0).coco_id is None
    assert old.same_images(stored(tmp_path / "b", NAMES[::-1]), np.array([0])).tolist() == [19]


@pytest.mark.parametrize("text", [None, "", '{"coco": [1, ', "[]", "{}", '{"coco": 3}'])
def test_a_missing_or_damaged_record_is_unknown_and_stays_so(text, tmp_path):
    store, later = stored(tmp_path), tmp_path / "store"
    if text is not None:
        (tmp_path / "trained_on.json").write_text(text)
    write_trained_on(later, record_images(store, store.split("train"), init=tmp_path))
    for run in (tmp_path, later):
        counts, (note,) = training_overlap(store, store.split("test"), [run], [])
        assert counts == {"model": None} and "unknown" in note

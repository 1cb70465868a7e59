"""Which records are one photo, as `prepare`, split lists and `score` see it."""

import json
import os
import zipfile
from itertools import permutations

import pytest
import scene
from hypothesis import given
from hypothesis import strategies as st
from own_data import boxes, captions, contents
from PIL import Image
from toy import write

from graphcap import GraphcapError, prepare
from graphcap.data.grouping import Part, group_parts
from graphcap.data.references import match_results
from graphcap.data.store import Store
from graphcap.formats.coco import read_coco
from graphcap.formats.file_names import coco_id_of

NO_FEATURES = ["features.kind=none"]


def joined(folder, graphs, texts=(), **options):
    prepare(folder / "store", graphs, texts, overwrite=True, **options)
    return contents(folder / "store")


def lists(folder, **texts):
    folder.mkdir()
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text.replace(" ", "\n"))
    return folder


def splits_of(folder):
    store = Store(folder / "store")
    return [store.record(index).split for index in range(len(store))]


@pytest.mark.parametrize(
    "names",
    [
        ["cat.jpg", "café.jpg"],
        ["C:\\data\\cat.jpg", "/home/me/café.jpg"],
        ["./CAT.JPG", "cafe\u0301.png"],
    ],
)
def test_files_join_on_names_however_they_number_and_spell_them(names, tmp_path):
    graphs = boxes(tmp_path / "b.json", ["café.jpg", "cat.jpg"], ["cup", "cat"])
    texts = captions(tmp_path / "c.json", names, ["a cat", "a cup"])
    assert joined(tmp_path, graphs, texts) == {2: (["cup"], ["a cup"]), 1: (["cat"], ["a cat"])}


@pytest.mark.parametrize(
    "names",
    [
        ["a.jpg", "b.jpg"],
        ["left/1.jpg", "right/1.jpg"],
        ["left/000000000001.jpg", "right/000000000001.jpg"],
        ["train2017/000000000001.jpg", "val2017/000000000001.jpg"],
    ],
)
def test_files_that_each_count_from_one_stay_apart(names, tmp_path):
    files = [boxes(tmp_path / f"{n}.json", [name], ["cat"]) for n, name in enumerate(names)]
    assert joined(tmp_path, files) == dict.fromkeys(names, (["cat"], []))


def test_the_longest_shared_path_decides(tmp_path):
    graphs = boxes(tmp_path / "b.json", ["x.jpg", "trip/x.jpg"], ["cat", "bus"])
    texts = captions(tmp_path / "c.json", ["/all/trip/x.jpg", "/all/x.jpg"], ["a bus", "a cat"])
    assert joined(tmp_path, graphs, texts) == {2: (["cat"], ["a cat"]), 1: (["bus"], ["a bus"])}


def test_a_name_that_fits_two_photos_is_refused_with_both(tmp_path):
    graphs = boxes(tmp_path / "b.json", ["a/x.jpg", "b/x.jpg"])
    with pytest.raises(GraphcapError, match=r"could be .*a/x.jpg.* or .*b/x.jpg"):
        joined(tmp_path, graphs, captions(tmp_path / "c.json", ["x.jpg"]))


def test_one_name_is_refused_for_two_shapes_or_two_splits(tmp_path):
    wide = boxes(tmp_path / "wide.json", ["1.jpg"], size=(1920, 1080))
    train, test = (boxes(tmp_path / s / "_annotations.json", ["1.jpg"]) for s in ("train", "test"))
    with pytest.raises(GraphcapError, match="different shapes"):
        joined(tmp_path, [train, wide])
    with pytest.raises(GraphcapError, match="are in train and test"):
        joined(tmp_path, [train, test])


paths = st.lists(st.sampled_from("ab"), max_size=2).flatmap(
    lambda folders: st.sampled_from(["/".join([*folders, name]) for name in ("x.jpg", "X.png")])
)


@given(st.lists(st.lists(paths, min_size=1, max_size=3, unique=True), min_size=2, max_size=3))
def test_images_do_not_depend_on_the_order_and_never_merge_within_a_file(files):
    def grouped(order):
        named = [(str(file), n, name) for file in order for n, name in enumerate(files[file])]
        parts = [
            Part("photo", n, None, name, file, place, 0, None, None, True, False, False, False)
            for place, (file, n, name) in enumerate(named)
        ]
        try:
            images = group_parts(parts)
        except GraphcapError:
            return None
        assert sum(map(len, images.values())) == len(parts)
        assert all(len({p.origin for p in group}) == len(group) for group in images.values())
        return {key: {(p.origin, p.file_name) for p in group} for key, group in images.items()}

    first, *others = map(grouped, permutations(range(len(files))))
    assert all(other == first for other in others)


def test_only_cocos_own_patterns_give_a_coco_id():
    names = ["COCO_val2014_000000000042.jpg", "val2017\\000000000042.jpg", "202401311200.jpg"]
    assert [coco_id_of(name) for name in [*names, "42.jpg"]] == [42, 42, None, None]


def test_visual_genome_in_cocos_format_joins_only_through_image_data(tmp_path):
    texts = captions(tmp_path / "c.json", [f"{7:012}.jpg", scene.FILE_NAME], ["no", "yes"])
    graphs = boxes(tmp_path / "b.json", ["7.jpg"], ids=[7])
    with pytest.raises(GraphcapError, match=r"image_data\.json"):
        joined(tmp_path, graphs, texts)
    assert joined(tmp_path, [graphs, scene.image_data(tmp_path)], texts) == {42: (["cat"], ["yes"])}


def test_a_file_without_names_joins_by_the_ids_of_the_other(tmp_path):
    graphs = boxes(tmp_path / "b.json", ["a.jpg", "b.jpg"], ["cat", "bus"])
    texts = captions(tmp_path / "c.json", [None, None], ["a bus", "a cat"], ids=[2, 1])
    assert joined(tmp_path, graphs, texts) == {1: (["cat"], ["a cat"]), 2: (["bus"], ["a bus"])}
    with pytest.raises(GraphcapError, match="could be"):
        joined(tmp_path, [graphs, boxes(tmp_path / "d.json", ["c.jpg", "d.jpg"])], texts)


@pytest.mark.parametrize(
    "texts",
    [
        {"train": "1 2", "val2017": "3"},
        {"my_train": "0002 0003", "devImages": "0001", "README": "Made by hand"},
        {"train": "data/0002.jpg 0003.JPG", "val": "0001.png"},
    ],
    ids=["ids", "stems", "names"],
)
def test_lists_hold_ids_stems_or_names(texts, tmp_path):
    graphs = boxes(tmp_path / "b.json", ["0002.jpg", "0003.jpg", "0001.jpg"])
    joined(tmp_path, graphs, splits=lists(tmp_path / "lists", **texts))
    assert splits_of(tmp_path) == ["train", "train", "val"]


@pytest.mark.parametrize("folder", ["splits", "given"])
@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"train": "2.jpg", "val": "9.jpg"}, "val split would be empty"),
        ({"train": "2.jpg", "val": ""}, "lists no image"),
        ({"train": "2.jpg", "holdout": "1.jpg"}, "gives no single split"),
        ({"train": "9.jpg"}, "lists none of the images"),
        ({"train": "1", "val": "2"}, "could be"),
    ],
)
def test_a_list_is_never_ignored(texts, message, folder, tmp_path):
    given = lists(tmp_path / folder, **texts)
    graphs = boxes(tmp_path / "b.json", ["2.jpg", "1.jpg"])
    with pytest.raises(GraphcapError, match=message):
        joined(tmp_path, graphs, splits=given if folder == "given" else ())


def test_listed_images_that_are_absent_are_counted(tmp_path):
    lists(tmp_path / "splits", train="1 8 9")
    changes = prepare(tmp_path / "store", boxes(tmp_path / "b.json", ["a.jpg"]))["changes"]
    assert changes == {"images absent: listed in a split, but not in the data": 2}


def test_images_added_to_a_store_leave_its_splits_as_they_were(tmp_path):
    prepare(tmp_path / "first", boxes(tmp_path / "b.json", ["a.jpg", "b.jpg", "c.jpg"]))
    before = [Store(tmp_path / "first").record(index).split for index in range(3)]
    joined(tmp_path, [tmp_path / "first", boxes(tmp_path / "more.json", ["c.jpg", "d.jpg"])])
    assert splits_of(tmp_path) == [*before, "train"]


def test_a_zips_folders_give_the_splits(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for split in ("test", "valid"):
            file = boxes(tmp_path / "b.json", [f"{split}.jpg"])
            archive.write(file, f"{split}/_annotations.coco.json")
    joined(tmp_path, tmp_path / "export.zip")
    assert splits_of(tmp_path) == ["test", "val"]


def test_a_photo_goes_only_to_the_image_whose_path_it_has(tmp_path):
    names = ["cats/1.jpg", "dogs/1.jpg", "dogs/2.jpg", "cats/3.jpg", "4.jpg", "cats/4.jpg", "é.jpg"]
    photos = ["cats/1.png", "masks/2.png", "3.jpg", "cats/4.jpg", os.fsdecode(b"\xe9.jpg")]
    photos = [tmp_path / "photos" / name for name in photos]
    for photo in photos:
        photo.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 48)).save(photo)
    graphs = boxes(tmp_path / "b.json", names)
    joined(tmp_path, graphs, images=tmp_path / "photos", overrides=NO_FEATURES)
    expected = [str(photos[0]), None, None, None, None, str(photos[3]), str(photos[4])]
    assert Store(tmp_path / "store").photos == expected
    graphs = boxes(tmp_path / "b.json", ["cats/1.jpg", "dogs/4.jpg"])
    joined(tmp_path, graphs, images=tmp_path / "photos" / "cats", overrides=NO_FEATURES)
    assert Store(tmp_path / "store").photos == [str(photos[0]), None]


@pytest.mark.parametrize(
    "results",
    [
        [{"image_id": 2}, {"image_id": "1"}],
        [{"image_id": 71}, {"image_id": 70}],
        [{"image_id": "images\\71.JPG"}, {"image_id": 1}],
        [{"image_id": 1, "file_name": "71.jpg"}, {"image_id": 2, "file_name": "70.jpg"}],
    ],
    ids=["ids", "stems", "names", "renumbered"],
)
def test_results_find_their_references(results, tmp_path):
    references = captions(tmp_path / "c.json", ["70.jpg", "71.jpg"], ["first", "second"])
    file = write(tmp_path / "r.json", [result | {"caption": "a"} for result in results])
    assert match_results(file, references)[1] == [["second"], ["first"]]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"image_id": "a.jpg"}, "image 1 has two captions"),
        ({"image_id": 2, "file_name": "other.jpg"}, "no captions for image 2"),
    ],
)
def test_a_result_that_repeats_or_contradicts_a_name_is_refused(result, message, tmp_path):
    references = captions(tmp_path / "c.json", ["a.jpg", "b.jpg"])
    file = write(tmp_path / "r.json", [r | {"caption": "a"} for r in ({"image_id": 1}, result)])
    with pytest.raises(GraphcapError, match=message):
        match_results(file, references)


def test_numbered_frames_of_two_folders_are_scored_apart(tmp_path):
    names = ["000000000001.jpg", "right/000000000001.jpg"]
    references = captions(tmp_path / "c.json", names, ["first", "second"])
    file = write(tmp_path / "r.json", [{"image_id": n, "caption": "a"} for n in names[::-1]])
    assert match_results(file, references)[1] == [["second"], ["first"]]


def test_flagged_captions_are_left_out(tmp_path):
    document = json.loads(captions(tmp_path / "c.json", ["a.jpg"], ["kept"]).read_text())
    flags = ("is_precanned", "is_rejected")
    document["annotations"] += [{"image_id": 1, "caption": "spam", flag: True} for flag in flags]
    assert next(read_coco(write(tmp_path / "c.json", document))).captions == ["kept"]


@pytest.mark.parametrize(("extra", "objects"), [({}, 2), ({"attributes": {"occluded": False}}, 3)])
def test_cvats_masks_are_not_crowds(extra, objects, tmp_path):
    document = scene.coco_document()
    mask = {"id": 12, "iscrowd": 1, "segmentation": {"counts": [1], "size": [1, 1]}}
    document["annotations"].append(document["annotations"][0] | mask | extra)
    assert len(next(read_coco(write(tmp_path / "b.json", document))).objects) == objects

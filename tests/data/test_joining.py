import pytest
import scene
import torch
from PIL import Image
from scene import HORSE, MAN, genome_object
from toy import write

from graphcap import GraphcapError, SceneGraphDataset, prepare
from graphcap.data.splits import SplitConfig, _seeded
from graphcap.data.store import Store
from graphcap.presets import load_preset


def genome(folder, graphs, coco_ids=None, size=(200, 100)):
    images = [
        {"id": graph["image_id"], "width": size[0], "height": size[1], "coco_id": coco_id}
        for graph, coco_id in zip(graphs, coco_ids or [None] * len(graphs), strict=True)
    ]
    write(folder / "image_data.json", images)
    return write(folder / "scene_graphs.json", graphs)


def link(subject, predicate, target):
    return {"subject_id": subject, "predicate": predicate, "object_id": target}


def test_visual_genomes_quirks_are_cleaned_and_counted(tmp_path):
    objects = [
        genome_object(1, MAN, names=["Man ", "person"]),
        genome_object(2, (25, 25, 180, 80), name="horse", attributes=["Brown", "brown"]),
        genome_object(3, (5, 5, 0, 9), names=["line"]),
        genome_object(4, MAN, names=[]),
    ]
    links = [link(1, "ON", 2), link(1, "on", 2), link(1, "by", 3), link(1, "has", 77)]
    file = genome(tmp_path, [scene.scene_graph(objects=objects, relationships=links)])
    summary = prepare(tmp_path / "store", file)
    (graph,) = SceneGraphDataset(tmp_path / "store")
    assert (graph.object_names(), graph.attributes()) == (["man", "horse"], [(1, "brown")])
    assert (graph.relations(), graph.edge_count.tolist()) == ([(0, "on", 1)], [2])
    assert graph.box[1].tolist() == [0.125, 0.25, 1, 1]
    assert summary["changes"] == dict.fromkeys(
        [
            "attributes dropped: repeated, or cut from the vocabulary",
            "boxes clipped: past the border",
            "names dropped: an object keeps its first",
            "objects dropped: the box has no area inside the image",
            "objects dropped: unnamed, or cut from the vocabulary",
            "objects renamed: capitals, spaces or aliases",
            "relations dropped: an end is missing from the objects",
            "relations dropped: an end was dropped",
            "relations merged: repeated triplets",
            "relations renamed: capitals, spaces or aliases",
        ],
        1,
    )


def test_two_genome_ids_of_one_coco_image_become_one_held_out_image(tmp_path):
    twin = scene.scene_graph(image_id=8)
    twin["objects"].append(genome_object(3, (0, 0, 9, 9), name="hat"))
    file = genome(tmp_path, [scene.scene_graph(), twin], coco_ids=[42, 42])
    (tmp_path / "train.txt").write_text("7")
    (tmp_path / "test.txt").write_text("8")
    summary = prepare(tmp_path / "store", file, splits=tmp_path)
    (graph,) = SceneGraphDataset(tmp_path / "store", "test")
    assert (summary["images"], graph.object_names()) == (1, ["man", "horse", "hat"])
    assert summary["changes"]["images held out: listed in several splits"] == 1


def test_a_genome_id_is_not_taken_for_a_coco_id(tmp_path):
    graphs = [scene.scene_graph(image_id=1), scene.scene_graph(image_id=2)]
    file = genome(tmp_path, graphs, coco_ids=[2, None])
    image = {"filename": "a.jpg", "cocoid": 2, "split": "test"}
    summary = prepare(
        tmp_path / "store", file, splits=write(tmp_path / "k.json", {"images": [image]})
    )
    assert (summary["images"], summary["changes"]) == (1, {"images dropped: in no split": 1})


def test_coco_style_files_that_each_count_from_zero_stay_apart(tmp_path):
    files = []
    for split in ("train", "valid"):
        document = scene.coco_document()
        document["images"][0]["file_name"] = f"{split}_photo.jpg"
        files.append(write(tmp_path / split / "_annotations.coco.json", document))
    splits = prepare(tmp_path / "store", files)["splits"]
    assert (splits["train"]["objects"], splits["val"]["objects"]) == (2, 2)


def test_an_image_in_two_lists_is_refused(tmp_path):
    for name in ("train", "test"):
        (tmp_path / f"{name}.txt").write_text("42")
    with pytest.raises(GraphcapError, match="image 42 is in"):
        prepare(tmp_path / "store", scene.coco(tmp_path), splits=tmp_path)


@pytest.mark.parametrize(
    ("recorded", "photo"),
    [
        ((100, 200), None),
        ((500, 375), (200, 100)),
        ((400, 200), (200, 100)),
        ((200, 100), (64, 64)),
    ],
    ids=["swapped", "wrong", "too large", "resized photo"],
)
def test_wrong_sizes_are_repaired_and_photos_found_in_subfolders(recorded, photo, tmp_path):
    graph = scene.scene_graph()
    graph["objects"] += [genome_object(3, HORSE, name="saddle")]
    file, images = genome(tmp_path, [graph], size=recorded), None
    if photo:
        (tmp_path / "photos" / "VG_100K_2").mkdir(parents=True)
        Image.new("RGB", photo).save(tmp_path / "photos" / "VG_100K_2" / "7.jpg")
        images = tmp_path / "photos"
    summary = prepare(tmp_path / "store", file, images=images, overrides=["features.kind=none"])
    assert summary["photos"] == bool(photo)
    torch.testing.assert_close(
        SceneGraphDataset(tmp_path / "store")[0].box[:2], torch.tensor(scene.BOXES)
    )


def test_aliases_lists_and_the_commonest_cut_the_vocabulary(tmp_path):
    def graph(image_id, *names):
        objects = [genome_object(n, MAN, name=name) for n, name in enumerate(names)]
        links = [link(0, "on", 1), link(1, "by", 0)]
        return scene.scene_graph(image_id=image_id, objects=objects, relationships=links)

    file = genome(tmp_path, [graph(1, "man", "men", "hat"), graph(2, "yak", "yak", "yak", "man")])
    files = {"train.txt": "1", "test.txt": "2", "aliases.txt": "man,men", "list.txt": "on"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    cuts = {"objects.aliases": str(tmp_path / "aliases.txt"), "objects.top": 1}
    cuts["predicates.list"] = str(tmp_path / "list.txt")
    prepare(tmp_path / "store", file, splits=tmp_path, overrides=cuts)
    names = Store(tmp_path / "store").names
    assert (names.objects, names.predicates) == (("man",), ("on",))  # Counted on train alone.


def test_the_mozes_split_has_its_sizes_and_follows_the_seed_not_the_order():
    config = SplitConfig(**load_preset("mozes", "prepare")["splits"])
    keys = [("coco", number) for number in range(51_498)]
    splits = _seeded(keys, config)
    assert [list(splits.values()).count(s) for s in ("train", "val", "test")] == [
        45_498,
        1000,
        5000,
    ]
    assert _seeded(keys[::-1], config) == splits
    assert _seeded(keys, config.model_copy(update={"seed": 1})) != splits


def test_unlabelled_is_not_no_relation(toy, tmp_path):
    prepare(tmp_path / "store", [toy.instances, *scene.coco(tmp_path)])
    store = Store(tmp_path / "store")
    assert store.column("has_relations").sum() == 1
    assert [(a.subject, a.predicates) for a in store.manifest.annotations][-1] == ("man", ["ride"])

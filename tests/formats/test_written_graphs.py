"""Graphs without boxes, and graphs of regions."""

import json

import pytest
from toy import write

from graphcap import GraphcapError, SceneGraph, SceneGraphDataset, prepare
from graphcap.data.graphs import graph_to_record, read_graphs
from graphcap.data.references import match_results
from graphcap.data.store import Store
from graphcap.formats.coco import coco_graphs
from graphcap.formats.records import PHOTO, ImageRecord

HEADER = "image_id,region_id,caption,scene_graph\n"
MONKEYS = "( monkey , hug , monkey:1 ) , ( monkey:1 , is , old )"


def items(root):
    store = Store(root)
    texts = [graph.to_text() for graph in SceneGraphDataset(store)]
    return [
        (r.image_id, r.split, r.captions, text)
        for r, text in zip(store.records(), texts, strict=True)
    ]


@pytest.fixture
def factual(tmp_path):
    rows = {
        "dev": ['5,2,"a sky, blue","( sky , is , blue )"'],
        "test": ["6,3,a park,( park )"],
        "train": [f'5,1,two monkeys,"{MONKEYS}"', "5,1,a monkey,( monkey )", "7,4,nothing,"],
    }
    (folder := tmp_path / "factual").mkdir()
    for name, own in rows.items():
        (folder / f"{name}.csv").write_text(HEADER + "\n".join(own))
    return folder


def test_factual_has_an_item_for_each_row_in_its_own_split(factual, tmp_path):
    prepare(tmp_path / "store", factual)
    prepare(tmp_path / "files", sorted(factual.iterdir()), factual / "dev.csv")
    prepare(tmp_path / "again", tmp_path / "store")
    for name in ("store", "files", "again"):
        assert items(tmp_path / name) == [
            (2, "val", ["a sky, blue"], "( sky , is , blue )"),
            (3, "test", ["a park"], "( park )"),
            (1, "train", ["two monkeys"], MONKEYS),
            ("1:1", "train", ["a monkey"], "( monkey )"),
            (4, "train", ["nothing"], ""),
        ]
        assert Store(tmp_path / name).manifest.graphs_from_captions
        assert Store(tmp_path / name).has_boxes().tolist() == [False] * 5


def test_a_table_of_all_rows_beside_the_splits_is_refused(factual, tmp_path):
    (factual / "all.csv").write_text((factual / "test.csv").read_text())
    with pytest.raises(GraphcapError, match=r"all\.csv: its name gives no split"):
        prepare(tmp_path / "store", factual)


def test_a_box_under_another_name_is_not_taken_for_none(tmp_path):
    file = write(
        tmp_path / "a.json", [{"id": 1, "objects": [{"name": "dog", "bbox": [1, 1, 5, 5]}]}]
    )
    with pytest.raises(GraphcapError, match="missing required field `x`"):
        prepare(tmp_path / "store", file)


def test_factual_serves_as_references(factual):
    for result in ({"image_id": 2}, {"image_id": 2, "file_name": "5 [2]"}):
        matches = match_results([result | {"caption": "a"}], factual / "dev.csv")
        assert matches.references == [["a sky, blue"]]


def test_lists_of_splits_name_images_and_not_regions(factual, tmp_path):
    (tmp_path / "splits.json").write_text('{"train": [6, 7], "val": [5]}')
    prepare(tmp_path / "store", factual, splits=tmp_path / "splits.json")
    assert [item[1] for item in items(tmp_path / "store")] == [
        "val",
        "train",
        "val",
        "val",
        "train",
    ]


def test_a_graph_a_line(tmp_path):
    (tmp_path / "train.txt").write_text("# pets\n(Dog, on, mat)\n\n(cat)\n")
    (tmp_path / "test.txt").write_text("\n(bus)")
    prepare(tmp_path / "store", [tmp_path / "train.txt", tmp_path / "test.txt"])
    assert items(tmp_path / "store") == [
        (2, "train", [], "( dog , on , mat )"),
        (4, "train", [], "( cat )"),
        ("2:1", "test", [], "( bus )"),
    ]
    (tmp_path / "bad.txt").write_text("dog, on, mat)\n(cat)")
    with pytest.raises(GraphcapError, match=r"bad\.txt: line 1: At column 1"):
        prepare(tmp_path / "bad", tmp_path / "bad.txt")


def test_written_graphs_join_captions_and_boxes_by_image(tmp_path):
    (tmp_path / "graphs.tsv").write_text("a.jpg\t(dog, on, mat)\nb.jpg\t(cat)\n")
    (tmp_path / "captions.csv").write_text("b.jpg,a grey cat\na.jpg,a dog\n")
    boxes = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 100}],
        "categories": [{"id": 1, "name": "dog"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 50, 25]}],
    }
    graphs = [tmp_path / "graphs.tsv", write(tmp_path / "boxes.json", boxes)]
    prepare(tmp_path / "store", graphs, tmp_path / "captions.csv")
    dog, cat = dataset = SceneGraphDataset(tmp_path / "store")
    assert (dog.to_text(), dog.captions, cat.captions) == (
        "( dog , on , mat )",
        ["a dog"],
        ["a grey cat"],
    )
    assert dog.box.tolist() == [[0, 0, 0.5, 0.25], [0, 0, 0, 0]]
    assert dataset.store.has_boxes().tolist() == [True, False]
    assert not dataset.store.manifest.graphs_from_captions


@pytest.mark.parametrize("size", [0, 200])
@pytest.mark.parametrize("box", [[0, 0, 0, 0], [0.25, 0, 0.5, 1]])
def test_a_written_graph_file_keeps_what_has_no_box(box, size, tmp_path):
    graph = SceneGraph.from_names(["dog", "mat"], [(0, "on", 1)], [box, [0] * 4], [(1, "red")])
    record = graph_to_record(graph, ImageRecord(PHOTO, 1, None, "a.jpg", size, size))
    ((_, read),) = read_graphs([write(tmp_path / "graphs.json", coco_graphs([record]))])
    assert (read.to_text(), read.box.tolist()) == (graph.to_text(), graph.box.tolist())


@pytest.fixture
def regions(tmp_path):
    dog = {"object_id": 1, "name": "dog", "x": 10, "y": 0, "w": 40, "h": 50}
    link = {"predicate": "ON", "subject_id": 1, "object_id": 2}
    graphs = [([dog, {"object_id": 2, "name": "mat"}], [link]), ([dog], []), ([], [])]
    write(tmp_path / "image_data.json", [{"id": n, "width": 100, "height": 50} for n in range(8)])
    images = [
        {
            "image_id": image,
            "regions": [
                {
                    "region_id": 10 * image + n,
                    "phrase": f"phrase {n} ",
                    "objects": objects,
                    "relationships": links,
                }
                for n, (objects, links) in enumerate(graphs)
            ],
        }
        for image in range(8)
    ]
    return write(tmp_path / "region_graphs.json", images)


def test_the_regions_of_an_image_share_its_seeded_split(regions, tmp_path):
    summary = prepare(tmp_path / "store", regions)
    found = items(tmp_path / "store")
    assert [item[2:] for item in found] == [
        (["phrase 0"], "( dog , on , mat )"),
        (["phrase 1"], "( dog )"),
    ] * 8
    assert [item[1] for item in found[::2]] == [item[1] for item in found[1::2]]
    assert [summary.splits[name]["images"] for name in ("train", "val", "test")] == [12, 2, 2]
    assert summary.changes["regions dropped: a phrase, but no graph"] == 8
    assert SceneGraphDataset(tmp_path / "store")[1].box[0].tolist() == pytest.approx(
        [0.1, 0, 0.5, 1]
    )


def test_the_official_drivers_files_with_region_descriptions(regions, tmp_path):
    dog = {"object_id": 1, "names": ["dog"], "x": 10, "y": 0, "w": 40, "h": 50}
    wrapped = {"attribute_id": 0, "attribute": dog | {"attributes": ["wet"]}}
    (folder := tmp_path / "by-id").mkdir()
    for image in (2, 3):
        record = {"image_id": image, "objects": [dog], "relationships": [], "attributes": [wrapped]}
        (folder / f"{image}.json").write_text(json.dumps(record))
    for name, graphs, count in (("all", folder, 2), ("one", folder / "2.json", 1)):
        assert prepare(tmp_path / name, graphs, regions).images == count
        graph = SceneGraphDataset(tmp_path / name)[0]
        assert graph.to_text() == "( dog , is , wet )"
        assert graph.captions == ["phrase 0", "phrase 1", "phrase 2"]
        assert graph.box[0].tolist() == pytest.approx([0.1, 0, 0.5, 1])

import json
import zipfile

import pytest
import scene
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy import write

from graphcap import GraphcapError, SceneGraphDataset, prepare
from graphcap.formats import source
from graphcap.formats.file_names import coco_id_of
from graphcap.formats.karpathy import read_karpathy
from graphcap.formats.lists import read_aliases
from graphcap.formats.source import Source
from graphcap.formats.split_lists import read_splits
from graphcap.formats.visual_genome import read_visual_genome


def prepared(folder, graphs, **options):
    summary = prepare(folder / "store", graphs, scene.captions(folder), **options)
    return SceneGraphDataset(folder / "store"), summary


def assert_is_the_scene(dataset):
    (graph,) = dataset
    assert graph.object_names() == ["man", "horse"]
    assert graph.relations() == [(0, "ride", 1)]
    torch.testing.assert_close(graph.box, torch.tensor(scene.BOXES))
    assert (dataset.image_id(0), dataset.captions(0)) == (scene.COCO_ID, ["A man rides a horse."])


@pytest.mark.parametrize("make", scene.GRAPH_FORMATS)
def test_every_format_gives_the_same_graph_joined_to_its_captions(make, tmp_path):
    dataset, _ = prepared(tmp_path, make(tmp_path))
    assert_is_the_scene(dataset)
    if make in (scene.scene_graphs, scene.separate_files, scene.vg150, scene.gqa):
        assert dataset[0].attributes() == [(1, "brown")]


def test_all_formats_at_once_do_not_double_the_objects(tmp_path):
    files = [file for make in scene.GRAPH_FORMATS for file in make(tmp_path)]
    dataset, _ = prepared(tmp_path, files)
    assert_is_the_scene(dataset)
    assert dataset[0].edge_count.tolist() == [1]


@pytest.mark.parametrize("together", [False, True])
def test_files_may_still_be_zipped(together, tmp_path):
    files = [*scene.separate_files(tmp_path), tmp_path / "image_data.json"]
    for file in files:
        with zipfile.ZipFile(
            tmp_path / ("all.zip" if together else f"{file.name}.zip"), "a"
        ) as archive:
            archive.write(file, f"data/{file.name}")
            archive.writestr(f"__MACOSX/._{file.name}", "junk")
        file.unlink()
    zips = [path for path in tmp_path.glob("*.zip") if not path.name.startswith("image_data")]
    assert_is_the_scene(prepared(tmp_path, zips)[0])


@pytest.mark.parametrize("make", [scene.scene_graphs, scene.gqa, scene.psg, scene.coco])
def test_a_file_saved_on_windows_reads_the_same(make, tmp_path):
    (file,) = make(tmp_path)
    text = json.dumps(json.loads(file.read_text()), indent=2)
    file.write_text(f"\n{text}\n\n", encoding="utf-8-sig", newline="\r\n")
    assert_is_the_scene(prepared(tmp_path, file)[0])


def test_gqa_relations_may_be_a_dict(tmp_path):
    relations = {"5": {"name": "ride", "object": "2"}}
    assert_is_the_scene(prepared(tmp_path, scene.gqa(tmp_path, relations))[0])


def test_predictions_keep_their_scores(tmp_path):
    graph = prepared(tmp_path, scene.benchmark(tmp_path))[0][0]
    assert [*graph.score.tolist(), *graph.edge_score.tolist()] == pytest.approx([0.9, 0.8, 0.7])


@pytest.mark.parametrize("make", [scene.bottom_up_tsv, scene.bottom_up_folders])
def test_edges_from_another_file_are_laid_over_region_features(make, tmp_path):
    dataset, summary = prepared(tmp_path, [make(tmp_path), *scene.scene_graphs(tmp_path)])
    graph = dataset[0]
    assert graph.object_names() == ["horse", "<region>", "man"]
    assert graph.relations() == [(2, "ride", 0)]
    assert graph.features.tolist() == scene.FEATURES.tolist()
    assert graph.box[0].tolist() == scene.BOXES[1]
    assert summary["features"] == "bottom-up"


def test_a_reader_can_be_called_alone(tmp_path):
    (record,) = read_visual_genome(scene.scene_graphs(tmp_path)[0])
    assert (record.image_id, record.coco_id, record.file_name) == (7, 42, "7.jpg")
    assert record.objects[0].box == (50, 0, 100, 50)


def test_karpathy_joins_on_cocoid_and_trains_on_restval(tmp_path):
    image = {"filename": "a.jpg", "imgid": 0, "cocoid": 42, "split": "restval"}
    file = write(tmp_path / "k.json", {"images": [image | {"sentences": [{"raw": "Hi"}]}]})
    (record,) = read_karpathy(file)
    assert (record.coco_id, record.split, record.captions) == (42, "train", ["Hi"])
    assert (
        prepare(tmp_path / "store", scene.coco(tmp_path), file)["splits"]["train"]["objects"] == 2
    )


@pytest.mark.parametrize(
    "text",
    ["1\n2", "\ufeff1\r\n\r\n2\r\n", ' "1" ,\n2.0,', f"# ids\n1\nval/COCO_val2014_{2:012}.jpg"],
)
def test_split_lists_as_people_save_them(text, tmp_path):
    (tmp_path / "val.txt").write_text(text, newline="")
    first, (second, split) = read_splits(tmp_path).items()
    assert (first, coco_id_of(second) or int(second), split) == (("1", "val"), 2, "val")


@pytest.mark.parametrize("line", ["9.00001E+06", "9,000,010", "9.000.010"])
def test_an_id_that_a_spreadsheet_respelled_is_refused(line, tmp_path):
    (tmp_path / "val.txt").write_text(f"1\n{line}")
    with pytest.raises(GraphcapError, match="line 2"):
        read_splits(tmp_path)


def test_aliases_follow_earlier_lines(tmp_path):
    (tmp_path / "aliases.txt").write_text("Near,next  to,\nnext to;beside\n")
    assert read_aliases(tmp_path / "aliases.txt") == {"next to": "near", "beside": "near"}


leaves = st.none() | st.integers() | st.text(alphabet='a"\\[]{},: é\n', max_size=8)
records = st.dictionaries(st.text(max_size=3), st.recursive(leaves, st.lists, max_leaves=5))


@given(st.lists(records, max_size=6), st.booleans(), st.sampled_from([None, 1]))
def test_streaming_equals_loading_wherever_the_window_ends(
    tmp_path, monkeypatch, items, keyed, indent
):
    monkeypatch.setattr(source, "_CHUNK", 16)
    document = {str(place): item for place, item in enumerate(items)} if keyed else items
    (tmp_path / "any.json").write_text(json.dumps(document, indent=indent))
    assert [item for _, item in Source(tmp_path / "any.json").records()] == items

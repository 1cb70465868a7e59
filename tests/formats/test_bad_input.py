"""Each fault gives one message with the file and the record, and leaves nothing behind."""

import json

import numpy as np
import pytest
import scene
from toy import write

from graphcap import GraphcapError, prepare
from graphcap.runtime.limits import MAX_CAPTION_CHARACTERS, MAX_OBJECTS


@pytest.fixture
def refusal(tmp_path):
    def call(graphs=(), captions=(), **options):
        with pytest.raises(GraphcapError) as error:
            prepare(tmp_path / "out" / "store", graphs, captions, **options)
        assert not any((tmp_path / "out").iterdir())
        assert "\n" not in str(error.value)
        return str(error.value)

    return call


@pytest.mark.parametrize("make", scene.GRAPH_FORMATS)
@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_truncated_or_empty_file(make, share, tmp_path, refusal):
    file = make(tmp_path)[0]
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    message = refusal(file)
    assert file.name in message and "again" in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html>Not found</html>", "no known kind"),
        (b"\x89PNG\r\n\x1a\n\xff", "no known kind"),
        (b'[{"image_id": 1, "caption": "a"}]', "Give it as --captions"),
        (b'{"a": 1}', "no known kind"),
        (b"[]", "empty"),
        ('{"a": 1}'.encode("utf-16"), "UTF-8"),
        (b"[" * 1_000_000, "nested"),
        (b'{"a":' * 1_000_000, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_wrong_kind_of_file(content, cause, tmp_path, refusal):
    (tmp_path / "wrong.json").write_bytes(content)
    message = refusal(tmp_path / "wrong.json")
    assert "wrong.json" in message and cause in message


def test_captions_given_as_graphs(tmp_path, refusal):
    assert "Give it as --captions" in refusal(scene.captions(tmp_path))


def test_a_broken_zip_or_a_missing_file(tmp_path, refusal):
    (tmp_path / "a.zip").write_bytes(b"PK\x03\x04 cut")
    assert "a.zip" in refusal(tmp_path / "a.zip")
    assert "no such file" in refusal(tmp_path / "absent.json")


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None, "wide"])
def test_a_box_that_is_no_number(value, tmp_path, refusal):
    graph, document = scene.scene_graph(), scene.coco_document()
    graph["objects"][1]["w"] = document["annotations"][1]["bbox"][2] = value
    assert "image 7" in refusal(
        write(tmp_path / "genome.json", [scene.scene_graph(image_id=1), graph])
    )
    message = refusal(write(tmp_path / "coco.json", document))
    assert "image 42" in message or "annotations[1]" in message


def test_a_dangling_index(tmp_path, refusal):
    assert "image 42" in refusal(scene.psg(tmp_path, [(0, 5, 0)]))
    assert "image 7" in refusal(scene.psg(tmp_path, [(0, 1, -1)]))
    assert "object 9" in refusal(scene.gqa(tmp_path, [{"name": "on", "object": "9"}]))
    assert "image 7" in refusal(scene.vg150(tmp_path, relationships=[[0, 2]]))
    assert "row 0" in refusal(scene.vg150(tmp_path, labels=[[1], [2], [99]]))
    assert "image 42" in refusal(scene.benchmark(tmp_path, [(0, -1)]))


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ("annotations", "category_id"),
        ("annotations", "image_id"),
        ("rel_annotations", "object_id"),
        ("rel_annotations", "predicate_id"),
    ],
)
def test_a_dangling_id_in_a_coco_file(table, key, tmp_path, refusal):
    document = scene.coco_document()
    document[table][0][key] = 999
    message = refusal(write(tmp_path / "graphs.json", document))
    assert f"{table}[0]" in message and "999" in message


def test_vg150_refuses_image_data_of_another_length(tmp_path, refusal):
    files = scene.vg150(tmp_path)
    scene.image_data(tmp_path, {"image_id": 3, "width": 1, "height": 1})
    assert "image_data.json has 2" in refusal(files)


@pytest.mark.parametrize(
    "row",
    [scene.tsv_row(300104)[:-9], scene.tsv_row(300104, np.full((3, 4), np.nan, np.float32))],
    ids=["cut", "nan"],
)
def test_a_tsv_row_that_does_not_decode(row, tmp_path, refusal):
    (tmp_path / "features.tsv").write_text(scene.tsv_row() + row)
    assert "line 2 (image 300104)" in refusal(tmp_path / "features.tsv")


def test_a_tsv_id_that_a_spreadsheet_respelled(tmp_path, refusal):
    (tmp_path / "features.tsv").write_text(scene.tsv_row("4.2E+01"))
    assert "not a whole number" in refusal(tmp_path / "features.tsv")


def test_a_join_that_matches_nothing(tmp_path, refusal):
    graphs = scene.scene_graphs(tmp_path)
    assert "image_data.json" in refusal(graphs, scene.captions(tmp_path, image_id=scene.GENOME_ID))
    (tmp_path / "train.txt").write_text("12345")
    assert "lists none of the images" in refusal(graphs, splits=tmp_path)


def test_limits(tmp_path, refusal):
    crowd = [scene.genome_object(n, scene.MAN, name="man") for n in range(MAX_OBJECTS + 1)]
    assert "over the limit" in refusal(
        write(tmp_path / "a.json", [scene.scene_graph(objects=crowd)])
    )
    document = json.loads(scene.captions(tmp_path).read_text())
    document["annotations"][0]["caption"] = "a" * (MAX_CAPTION_CHARACTERS + 1)
    assert "over the limit" in refusal(captions=write(tmp_path / "b.json", document))

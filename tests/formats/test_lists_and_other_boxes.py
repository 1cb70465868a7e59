"""Split lists, label lists, VRD's own files, and the box formats that are refused by name."""

import pytest
from toy import write

from graphcap import GraphcapError, prepare
from graphcap.data.cleaning import LabelCut, Names
from graphcap.formats.recognition import recognise
from graphcap.formats.records import Context
from graphcap.formats.source import Source
from graphcap.formats.split_lists import read_splits


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("val.txt", "my photos/a 1.jpg"),
        ("val.txt", "my photos/a 1.jpg xml/a 1.xml"),
        ("val.txt", "my photos/a 1.jpg\tmasks/a 1.png"),
        ("val.txt", "my photos/a 1.jpg 42"),
        ("val.csv", 'id,image,caption\n3,my photos/a 1.jpg,"a dog, wet"'),
        ("splits.csv", "file_name;split\nmy photos/a 1.jpg;validation"),
        ("splits.txt", "my photos/a 1.jpg\tval"),
        ("splits.json", '{"val": ["my photos/a 1.jpg"]}'),
    ],
)
def test_split_lists(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert read_splits(tmp_path / name) == {"my photos/a 1.jpg": "val"}


def test_a_label_list_may_give_synonyms(tmp_path):
    (file := tmp_path / "labels.txt").write_text("dog,120\nCouch,sofa\n3,horse,pony\n")
    names = Names(LabelCut(list=str(file)))
    assert [names[raw] for raw in ("dog", "Sofa", "pony", "cat")] == ["dog", "couch", "horse", ""]
    for text in ("dog,cat,horse", "dog,animal\ncat,animal"):
        file.write_text(text)
        with pytest.raises(GraphcapError, match="Give one label a line"):
            Names(LabelCut(list=str(file)))


def test_vrd(tmp_path):
    man, hat = {"category": 1, "bbox": [40, 240, 20, 160]}, {"category": 0, "bbox": [4, 9, 2, 8]}
    links = [{"subject": man, "predicate": n, "object": hat} for n in (1, 0)]
    source = Source(write(tmp_path / "annotations_test.json", {"a.jpg": [], "b.jpg": links}))
    with pytest.raises(GraphcapError, match=r"Put its objects\.json beside"):
        list(recognise(source).read(source, Context()))
    write(tmp_path / "objects.json", ["hat", "man"])
    write(tmp_path / "predicates.json", ["has", "wear"])
    empty, record = recognise(source).read(source, Context())
    assert (empty.objects, record.file_name, record.split) == ([], "b.jpg", "test")
    assert [(o.label, o.box) for o in record.objects] == [
        ("man", (20, 40, 160, 240)),
        ("hat", (2, 4, 8, 9)),
    ]
    assert [(r.subject, r.predicate, r.object) for r in record.relations] == [
        (0, "wear", 1),
        (0, "has", 1),
    ]


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.xml", '<?xml version="1.0"?>\n<annotation verified="yes"></annotation>', "Pascal VOC"),
        ("a.txt", "0 0.5 0.5 0.25 0.1\r\n12 0.1 0.2 0.1 1e-2", "YOLO"),
        ("a.txt", "0\t0.5\t0.5\t0.25\t0.123456789\n", "YOLO"),
        ("data.yaml", "path: ../pets\ntrain: images/train\nnames:\n  0: dog\n", "YOLO"),
        (
            "a.csv",
            "ImageID,Source,LabelName,Confidence,XMin\n00f,xclick,/m/01,1,0.1",
            "Open Images",
        ),
    ],
)
def test_other_boxes_are_refused_by_name(name, text, kind, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / name).write_text(text)
    for path in (folder / name, folder):
        with pytest.raises(GraphcapError, match=f"{kind} annotations.*Convert them to COCO's"):
            prepare(tmp_path / "store", path)

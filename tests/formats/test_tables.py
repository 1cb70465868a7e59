"""Captions and results as people keep them."""

import csv
import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcap import GraphcapError, prepare
from graphcap.data.references import match_results
from graphcap.data.store import Store
from graphcap.formats.columns import Columns
from graphcap.formats.recognition import recognise
from graphcap.formats.records import Context
from graphcap.formats.source import Source

CAPTIONS = {"a.jpg": ["a dog, wet", "a wet dog"], "b 2.jpg": ["a grey cat"]}
ROWS = [(name, caption) for name, own in CAPTIONS.items() for caption in own]


def read(folder, text, columns=None, name="captions.txt"):
    if text is not None:
        (folder / name).write_text(text, "utf-8", newline="")
    source, context = Source.of(folder / name), Context(columns=Columns(columns))
    records = recognise(source, context.columns, wanted="captions").read(source, context)
    return {record.file_name or record.image_id: record.captions for record in records}


def lines(template, head=""):
    return head + "".join(template.format(*row, n) + "\n" for n, row in enumerate(ROWS))


@pytest.mark.parametrize(
    "text",
    [
        lines("{0}#{2}\t{1}"),
        lines('{0},"{1}"\r', "\ufeffimage,caption\r\n"),
        lines("{0},{1}", "image,caption\n"),
        lines("{0},{1}"),
        lines('{0}, "{1}" ', "File Name, Text\n"),
        lines("{0}| {2}| {1}", "image_name| comment_number| comment\n"),
        lines("{0};{1};;\n;;;", "sep=;\nCaptions, second try;;;\n\nFoto;Satz zum Bild;;\n"),
        lines("{2}\t{1}\t{0}\t640\t480\tx", "id\tcaption\tphoto\twidth\theight\tauthor\n"),
        lines('{2},{0},"{1}"', ",image,caption\n"),
        lines("{1}\t{0}", "# captions\n"),
        lines("{0}\t{2}\t{1}"),
        "image;caption_1;caption_2\na.jpg;a dog, wet;a wet dog\nb 2.jpg;a grey cat;\n",
        "filename\tcaptions\n" + "\n".join(f"{name}\t{own}" for name, own in CAPTIONS.items()),
        lines('{{"file_name": "{0}", "text": "{1}"}}'),
        json.dumps(CAPTIONS),
        json.dumps(ROWS),
        json.dumps([{"image": name, "captions": own} for name, own in CAPTIONS.items()]),
        json.dumps({name: [{"caption": c} for c in own] for name, own in CAPTIONS.items()}),
        json.dumps({name: {"sentences": own, "width": 9} for name, own in CAPTIONS.items()}),
        json.dumps({"data": [{"image_path": name, "caption_str": text} for name, text in ROWS]}),
        json.dumps({"image": dict(enumerate(CAPTIONS)), "caption": [*CAPTIONS.values()]}),
    ],
)
def test_one_set_of_captions_in_many_forms(text, tmp_path):
    assert read(tmp_path, text) == CAPTIONS


def test_parquet_and_zips(tmp_path):
    rows = [{"image": {"bytes": b"\xff", "path": name}, "text": text} for name, text in ROWS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert read(tmp_path, None, name="a.parquet") == CAPTIONS
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("Flickr8k.token.txt", lines("{0}#{2}\t{1}"))
        archive.writestr("Flickr8k.lemma.token.txt", "a.jpg#0\tdog be wet")
    assert read(tmp_path, None, name="a.zip") == CAPTIONS


@pytest.mark.parametrize(
    ("text", "captions"),
    [
        ("1.0,a dog\n2,cat\n", {1: ["a dog"], 2: ["cat"]}),
        ("10_ab a dog, wet\n11_cd a cat\n", {"10_ab": ["a dog, wet"], "11_cd": ["a cat"]}),
        ("a.jpg#zhc#0\t一只狗\n", {"a.jpg": ["一只狗"]}),
        (
            "a.jpg,A dog , wet\nb.jpg,a cat, dry\n",
            {"a.jpg": ["A dog , wet"], "b.jpg": ["a cat, dry"]},
        ),
        (
            'id,caption\n1.5,"a dog\n2, or 3"\na#1,a cat',
            {"1.5": ["a dog\n2, or 3"], "a#1": ["a cat"]},
        ),
        ("image,caption\n# a note, of mine\n# 1.jpg,a dog\n", {"# 1.jpg": ["a dog"]}),
        ("a wet dog\thttp://example.org/b\n", {"http://example.org/b": ["a wet dog"]}),
        ('{"images": [{"file": "a.jpg", "text": "a dog", "split": "val"}]}', {"a.jpg": ["a dog"]}),
        ("Bild,Satz\nhund,a wet dog\n", {"hund": ["a wet dog"]}),
        ('{"img1": "a dog", "img2": "a cat"}', {"img1": ["a dog"], "img2": ["a cat"]}),
        ('{"file_name": "a.jpg", "text": "a dog"}\n', {"a.jpg": ["a dog"]}),
        ("image_id,name,caption\n1,Ann,a dog\n2,Ann,a cat", {1: ["a dog"], 2: ["a cat"]}),
        ('a.jpg#0\t" A dog\nb.jpg#0\ta cat "\n', {"a.jpg": ['" A dog'], "b.jpg": ['a cat "']}),
        ('a.jpg#0\t" Stop " , it says\n', {"a.jpg": ['" Stop " , it says']}),
    ],
)
def test_ids_and_stray_quotes(text, captions, tmp_path):
    assert read(tmp_path, text) == captions


@given(
    st.lists(st.text('ab ,;|"\n\t#', max_size=9), min_size=1, max_size=4), st.sampled_from(",;\t|")
)
def test_whatever_a_csv_writer_wrote(tmp_path_factory, captions, separator):
    rows, text = [(f"{n}.jpg", caption) for n, caption in enumerate(captions)], io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("image", "caption"), *rows])
    found = read(tmp_path_factory.getbasetemp(), text.getvalue())
    assert found == {name: [caption.strip()] for name, caption in rows}


def test_columns_are_named_where_they_cannot_be_told(tmp_path):
    text = "foto,de,en\na.jpg,ein Hund,a dog\n"
    with pytest.raises(GraphcapError, match=r"There are foto, de, en\. .* --columns caption=en"):
        read(tmp_path, text)
    with pytest.raises(GraphcapError, match="--columns caption=2,caption=3"):
        read(tmp_path, "a.jpg\ta dog, wet\ta wet dog\nb.jpg\ta grey cat\n")
    assert read(tmp_path, text, "caption=EN") == {"a.jpg": ["a dog"]}
    assert read(tmp_path, text, {"caption": [2, 3]}) == {"a.jpg": ["ein Hund", "a dog"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,text,description\na.jpg,a b,c d\n", "which column holds the captions"),
        ("caption,image\na dog, wet,a.jpg\n", "line 2 has 3 values"),
        ("image,caption\na.jpg,a dog\n,a cat\n", "line 3: it names no image"),
        ("image|n|caption\na.jpg|3|a dog\na.jpg|4 a cat\n", "line 3: it has no value"),
        ("id,caption\n1.2E+11,a dog\n", "line 2: '1.2E.11' is no image id"),
        ("image,caption,split\na.jpg,a dog,extra\n", "line 2: it is in the split 'extra'"),
        ("image,caption\n", "no rows"),
        ("a.jpg,a dog,wet\nb.jpg,a cat\n", "which column holds the captions"),
        ("2 dogs run\n3 cats nap\n", "no known kind"),
        ('{"id": 1, "text": "a"}\n{"id": 2, "te\n', "broken at line 2"),
    ],
)
def test_faults_are_named(text, message, tmp_path):
    with pytest.raises(GraphcapError, match=message):
        read(tmp_path, text)


def test_a_folder_as_hugging_face_keeps_it(tmp_path):
    for split in ("train", "validation"):
        (tmp_path / "in" / split).mkdir(parents=True)
        row = {"file_name": "1.jpg", "text": split}
        (tmp_path / "in" / split / "metadata.jsonl").write_text(json.dumps(row))
    prepare(tmp_path / "store", captions=tmp_path / "in")
    found = [(r.file_name, r.split, r.captions) for r in Store(tmp_path / "store").records()]
    assert found == [
        ("train/1.jpg", "train", ["train"]),
        ("validation/1.jpg", "val", ["validation"]),
    ]


@pytest.mark.parametrize(
    ("results", "references"),
    [
        ({np.int64(2): "b", 1: ["a"]}, {"1": "x", "2": ["y", "z"]}),
        (
            [
                {"image_id": "2", "caption": "b", "candidates": ["c"]},
                {"image_id": 1, "caption": "a"},
            ],
            {"1.jpg": ["x"], "2.jpg": ("y", "z")},
        ),
        (["b", "a"], [["y", "z"], ["x"]]),
    ],
)
def test_results_and_references_from_python(results, references):
    matches = match_results(results, references)
    assert [result.caption for result in matches.results] == ["b", "a"]
    assert matches.references == [["y", "z"], ["x"]]


def test_one_table_has_both_results_and_references(tmp_path):
    (file := tmp_path / "a.csv").write_text("id,prediction,ref1,ref2,mine\n7,a,x,y,b\n")
    for columns, caption in ((None, "a"), ("caption=mine,reference=ref1,reference=ref2", "b")):
        (result,), references, *_ = match_results(file, file, columns=columns)
        assert (result.image_id, result.caption, references) == ("7", caption, [["x", "y"]])
    with pytest.raises(GraphcapError, match="caption=mien, but no table has that column"):
        match_results(file, file, columns="caption=mien")


@pytest.mark.parametrize(
    ("results", "references", "message"),
    [
        (["a", "b"], {0: ["x"], 1: ["y"]}, "name no images"),
        ({1: "a", 2: "b"}, [["x"], ["y"]], "name no images"),
        (["a", "b"], [["x"]], "2 captions without ids"),
        ({1: ["x", "y"]}, {1: "a"}, "image 1 has two captions"),
        ({1: None, 2: "a"}, {1: "a"}, "image 1 has no caption"),
    ],
)
def test_results_that_do_not_pair_up(results, references, message):
    with pytest.raises(GraphcapError, match=message):
        match_results(results, references)

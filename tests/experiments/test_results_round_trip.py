import json

from own_data import boxes, captions
from toy import TINY

from graphcap import Pipeline, evaluate, prepare, train
from graphcap.data.references import match_results
from graphcap.report.results import write_captions


def test_written_results_find_references_that_number_the_photos_otherwise(store, tmp_path):
    train(store, run := tmp_path / "run", overrides=TINY | {"view": "spatial"})
    graphs = boxes(tmp_path / "b.json", ["a.jpg", "b.jpg"], ["dog", "cup"])
    references = captions(tmp_path / "c.json", ["b.jpg", "a.jpg"], ["a cup", "a dog"])
    prepare(tmp_path / "store", graphs, captions(tmp_path / "d.json", ["a.jpg", "b.jpg"]))
    evaluate(run, tmp_path / "store", "train", "bleu", output=tmp_path / "evaluated.json")
    write_captions(tmp_path / "captioned.json", Pipeline(run).caption(graphs))
    for file in (tmp_path / "evaluated.json", tmp_path / "captioned.json"):
        assert [entry["image_id"] for entry in json.loads(file.read_text())] == [1, 2]
        assert match_results(file, references)[1] == [["a dog"], ["a cup"]]

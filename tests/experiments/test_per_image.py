import csv
import json
import shutil

import pytest
from pycocoevalcap.bleu.bleu import Bleu
from toy import LABELS, TINY

from graphcap import GraphcapError, SceneGraphDataset, evaluate, score
from graphcap.experiments.ablation.study import Ablation
from graphcap.metrics.captions import FROM_CAPTIONS, score_captions
from graphcap.metrics.per_image import write_rows

FAST = "bleu,rouge,cider"


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sentence_has_pycocoevalcaps_bleu_and_not_its_share_of_the_corpus():
    captions = ["a dog on a red mat", "two cats", "a man rides a horse on the beach"]
    references = [["a dog on a mat", "a pet"], ["a bird"], ["a man rides a horse"]]
    texts = {place: [caption] for place, caption in enumerate(captions)}
    _, expected = Bleu().compute_score(dict(enumerate(references)), texts, verbose=0)
    sentences = score_captions(captions, references, "bleu").sentences
    for order, scores in enumerate(expected, 1):
        assert sentences[f"bleu_{order}"] == pytest.approx([100 * value for value in scores])


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    rows = [
        {
            "image_id": "@a",
            "caption": '=1+1, "zwei"\nMänner',
            "references": ["-x\ny", "z"],
            "m": -1,
        },
        {"image_id": 2, "caption": " +cmd", "references": [], "m": 0.5, "file_name": "b.jpg"},
    ]
    write_rows(tmp_path / "rows.CSV", rows)
    assert [list(row.values()) for row in read_csv(tmp_path / "rows.CSV")] == [
        ["'@a", "'" + rows[0]["caption"], "'-x y\nz", "-1", ""],
        ["2", "' +cmd", "", "0.5", "b.jpg"],
    ]
    write_rows(tmp_path / "rows.json", rows)
    assert json.loads((tmp_path / "rows.json").read_text()) == rows


def test_evaluate_writes_each_image(store, run, beginner, tmp_path):
    images = {graph.image_id: graph for graph in SceneGraphDataset(store, "test")}
    for model in (run, beginner):
        result = evaluate(model, store, metrics=FAST, per_image=tmp_path / "a.json", overwrite=True)
        rows = json.loads((tmp_path / "a.json").read_text())
        assert [row["image_id"] for row in rows] == list(images)
        assert sum(row["cider_d"] for row in rows) / len(rows) == pytest.approx(result.cider_d)
        for row, graph in zip(rows, images.values(), strict=True):
            assert row["references"] == graph.captions
            named = set(row["caption"].split()) & set(LABELS)
            assert set(row["invented_objects"]) == named - set(graph.object_names())
        assert "outputs" not in result


def test_an_output_replaces_nothing_unasked(store, run, tmp_path):
    (earlier := tmp_path / "val.csv").write_text("scores on val")
    with pytest.raises(GraphcapError, match="--overwrite"):
        evaluate(run, store, metrics=FAST, per_image=earlier)
    with pytest.raises(GraphcapError, match="different files"):
        evaluate(run, store, metrics=FAST, per_image=earlier, output=earlier, overwrite=True)
    assert earlier.read_text() == "scores on val"


def test_a_study_gives_each_cells_rows_and_keeps_its_splits_apart(store, tmp_path):
    plan = {"seeds": 2, "overrides": TINY, "controls": "no-edges", "encoders": "gat"}
    study = Ablation(store, tmp_path, **plan)
    systems, rows = study.run()["systems"], study.per_image()
    for system in systems:
        for seed, mean in enumerate(system["scores"]["cider_d"]["values"]):
            own = [r["cider_d"] for r in rows if (r["system"], r["seed"]) == (system["name"], seed)]
            assert sum(own) / len(own) == pytest.approx(mean)
    (graph,) = study.outputs(study.systems[1])[0].graphs([3])
    assert graph.relations() == SceneGraphDataset(store, "val")[3].relations() != []

    file = study.cells[0].folder / "val.json"  # As format 1 left it.
    saved = json.loads(file.read_text())
    file.write_text(json.dumps({key: saved[key] for key in saved.keys() - {"sentences"}}))
    assert study.per_image() == rows

    on_test = Ablation(store, tmp_path, split="test", **plan)
    assert study.file("results.csv") == tmp_path / "results.csv"
    assert on_test.file("results.csv") == tmp_path / "results-test.csv"


def test_score_writes_each_image_but_never_over_its_input(tmp_path, cli):
    results, references = tmp_path / "results.json", tmp_path / "references.json"
    results.write_text(json.dumps({"b.jpg": "a cat", "a.jpg": "a dog runs"}))
    references.write_text(json.dumps({"a.jpg": ["a dog runs"], "b.jpg": ["birds", "owls"]}))
    command = "score", results, references, "--metrics", "rouge", "--overwrite", "--per-image"
    assert cli(*command, tmp_path / "each.csv")[0] == 0
    rows = [(r["image_id"], r["references"], r["rouge_l"]) for r in read_csv(tmp_path / "each.csv")]
    assert rows == [("b.jpg", "birds\nowls", "0.0"), ("a.jpg", "a dog runs", "100.0")]
    status, _, message = cli(*command, results)
    assert status == 2 and "would replace the input" in " ".join(message.split())


def test_scores_say_when_graphs_come_from_the_captions(store, run, tmp_path, cli):
    assert not evaluate(run, store, metrics="rouge").graphs_from_captions
    parsed = shutil.copytree(store, tmp_path / "parsed")
    manifest = json.loads((parsed / "store.json").read_text())
    (parsed / "store.json").write_text(json.dumps(manifest | {"graphs_from_captions": True}))
    files = "--per-image", tmp_path / "each.json", "--report", tmp_path / "page.html"
    printed = cli("evaluate", run, parsed, "--metrics", FAST, *files)[1]
    page, rows = (tmp_path / "page.html").read_text(), (tmp_path / "each.json").read_text()
    assert FROM_CAPTIONS in printed and FROM_CAPTIONS in page
    assert all(row["graphs_from_captions"] for row in json.loads(rows))
    study = Ablation(parsed, tmp_path / "study").result()
    again = score(
        tmp_path / "each.json",
        {r["image_id"]: "a" for r in json.loads(rows)},
        "rouge",
        graphs=parsed,
    )
    for result in (study, again):
        assert result["graphs_from_captions"] and FROM_CAPTIONS in result["notes"]

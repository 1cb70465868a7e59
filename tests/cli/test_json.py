"""`--json` prints one object and nothing else, and `--graph` takes a graph as text."""

import json

from toy import TINY

from graphcap import Pipeline, SceneGraph, train


def printed(cli, *arguments, status=0):
    code, out, _ = cli(*arguments, "--json")
    assert code == status
    return json.loads(out)


def test_caption_prints_what_it_writes(cli, toy, beginner, tmp_path):
    file = tmp_path / "results.json"
    result = printed(
        cli, "caption", toy.graphs, "--model", beginner, "--n-best", 2, "--output", file
    )
    assert result == {"captions": json.loads(file.read_text()), "broken_photos": []}


def test_detect_prints_what_it_writes(cli, toy, beginner, detector, tmp_path):
    photo, file, broken = next(toy.photos.iterdir()), tmp_path / "out.json", tmp_path / "a.jpg"
    broken.touch()
    models = "--model", beginner, "--detector", detector, "--set", "pruning.min_score=0.99"
    result = printed(cli, "detect", photo, broken, *models, "--output", file, status=1)
    assert result == json.loads(file.read_text()) | {"broken_photos": [str(broken)]}


def test_listings_and_export(cli, beginner, tmp_path):
    assert "gat" in printed(cli, "encoders")
    assert "default" in printed(cli, "presets")["train"]
    assert printed(cli, "presets", "frequency")["task"] == "relations"
    size = printed(cli, "export", beginner, "--out", tmp_path / "small")["bytes"]
    assert size == sum(file.stat().st_size for file in (tmp_path / "small").iterdir())


def test_graphs_as_text_are_captioned_and_known_by_their_text(cli, run):
    texts = ["(dog, on, table)", "(cat), (dog)"]
    flags = [word for text in texts for word in ("--graph", text)]
    results = Pipeline(run).caption(map(SceneGraph.from_text, texts))
    assert printed(cli, "caption", *flags, "--model", run)["captions"] == [
        {"image_id": text, "caption": result.caption}
        for text, result in zip(texts, results, strict=True)
    ]
    assert [cli("caption", *flags)[0] for flags in ([], ["--graph", "(dog, on"])] == [2, 2]


def test_relations_that_a_model_does_not_read_are_counted(cli, store, tmp_path):
    train(store, tmp_path / "run", overrides=TINY | {"view": "spatial", "train.max_steps": 0})
    message = cli("caption", "--graph", "(dog, on, cat)", "--model", tmp_path / "run")[2]
    assert "reads no relations, so the captions ignore the 1 " in message

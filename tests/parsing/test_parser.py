"""The task, from a table of sentences to `graphcap parse`, on a tiny text model."""

import csv
import json
from itertools import product
from random import Random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_bert import write_bert
from trained import assert_same_weights

from graphcap import (
    GraphcapError,
    Parser,
    SceneGraphDataset,
    evaluate,
    export,
    parse,
    prepare,
    train,
)
from graphcap.graph.notation import write_notation

NOUNS, COLOURS = ["dog", "cat", "sofa", "man", "horse"], ["red", "black"]
WORDS = [*NOUNS, *COLOURS, "two", "the", "of", "on", "sitting", "leg"]
TEXT, GRAPH = "a dog sitting on a red sofa", "( dog , sit on , sofa ) , ( sofa , is , red )"


def pairs():
    for one, other, colour in product(NOUNS, NOUNS, COLOURS):
        if one != other:
            yield (
                f"a {one} sitting on a {colour} {other}",
                f"({one}, sit on, {other}), ({other}, is, {colour})",
            )
            yield (
                f"two {colour} {one} on the {other}",
                f"({one}, on, {other}), ({one}, is, 2), ({one}, is, {colour})",
            )
            yield f"leg of the {colour} {one}", f"({one}, have, leg), ({one}, is, {colour})"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("parsing"), sorted(set(pairs()))
    Random(0).shuffle(rows)
    with (folder / "sentences.csv").open("w", newline="") as file:
        splits = ["val"] * 5 + ["test"] * 5 + ["train"] * (len(rows) - 10)
        labelled = [(*row, split) for row, split in zip(rows, splits, strict=True)]
        csv.writer(file).writerows([("caption", "scene_graph", "split"), *labelled])
    prepare(folder / "store", graphs=folder / "sentences.csv")
    write_bert(folder / "bert", WORDS)
    return folder


@pytest.fixture(scope="module")
def tiny(folder):
    model = {"text_model": str(folder / "bert"), "rank": 4, "hidden": 32, "dropout": 0.0}
    model |= {"precision": "fp32"}
    training = {"epochs": 16, "batch_size": 16, "learning_rate": 1e-2, "precision": "fp32"}
    return {"model": model, "train": training | {"validate_every": 1000}}


@pytest.fixture(scope="module")
def model(folder, tiny):
    train(folder / "store", folder / "run", "parser", overrides=tiny)
    export(folder / "run", folder / "small")
    return folder / "small"


@pytest.fixture(scope="module")
def parser(model):
    return Parser.load(model, "cpu")


def test_it_learns_sentences_that_it_has_not_seen(folder, model):
    scores = evaluate(model, folder / "store")
    assert (scores.set_match, scores.tuple_f1, scores.images) == (100, 100, 5)


def test_a_resumed_run_is_the_same(folder, tiny, tmp_path):
    def steps(count):
        return tiny | {"train": tiny["train"] | {"max_steps": count, "val_images": 0}}

    train(folder / "store", tmp_path / "whole", "parser", overrides=steps(4))
    train(folder / "store", tmp_path / "parts", "parser", overrides=steps(2))
    train(folder / "store", tmp_path / "parts", resume=True, overrides=["train.max_steps=4"])
    assert_same_weights(tmp_path / "whole", tmp_path / "parts")


def test_parse_gives_graphs_and_leaves_the_random_state(model):
    state = torch.get_rng_state()
    graphs = parse([TEXT.upper() + ".", "", TEXT], model=model)
    assert [graph.to_text() for graph in graphs] == [GRAPH, "", GRAPH]
    assert torch.get_rng_state().equal(state)
    assert parse([], model=model) == []
    with pytest.raises(GraphcapError, match="a list of texts"):
        parse(TEXT, model=model)


def test_a_long_text_is_read_to_its_end(parser):
    (graph,) = parser.facts([f"{TEXT}. " * 300 + "Leg of the black horse"])
    assert graph.objects == ("dog", "sofa") * 300 + ("leg", "horse")
    assert graph.relations[-1] == (601, "have", 600)


@settings(max_examples=25, deadline=None)
@given(
    st.lists(st.text() | st.lists(st.sampled_from(WORDS), max_size=50).map(" ".join), max_size=4)
)
def test_a_parse_does_not_depend_on_its_neighbours(parser, texts):
    assert parser.facts(texts) == [parser.facts([text])[0] for text in texts]


def test_another_text_model_is_refused(model, tmp_path):
    with pytest.raises(GraphcapError, match="trained on another text model"):
        Parser.load(model, overrides={"model.text_model": write_bert(tmp_path, WORDS, seed=1)})


def test_a_store_of_other_captions_is_refused(store, model, tmp_path):
    with pytest.raises(GraphcapError, match="exactly one caption"):
        train(store, tmp_path / "run", "parser")
    with pytest.raises(GraphcapError, match="exactly one caption"):
        evaluate(model, store)


def test_the_command_reads_texts_and_files(cli, model, parser, tmp_path):
    lines, captions = tmp_path / "lines.txt", tmp_path / "results.json"
    lines.write_text(f"{TEXT}\r\n\r\nleg of the red cat\r\n", encoding="utf-8-sig")
    captions.write_text(json.dumps([{"image_id": 7, "caption": TEXT}]))
    leg = write_notation(parser.facts(["leg of the red cat"])[0])
    assert cli("parse", TEXT, lines, "--model", model)[:2] == (0, f"{GRAPH}\n{GRAPH}\n\n{leg}\n")
    printed = cli("parse", captions, "--model", model, "--json")[1]
    assert json.loads(printed) == {
        "graphs": [{"image_id": 7, "caption": TEXT, "scene_graph": GRAPH}]
    }
    status, _, message = cli("parse", tmp_path / "gone.txt", "--model", model)
    assert status == 2 and "no such file" in message


@pytest.mark.parametrize("name", ["graphs.csv", "graphs.json", "graphs.txt"])
def test_what_the_command_writes_can_be_prepared(cli, model, tmp_path, name):
    command = "parse", TEXT, "leg of the red cat", "--model", model, "--output", tmp_path / name
    assert cli(*command)[0] == 0
    assert cli(*command)[0] == 2
    assert cli("prepare", "--graphs", tmp_path / name, "--out", tmp_path / "store")[0] == 0
    assert SceneGraphDataset(tmp_path / "store")[0].to_text() == GRAPH

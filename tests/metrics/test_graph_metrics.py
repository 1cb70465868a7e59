"""The graph metrics wherever a metric goes, on a parser that knows only the toy's words."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from toy import LABELS, PREDICATES, REWARDED, TINY

from graphcap import GraphcapError, SceneGraph, ablate, evaluate, metrics, score, train
from graphcap.captioning.rewards import Reward
from graphcap.graph.notation import PlainGraph
from graphcap.metrics.registry import find_metric
from graphcap.parsing import caption_scores

CAPTIONS = {7: "a dog on a horse", 8: "a cup", 9: ""}
REFERENCES = {7: ["a dog on a horse", "a cup"], 8: ["a cup"], 9: ["a dog"]}
GRAPHS = {9: "(dog)", 8: "(dog)", 7: "(horse, on, dog)"}


def toy_facts(text):
    objects = re.findall("|".join(LABELS), text)
    predicates = re.findall(rf"\b(?:{'|'.join(PREDICATES)})\b", text)
    return PlainGraph(objects, [(0, predicates[0], 1)] if predicates and objects[1:] else [])


@pytest.fixture(autouse=True)
def parsed(monkeypatch):
    """All texts that the parser was given. Only equal phrases have a cosine above 0."""
    texts, phrases = [], {}

    def facts(given):
        texts.extend(given)
        return list(map(toy_facts, given))

    def embed(self, given):
        return np.eye(256)[[phrases.setdefault(phrase, len(phrases)) for phrase in given]]

    monkeypatch.setattr(caption_scores.Parser, "load", lambda *_: SimpleNamespace(facts=facts))
    monkeypatch.setattr(caption_scores.Reader, "_embed", embed)
    for module in ("parsing.caption_scores", "experiments.ablation.fingerprints"):
        monkeypatch.setattr(f"graphcap.{module}.parser_signature", lambda parser="toy": "toy (0)")
    caption_scores._load.cache_clear()
    yield texts
    caption_scores._load.cache_clear()


def test_score_takes_dicts_and_writes_each_image(tmp_path, parsed):
    result = score(CAPTIONS, REFERENCES, "graph", graphs=GRAPHS, per_image=tmp_path / "each.json")
    rows = json.loads((tmp_path / "each.json").read_text())
    assert [row["image_id"] for row in rows] == [7, 8, 9]
    for key, expected in [
        ("graph_f1", [600 / 7, 100, 0]),
        ("graph_soft", [600 / 7, 100, 0]),
        ("faithfulness", [200 / 3, 0, 0]),
    ]:
        assert [row[key] for row in rows] == pytest.approx(expected)
        assert result[key] == pytest.approx(np.mean(expected))
    assert result.parser == "toy (0)" and not result.graphs_from_captions
    assert len(parsed) == 6  # Each caption and each reference once.


def test_without_graphs_the_other_two_still_come():
    result = score(CAPTIONS, REFERENCES, "graph")
    assert {"graph_f1", "graph_soft"} <= result.keys() and "faithfulness" not in result
    assert "--graphs" in result.notes[0]


def test_graphs_pair_up_in_order_where_captions_have_no_ids():
    graphs = [SceneGraph.from_text(f"({name})") for name in ("dog", "cup")]
    graphs[0].image_id, graphs[1].image_id = 1, 0
    captions, references = ["a dog", "a cup"], [["a"], ["b"]]
    assert score(captions, references, "faithfulness", graphs=graphs).faithfulness == 100
    assert metrics.faithfulness(captions, ["(dog)", graphs[0]]).tolist() == [100, 0]
    said = ["a dog", "a dog on a horse", "a dog on a horse and a cup", "a horse on a dog"]
    whole = metrics.completeness(said, ["(dog, on, horse), (dog, is, brown)"] * 4)
    assert whole.tolist() == [25, 75, 75, 50]
    with pytest.raises(GraphcapError, match="a graph for each caption"):
        score(captions, references, "faithfulness", graphs=graphs[:1])
    with pytest.raises(GraphcapError, match="no graph for image 8"):
        score(CAPTIONS, REFERENCES, "faithfulness", graphs={7: "(dog)", 9: "(dog)"})


def test_score_repeats_evaluate_from_a_store_or_its_file(toy, store, run, tmp_path, cli):
    result = evaluate(run, store, metrics="graph", output=tmp_path / "captions.json")
    assert result.faithfulness > 80
    for graphs in (store, toy.graphs):
        flags = "--metrics", "graph", "--graphs", graphs, "--json"
        again = json.loads(cli("score", tmp_path / "captions.json", toy.captions, *flags)[1])
        for key in ("graph_f1", "graph_soft", "faithfulness", "chair_i", "object_recall"):
            assert again[key] == pytest.approx(result[key])


def test_a_weighted_sum_is_a_metric_and_a_reward(parsed):
    captions, references = ["a dog on a horse", "a cup"] * 2, [REFERENCES[7]] * 4
    graphs, corpus = [SceneGraph.from_text(GRAPHS[7])] * 4, list(REFERENCES.values())
    cider, f1, faithful, total = (
        Reward(name, corpus)(captions, references, graphs)
        for name in ("cider", "graph_f1", "faithfulness", "CIDEr + .5*faithfulness + 2*graph_f1")
    )
    assert total == pytest.approx(cider + faithful / 2 + 2 * f1) and cider.any()
    assert len(parsed) == 4
    result = score(CAPTIONS, REFERENCES, "bleu,graph_f1,bleu+0.5*graph_f1")
    assert result["bleu+0.5*graph_f1"] == pytest.approx(result.bleu_4 + result.graph_f1 / 2)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cider+mine.py:score", "may hold only"),
        ("graph_f1[parser=a]+mine.py:score[n=1]", "may hold only"),
        ("cider[n=2]", "no options"),
        ("graph_f1[parsr=a]", "Did you mean 'parser'"),
        ("spice[folder]", r"spice\[jars="),
    ],
)
def test_a_mistaken_name(name, message):
    with pytest.raises(GraphcapError, match=message):
        find_metric(name)


def test_training_maximises_a_sum_and_validates_by_it(store, beginner, tmp_path):
    settings = REWARDED | {"loss.reward": "cider+2*faithfulness", "train.max_steps": 2}
    settings["train.val_images"] = 8
    result = train(store, tmp_path / "run", "self-critical", overrides=settings, init=beginner)
    scores = evaluate(tmp_path / "run", store, "val", "cider,faithfulness")
    expected = scores.cider_d + 2 * scores.faithfulness
    assert result.val["cider+2.0*faithfulness"] == pytest.approx(expected)


def test_a_study_tests_a_graph_metric(store, tmp_path):
    result = ablate(store, tmp_path, encoders="none", seeds=1, overrides=TINY, metric="graph")
    assert result.metric == "graph_f1" and "faithfulness" in result.systems[0]["scores"]
    assert "The graph metrics' parser: toy (0)." in result.notes

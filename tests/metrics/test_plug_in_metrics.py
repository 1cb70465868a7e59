"""A user's function as a metric and as a reward."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from toy import TINY

import graphcap
from graphcap import Captioner, GraphcapError, SceneGraphDataset, evaluate, metrics, train
from graphcap.captioning.rewards import Reward
from graphcap.metrics.captions import score_captions
from graphcap.metrics.registry import METRICS

CAPTIONS = ["A dog runs.", "two cats on a mat"]
REFERENCES = [["a dog runs"], ["a cat on a mat", "two cats"]]
REWARDED = {"train.max_steps": 12, "train.batch_size": 8, "train.learning_rate": 0.03}


@pytest.fixture
def mine(tmp_path):
    """The example of the docs, as a file."""
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text(encoding="utf-8")
    (tmp_path / "Mine.py").write_text(re.findall(r"```python\n(# mine.py.*?)```", page, re.S)[0])
    return tmp_path / "Mine.py"


def words(captions, references, scale=1):
    return [scale * len(caption.split()) for caption in captions]


class Words(torch.nn.Module):
    def forward(self, captions, references):
        return torch.tensor(words(captions, references), dtype=float, requires_grad=True)


@pytest.mark.parametrize(
    ("metric", "scores"),
    [
        (words, {"words": 4}),
        (Words, {"Words": 4}),
        (Words(), {"Words": 4}),
        (partial(words, scale=2), {"words": 8}),
        (f"{__name__}:words[scale=3]", {"words[scale=3]": 12}),
        (lambda c, r: {"a": iter([0, 1]), "b": 0.25}, {"a": 0.5, "b": 0.25}),
    ],
)
def test_a_plug_in_is_reported_as_it_scores(metric, scores):
    result = score_captions(CAPTIONS, REFERENCES, metric)
    assert result.scores == scores and result.per_image.keys() == scores.keys() - {"b"}


def test_a_registered_name_keeps_its_case(monkeypatch):
    monkeypatch.setattr(METRICS, "_registered", {})
    metrics.register_metric("myLength")(words)
    assert list(score_captions(CAPTIONS, REFERENCES, "myLength, ROUGE").scores) == [
        "rouge_l",
        "myLength",
    ]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda c, r: [1], "1 numbers for 2 captions"),
        (lambda c, r: [[1], [2]], "2 × 1 numbers"),
        (lambda c, r: [1, np.nan], "NaN for the caption 'two cats"),
        (lambda c, r: None, "gave None"),
        (lambda c, r: c, "gave \\['A dog"),
        (lambda c: 1, "cannot be called as"),
        (lambda c, r: {"images": 1}, "already taken"),
        (["rouge", lambda c, r: {"rouge_l": 1}], "already taken"),
        ([Words(), Words()], "already taken"),
        (lambda c, r, graphs: 1, "graphcap evaluate"),
        (f"{__name__}:words[scal=3]", "scal"),
        ("bleu[n=2]", "no options"),
        ("cidr", "Did you mean 'cider'"),
    ],
)
def test_a_fault_is_named(metric, message):
    with pytest.raises(GraphcapError, match=message):
        score_captions(CAPTIONS, REFERENCES, metric)


def test_the_functions_take_text_and_need_no_torch():
    whole = score_captions(CAPTIONS, REFERENCES, "bleu,rouge,cider").scores
    assert metrics.bleu(CAPTIONS, REFERENCES).items() < whole.items()
    assert metrics.rouge_l(CAPTIONS, REFERENCES)[0] == pytest.approx(100)
    alone = metrics.cider_d(CAPTIONS[:1], REFERENCES[:1], corpus=REFERENCES)
    assert alone == pytest.approx(metrics.cider_d(CAPTIONS, REFERENCES)[:1])
    with pytest.raises(GraphcapError, match="a list of one or more references"):
        metrics.bleu(CAPTIONS, ["a dog", "a cat"])
    code = "import sys; from graphcap.metrics import bleu; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_example_scores_files_and_runs(mine, run, store, toy, tmp_path):
    output, seen = tmp_path / "results.json", []

    def spy(captions, references, graphs=None):
        seen.append(graphs and [graph.object_names() for graph in graphs])
        return 0

    result = evaluate(run, store, metrics=[f"{mine}:brevity", f"{mine}:named", spy], output=output)
    assert seen == [[graph.object_names() for graph in SceneGraphDataset(store, "test")]]
    lengths = [len(entry["caption"].split()) for entry in json.loads(output.read_text())]
    assert result["brevity"] == -np.mean(lengths) and 0 < result["named"] <= 1
    scored = graphcap.score(output, toy.captions, [f"{mine}:brevity", spy])
    assert scored["brevity"] == result["brevity"] and "ran without" in scored["notes"][0]


def test_photos_give_their_own_graphs_to_a_metric(run, photo_store, detector):
    seen = []

    def spy(captions, references, graphs):
        seen.extend(graph.score for graph in graphs)
        return [graph.num_nodes for graph in graphs]

    settings = {"detector": str(detector), "overrides": {"pruning.min_score": 0}}
    result = evaluate(run, photo_store, metrics=spy, from_photos=True, **settings)
    assert len(seen) == result["images"] and 0 < torch.cat(seen).max() < 1


def test_the_example_is_a_reward_and_picks_the_weights(mine, beginner, store, tmp_path):
    settings, out = REWARDED | {"loss.reward": f"{mine}:named"}, tmp_path / "run"
    trained = train(store, out, "self-critical", overrides=settings, init=beginner)
    before, after = (evaluate(r, store, "val", f"{mine}:named") for r in (beginner, out))
    assert trained["val"]["named"] == after["named"] > before["named"] + 0.1
    with pytest.raises(GraphcapError, match="never imports"):
        train(store, out, resume=True)
    mine.unlink()
    assert Captioner.load(out).config.loss.reward == f"{mine}:named"


@pytest.mark.parametrize("name", ["bleu", "rouge"])
def test_built_in_rewards_count_the_end(name):
    (whole,), (cut_off,) = (Reward(name, max_words=n)(["a b c d"], [["a b c d"]]) for n in (4, 3))
    assert whole == pytest.approx(1) and 0.7 < cut_off < 0.9


def test_what_scores_no_single_caption_is_no_reward(store, beginner, tmp_path):
    with pytest.raises(GraphcapError, match="no reward"):
        Reward(lambda captions, references: 1)(CAPTIONS, REFERENCES)
    settings = TINY | {"loss.reward": "METEOR"}
    with pytest.raises(GraphcapError, match="METEOR cannot be a reward"):
        train(store, tmp_path / "run", "self-critical", overrides=settings, init=beginner)
    assert not (tmp_path / "run").exists()


def test_any_metric_picks_the_best_weights(store, tmp_path):
    values = iter([1, 3, 2])
    settings = TINY | {"train.max_steps": 3, "train.validate_every": 1}
    settings["train.metric"] = lambda captions, references: {"mine": next(values)}
    trained = train(store, tmp_path / "run", overrides=settings)
    assert trained["best_step"] == 2 and trained["val"]["mine"] == 3
    with pytest.raises(GraphcapError, match="never imports"):
        train(store, tmp_path / "run", resume=True)

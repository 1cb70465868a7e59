"""N-best, sampled and given captions, from `Pipeline`, `caption` and the CLI."""

import json

import pytest
import torch
from toy import DETECTING, flags

from graphcap import GraphcapError, Pipeline, SceneGraph, SceneGraphDataset, caption
from graphcap.captioning import generation
from graphcap.captioning.config import FusionConfig
from graphcap.captioning.ensemble import write_fusion
from graphcap.data.references import match_results
from graphcap.runs.folder import copy_run, member_folder

EXACT = {"search.precision": "fp32"}


@pytest.fixture(scope="module")
def graphs(store):
    return list(SceneGraphDataset(store)[:5])


@pytest.fixture(scope="module")
def fused(run, beginner, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fused")
    for place, member in enumerate((run, beginner)):
        copy_run(member, member_folder(folder, place))
    write_fusion(folder, FusionConfig(members=["a", "b"], weights=[0.7, 0.3]))
    return folder


@pytest.mark.parametrize("model", ["run", "fused"])
@pytest.mark.parametrize("search", [{}, {"max_words": 2}, {"length_penalty": 1, "no_repeat": 1}])
def test_a_caption_has_one_log_probability_however_it_is_found(model, search, graphs, request):
    pipeline = Pipeline(request.getfixturevalue(model), overrides=EXACT | {"search": search})
    result = pipeline.caption(graphs, n_best=4, samples=3, temperature=2)[3]
    texts, log_probs = zip(*result.candidates, *result.samples, strict=True)
    assert len(set(texts[:4])) == 4 and len(texts) == 7
    assert (result.caption, result.log_prob) == result.candidates[0]
    assert pipeline.explain(result)["words"] == result.caption.split()
    scored = pipeline(graphs[3], given=texts).given
    assert [log_prob for _, log_prob in scored] == pytest.approx(log_probs, abs=1e-3)
    if not search:
        assert sorted(log_probs[:4], reverse=True) == list(log_probs[:4])


def test_samples_follow_the_seed_and_leave_the_callers_alone(beginner, graphs):
    pipeline, state = Pipeline(beginner, overrides=["search.max_words=4"]), torch.get_rng_state()

    def drawn(**options):
        return [r.samples for r in pipeline.caption([graphs[0]] * 256, samples=1, **options)]

    first = drawn(seed=1)
    assert torch.get_rng_state().equal(state)
    torch.rand(1)
    assert first == drawn(seed=1) != drawn(seed=2)
    assert first[:128] != first[128:]  # Each batch draws anew.


def test_cold_samples_are_the_greedy_caption(run, graphs):
    pipeline = Pipeline(run, overrides=EXACT | {"search.beam_size": 1})
    for result in pipeline.caption(graphs, samples=2, temperature=1e-6):
        assert [sample.caption for sample in result.samples] == [result.caption] * 2


def test_many_captions_are_written_a_few_graphs_at_a_time(run, graphs, monkeypatch):
    pipeline, sizes = Pipeline(run, overrides=EXACT), []
    inputs, options = [*graphs, SceneGraph()], {"n_best": 4, "samples": 4, "given": ["a cup"] * 4}
    whole = pipeline.caption(inputs, **options)
    pipeline.model.members[0].branches[0].register_forward_pre_hook(
        lambda _, arguments: sizes.append(len(arguments[0]))
    )
    monkeypatch.setattr(generation, "_CAPTIONS_AT_ONCE", 8)
    parted = pipeline.caption(inputs, **options)
    assert max(sizes) == 2
    for one, other in zip(whole, parted, strict=True):
        for field in ("candidates", "given"):
            assert dict(getattr(other, field)) == pytest.approx(dict(getattr(one, field)), abs=1e-3)


def test_an_empty_graph_has_no_caption_of_any_kind(run, tmp_path):
    cup, output = SceneGraph.from_names(["cup"]), tmp_path / "out.json"
    caption([SceneGraph(), cup], model=run, output=output, n_best=2, samples=2, given="a cup")
    empty, other = json.loads(output.read_text())
    lists = {"candidates": [], "samples": [], "given": []}
    assert empty == {"image_id": 0, "caption": "", "log_prob": None} | lists
    assert [len(other[key]) for key in lists] == [2, 2, 1]


def test_the_written_file_is_still_a_results_file(toy, run, cli, tmp_path):
    options = "--model", run, "--n-best", 2, "--given", "A zorblax.", "--given", "a cup"
    status, _, err = cli("caption", toy.graphs, *options, "--output", tmp_path / "out.json")
    assert status == 0 and err.count("does not know") == 1 and "know 'zorblax'" in err
    entries = json.loads((tmp_path / "out.json").read_text())
    assert len(entries) == len(match_results(tmp_path / "out.json", toy.captions)[1]) == 64
    assert entries[0]["candidates"][0] == {key: entries[0][key] for key in ("caption", "log_prob")}
    assert [item["caption"] for item in entries[0]["given"]] == ["A zorblax.", "a cup"]


def test_a_photos_candidates_are_printed(toy, detector, cli):
    options = "--detector", detector, *flags(DETECTING), "--n-best", 2, "--samples", 2
    options += "--concepts", "none", "--set", "detector.min_score=0"
    status, out, _ = cli("caption", toy.photo(), *options, "--seed", 3)
    settings = DETECTING | {"detector.min_score": 0}
    pipeline = Pipeline("bundled", detector, overrides=settings, concepts="none")
    result = pipeline(toy.photo(), n_best=2, samples=2, seed=3)
    assert status == 0 and len(result.samples) == 2
    for line, (text, log_prob) in zip(
        out.splitlines()[-4:], (*result.candidates, *result.samples), strict=True
    ):
        assert line.endswith(f"{log_prob:.2f}  {text}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_best": 0}, "1 to 1,000"),
        ({"samples": 1001}, "1 to 1,000"),
        ({"samples": 1, "temperature": 0}, "temperature is 0"),
        ({"temperature": 0.5}, "Add --samples"),
        ({"given": [" . "]}, "with a word"),
    ],
)
def test_a_senseless_request_is_refused(options, message, run):
    with pytest.raises(GraphcapError, match=message):
        Pipeline(run).caption([], **options)

"""`Pipeline`, `caption` and `detect` inside a user's own program."""

import json

import torch
from toy import DETECTING

from graphcap import Pipeline, SceneGraph, SceneGraphDataset, caption, detect


def test_own_fields_reach_the_encoder_and_the_result(run):
    pipeline, seen = Pipeline(run), []
    pipeline.model.members[0].branches[0].register_forward_pre_hook(
        lambda _, arguments: seen.append(arguments[0].extras())
    )
    plain = SceneGraph.from_names(["dog", "cup"])
    own = plain.replace(y=torch.tensor([7]), encoding=torch.eye(2))
    results = pipeline.caption([plain, own, SceneGraph.collate([own, own]), plain])
    assert [sorted(fields) for fields in seen] == [[], ["encoding", "y"], []]
    assert seen[1]["encoding"].equal(torch.eye(2).repeat(3, 1))
    assert all(r.graph.y == 7 and r.graph.encoding.equal(torch.eye(2)) for r in results[1:4])
    assert [result.image_id for result in results] == [0, 1, 2, 3, 4]


def test_the_callers_modes_hold_between_results_and_change_none(toy, run):
    expected = [(r.caption, r.log_prob) for r in Pipeline(run).caption(toy.graphs)]
    found = []
    torch.set_default_dtype(torch.double)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            for result in Pipeline(run).stream(toy.graphs):
                assert torch.is_inference_mode_enabled() and torch.is_autocast_enabled("cpu")
                assert torch.get_default_dtype() == torch.double
                found.append((result.caption, result.log_prob))
    finally:
        torch.set_default_dtype(torch.float)
    assert found == expected


def test_a_stream_reads_a_users_generator_lazily_and_under_their_random_state(run):
    numbers = []

    def graphs():
        while True:
            numbers.append(float(torch.rand(())))
            yield SceneGraph.from_names(["cup"])

    torch.manual_seed(0)
    stream = Pipeline(run).stream(graphs())
    assert all(next(stream).caption for _ in range(130))
    assert len(set(numbers)) == len(numbers) == 256


def test_caption_writes_a_data_sets_own_ids_and_can_drop_its_graphs(run, store, tmp_path):
    dataset, sizes = SceneGraphDataset(store)[3:6], []
    results = caption(
        iter(dataset),
        model=run,
        output=tmp_path / "out.json",
        on_result=lambda result: sizes.append(result.graph.num_nodes),
        keep_graphs=False,
    )
    assert json.loads((tmp_path / "out.json").read_text()) == [
        {"image_id": dataset.image_id(n), "caption": results[n].caption} for n in range(3)
    ]
    assert sizes == [2, 2, 2] and not any(result.graph.num_nodes for result in results)


def test_detect_returns_what_it_writes(toy, detector, tmp_path):
    output = tmp_path / "graphs.json"
    (result,) = detect(toy.photo(), detector=detector, overrides=DETECTING, output=output)
    (read,) = caption(output, overrides=DETECTING)
    assert read.graph.object_names() == result.graph.object_names() != []
    assert read.graph.relations() == result.graph.relations()

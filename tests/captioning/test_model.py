"""`Captioner` in a loop of the user's own."""

import copy
import logging

import pytest
import torch
from torch_geometric.loader import DataLoader
from toy import TINY

from graphcap import Captioner, GraphcapError, Labels, SceneGraph, SceneGraphDataset, evaluate
from graphcap.captioning import model as captioner_module
from graphcap.captioning.self_critical import self_critical_loss


@pytest.fixture(scope="module")
def dataset(store):
    return SceneGraphDataset(store, "train")


@pytest.fixture
def batch(dataset):
    return next(iter(DataLoader(dataset, 8)))


def new_model(dataset, **options):
    torch.manual_seed(0)
    return Captioner.for_dataset(dataset, overrides=TINY | options.pop("overrides", {}), **options)


def test_items_carry_their_captions_and_ids(dataset, batch):
    assert batch.captions == [dataset.captions(n) for n in range(8)]
    assert batch.image_id.tolist() == [dataset.image_id(n) for n in range(8)]
    assert (dataset[3].captions, dataset[3].image_id) == (dataset.captions(3), dataset.image_id(3))


def test_a_loop_of_ones_own_trains_as_well_as_train_and_saves_a_run(dataset, store, run, tmp_path):
    model = new_model(dataset)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(20):
        for batch in DataLoader(dataset, 8, shuffle=True):
            model(batch).backward()
            optimizer.step()
            optimizer.zero_grad()
    model.save(tmp_path / "mine")

    mine, trained = (
        evaluate(folder, store, "train", "cider") for folder in (tmp_path / "mine", run)
    )
    assert mine["cider_d"] > 0.95 * trained["cider_d"] > 100
    assert mine["training_overlap"] == {"model": len(dataset)}
    assert Captioner.load(tmp_path / "mine").generate(batch) == model.generate(batch)
    assert model.training


def test_saving_replaces_a_run_only_when_asked_and_keeps_its_record(run, store, tmp_path):
    Captioner.load(run).save(tmp_path / "copy")
    model = Captioner.load(tmp_path / "copy")
    with pytest.raises(GraphcapError, match="earlier work"):
        model.save(tmp_path / "copy")
    model.save(tmp_path / "copy", overwrite=True)
    assert evaluate(tmp_path / "copy", store, "train", "cider") == evaluate(
        run, store, "train", "cider"
    )


def test_labels_cross_by_name(run, batch):
    model, names = Captioner.load(run), batch.names
    other = batch.relabel(Labels(names.objects[::-1], names.predicates[::-1], names.attributes))
    assert model(other) == model(batch) and model.generate(other) == model.generate(batch)
    assert model.encode(other)[0].x.equal(model.encode(batch)[0].x)


def test_unknown_labels_are_named(run, caplog):
    graph = SceneGraph.from_names(["yak"], captions=["a yak"])
    with caplog.at_level(logging.WARNING, "graphcap"):
        Captioner.load(run)(graph)
        Captioner.load(run).generate(graph)
    assert caplog.text.count("labels of 1 of 1 objects: yak") == 2


def test_the_loss_is_the_mean_of_the_captions_log_probabilities(run, dataset):
    model, graph = Captioner.load(run), dataset[0]
    loss, count = model(graph, return_count=True)
    total = sum(model.log_prob(graph, caption)[0] for caption in graph.captions)
    assert loss.item() == pytest.approx(-total / count, rel=1e-4)


def test_graphs_without_objects_or_captions_teach_nothing(run, dataset):
    model, graph = Captioner.load(run), dataset[0].replace(image_id=None)
    empty, silent = SceneGraph(captions=["a dog"]), graph.replace(captions=[])
    together = model(SceneGraph.collate([empty, graph, silent, empty]))
    torch.testing.assert_close(together, model(graph))
    model(SceneGraph.collate([empty, empty])).backward()
    assert model.generate(SceneGraph.collate([empty, graph]))[0] == ""
    with pytest.raises(GraphcapError, match="no `captions`"):
        model(graph.replace(captions=None))


def test_it_leaves_its_batch_alone_and_can_be_copied_and_cast(dataset, batch):
    model, before = new_model(dataset).eval(), batch.clone()
    loss, double = model(batch), copy.deepcopy(model).double()
    assert double(batch).dtype == torch.double and double(batch).item() == pytest.approx(
        loss.item()
    )
    assert batch.keys() == before.keys() and batch.names == before.names
    assert all(value.equal(before[key]) for key, value in batch.fields().items())


def test_hooks_reach_every_layer_that_has_weights(dataset, batch):
    model, called = new_model(dataset), set()
    layers = {n: m for n, m in model.named_modules() if list(m.parameters(recurse=False))}
    for name, layer in (layers | {"decoder": model.decoder}).items():
        layer.register_forward_hook(lambda *_, name=name: called.add(name))
    model(batch)
    assert called == {*layers, "decoder"}


def test_n_best_samples_and_scores_agree(beginner, batch):
    model = Captioner.load(beginner)
    best, drawn = model.n_best(batch, 3), model.sample(batch, 3, temperature=0.7)
    assert [own[0].caption for own in best] == model.generate(batch)
    assert all(len({caption for caption, _ in own}) == 3 for own in best)
    for candidates in (*zip(*best, strict=True), *zip(*drawn, strict=True)):
        captions, log_probs = zip(*candidates, strict=True)
        assert model.log_prob(batch, captions) == pytest.approx(log_probs, abs=1e-4)


@pytest.mark.parametrize("view", ["scene", "edge-as-node"])
def test_a_huge_graph_is_decoded_apart_with_the_same_results(view, dataset, monkeypatch):
    model, graphs = new_model(dataset, overrides={"view": view}).eval(), list(dataset[:15])
    huge = graphs[0].replace(image_id=0).subgraph(torch.zeros(60, dtype=torch.long))
    batch = SceneGraph.collate([*graphs[:7], huge, *graphs[7:]])
    whole = model(batch), model.generate(batch, max_words=3)
    monkeypatch.setattr(captioner_module, "_FEW_ROWS", 8)
    assert len(model.even_parts(batch)) > 1
    torch.testing.assert_close(model(batch), whole[0])
    assert model.generate(batch, max_words=3) == whole[1]


def test_a_reward_sees_text_and_moves_the_model(beginner, batch):
    model, seen = Captioner.load(beginner).train(), []

    def brevity(captions, references, graphs):
        seen.append((references[0], graphs[-1].object_names()))
        return [-len(caption.split()) for caption in captions]

    torch.manual_seed(0)
    optimizer, counts = torch.optim.Adam(model.parameters(), 0.05), []
    for _ in range(15):
        loss, count = self_critical_loss(model, batch, brevity)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        counts.append(count)
    assert counts[-1] < counts[0] / 2
    assert seen[0] == (batch.captions[0], batch[-1].object_names())

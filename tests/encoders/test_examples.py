"""Each encoder of examples/encoders is checked, trained, resumed, loaded and ablated."""

from pathlib import Path

import pytest
import torch
from torch import nn
from toy import TINY, flags
from trained import assert_same_weights, last_weights

from graphcap import Captioner, Encoded, SceneGraph, SceneGraphDataset, ablate, train
from graphcap.captioning.ensemble import Ensemble
from graphcap.captioning.explanation import explain
from graphcap.captioning.self_critical import self_critical_loss
from graphcap.encoders.contract import run_encoder

FOLDER = Path(__file__).parents[2] / "examples" / "encoders"
WALK = {"transforms": "[pyg:ToUndirected,pyg:AddRandomWalkPE[walk_length=4]]"}
CASES = {
    "virtual_node.py:VirtualNode": {},
    "top_k.py:TopK": {},
    "edge_rows.py:EdgeRows": {},
    "variational.py:Variational": {},
    "random_walk.py:RandomWalk": WALK,
    "shared.py:Shared": {},
    "lazy.py:Lazy": {},
    "pyg:GPSConv": {"transforms": "pyg:AddLaplacianEigenvectorPE[k=2]"},
}


def named(case):
    return case if case.startswith("pyg:") else str(FOLDER / case)


def untrained(store, encoder, **settings):
    dataset = SceneGraphDataset(store, "train")
    model = Captioner.for_dataset(dataset, encoder=encoder, overrides=TINY | settings)
    return model, SceneGraph.collate([dataset[index] for index in range(3)])


def test_every_example_is_a_case():
    files = {case.partition(":")[0] for case in CASES}
    assert {file.name for file in FOLDER.glob("*.py")} == files - {"pyg"}


@pytest.mark.parametrize("case", CASES)
def test_it_passes_trains_resumes_and_loads(case, store, tmp_path, cli):
    name, own = named(case), CASES[case]
    assert cli("encoders", "--check", name, *flags(own | {"nodes.channels": 8}))[0] == 0
    settings = TINY | own | {"train.precision": "bf16", "train.val_images": 0}
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    for out, steps, resume in ((whole, 2, False), (cut, 1, False), (cut, 2, True)):
        steps = {"train.max_steps": steps}
        train(store, out, encoder=name, overrides=settings | steps, resume=resume, device="cpu")
    assert_same_weights(whole, cut)
    model, saved = Captioner.load(whole, "cpu", name), last_weights(whole)
    torch.testing.assert_close({key: model.state_dict()[key] for key in saved}, saved)
    graphs = [*SceneGraphDataset(store, "test")[:2]]
    graphs = [SceneGraph(**graph.fields(), names=graph.names) for graph in graphs]
    graphs += [SceneGraph.from_names(["dog"]), SceneGraph.from_names([])]
    alone = [model.generate(SceneGraph.collate([graph]))[0] for graph in graphs]
    assert model.generate(SceneGraph.collate(graphs)) == alone


def test_they_are_ablated(store, tmp_path):
    both = f"{WALK['transforms'][:-1]},{CASES['pyg:GPSConv']['transforms']}]"
    settings = TINY | {"train.max_steps": 1, "train.val_images": 0, "transforms": both}
    settings |= {"search.max_words": 3, "search.beam_size": 1}
    encoders = ",".join(map(named, CASES))
    result = ablate(store, tmp_path, encoders=encoders, seeds=1, overrides=settings)
    assert len(list(tmp_path.rglob("model.safetensors"))) == len(result["systems"]) == len(CASES)


def test_they_train_under_ddp(store):
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        for case, own in CASES.items():
            model, batch = untrained(store, named(case), **own)
            parallel = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
            for _ in range(2):
                parallel(batch).backward()
            assert all(p.grad.isfinite().all() for p in model.branches[0].encoder.parameters())
    finally:
        torch.distributed.destroy_process_group()


class Penalised(nn.Module):
    def __init__(self, channels, num_edge_types):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(1.0))

    def forward(self, x, graph):
        return Encoded(x, graph.batch, loss=3 * self.weight)


@pytest.mark.parametrize("loss", ["cross-entropy", "self-critical"])
@pytest.mark.parametrize("sizes", [[3], [1, 2]])
def test_an_encoders_loss_counts_once_per_token(loss, sizes, store, monkeypatch):
    model, batch = untrained(store, Penalised)
    monkeypatch.setattr(model, "even_parts", lambda graph: sizes)
    if loss == "cross-entropy":
        model(batch).backward()
    else:
        self_critical_loss(model, batch, lambda texts, *_: list(map(len, texts)))[0].backward()
    assert model.branches[0].encoder.weight.grad.item() == pytest.approx(3)


def test_the_trainer_gives_an_encoders_loss_that_weight(store, tmp_path):
    plain = {"optimizer": "sgd", "max_steps": 1, "clip_norm": 1e9, "weight_decay": 0}
    settings = TINY | {f"train.{key}": value for key, value in plain.items()}
    train(store, tmp_path / "run", encoder=Penalised, overrides=settings, device="cpu")
    weight = last_weights(tmp_path / "run")["branches.0.encoder.weight"]
    assert weight.item() == pytest.approx(1 - 3 * TINY["train.learning_rate"])


@pytest.mark.parametrize("encoder", [Penalised, named("top_k.py:TopK")], ids=["nodes", "pooled"])
def test_attention_is_shown_only_over_nodes(encoder, store):
    torch.manual_seed(0)
    model, batch = untrained(store, encoder)
    account = explain(Ensemble.of(model.eval()), [batch[0]])
    assert account["words"] and len(account["nodes"]) == 2
    if encoder is Penalised:
        assert [sum(row) for row in account["weights"]] == pytest.approx(
            [1] * len(account["words"]), abs=0.01
        )
    else:
        assert account["weights"] is None


def test_an_encoder_may_change_its_input():
    class InPlace(nn.Module):
        def forward(self, x, graph):
            graph.batch = None
            return x.add_(1)

    x, graph = torch.zeros(2, 4), SceneGraph.collate([SceneGraph.from_names("ab")])
    assert run_encoder(InPlace(), x, graph).rows.eq(1).all()
    assert not x.any() and graph.batch.tolist() == [0, 0]


def test_undirected_edges_keep_real_labels(store):
    model, _ = untrained(store, "none", view="semantic", **WALK)
    graph = SceneGraph.from_names(
        ["dog", "cup", "horse"], [(0, "on", 1), (1, "on", 0), (1, "on", 2)]
    )
    seen = model.branches[0].seen(model.accept(graph))
    assert {name for _, name, _ in seen.relations()} == {"on"}

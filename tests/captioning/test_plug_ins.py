"""Views, transforms and decoders from outside graphcap, by file, class or object."""

import shlex

import pytest
import torch
from torch_geometric.loader import DataLoader
from toy import TINY

from graphcap import Captioner, GraphcapError, SceneGraph, SceneGraphDataset, evaluate, train
from graphcap.encoders import GAT

PARTS = """
import torch


def complete(graph, name="with"):
    pairs = torch.cartesian_prod(*[torch.arange(graph.num_nodes)] * 2).T
    return graph.with_edges(pairs, torch.zeros_like(pairs[0]), (name,))


class Degree:
    def __init__(self, scale=1.0):
        self.scale = scale

    def __call__(self, graph):
        degree = graph.edge_index[1].bincount(minlength=graph.num_nodes)
        return graph.replace(degree_pe=self.scale * degree[:, None].float())


class Decoder(torch.nn.Module):
    def __init__(self, channels, vocab_size, hidden=24):
        super().__init__()
        self.embedding = torch.nn.Embedding(vocab_size, channels)
        self.gru = torch.nn.GRU(2 * channels, hidden, batch_first=True)
        self.output = torch.nn.Linear(hidden, vocab_size)

    def forward(self, tokens, rows, mask):
        mean = (rows.sum(1) / mask.sum(1, keepdim=True))[:, None].expand(-1, tokens.size(1), -1)
        return self.output(self.gru(torch.cat([self.embedding(tokens), mean], -1))[0])
"""
SMALL = {key: value for key, value in TINY.items() if not key.startswith("decoder.")}


@pytest.fixture
def parts(tmp_path):
    (tmp_path / "my parts.py").write_text(PARTS)
    return tmp_path / "my parts.py"


def test_a_run_of_plug_ins_trains_and_loads_only_when_they_are_named(parts, store, cli, tmp_path):
    own = {"view": f"{parts}:complete[name=near]", "decoder.name": f"{parts}:Decoder"}
    own |= {"transforms": f"[{parts}:Degree[scale=0.5], pyg:AddRandomWalkPE[walk_length=3]]"}
    long = {"train.max_steps": 100, "train.epochs": 15, "train.validate_every": 100}
    train(store, tmp_path / "run", overrides=SMALL | own | long)
    model = Captioner.load(tmp_path / "run", overrides=own)
    assert model.branches[0].names.predicates == ("near",)
    assert list(model.branches[0].embedding.encodings) == ["degree_pe", "random_walk_pe"]
    assert model.decoder.module.gru.hidden_size == 24

    parts.write_text(f"{PARTS}\nopen({str(tmp_path / 'imported')!r}, 'w').close()")
    commands = [("evaluate", tmp_path / "run", store, "--metrics", "cider")]
    commands += [("train", store, "--out", tmp_path / "run", "--resume")]
    commands += [
        (
            "train",
            store,
            "--out",
            tmp_path / "next",
            "--init",
            tmp_path / "run",
            "--set",
            "train.max_steps=1",
        )
    ]
    refusals = [cli(*command) for command in commands]
    assert not (tmp_path / "imported").exists()
    for command, (status, _, message) in zip(commands, refusals, strict=True):
        assert status == 2
        assert cli(*command, *shlex.split(message.partition("add: ")[2]))[0] == 0
    assert evaluate(tmp_path / "run", store, "train", "cider", overrides=own)["cider_d"] > 100


def test_a_class_or_an_object_will_do(store, tmp_path):
    dataset, module = SceneGraphDataset(store, "train"), GAT(16, 0, layers=1)
    model = Captioner.for_dataset(dataset, encoder=module, overrides=TINY | {"view": lambda g: g})
    assert model.branches[0].encoder is module

    train(store, tmp_path / "run", encoder=GAT, overrides=TINY | {"encoder.layers": 3})
    with pytest.raises(GraphcapError, match=r"--encoder graphcap\.encoders\.gat:GAT"):
        Captioner.load(tmp_path / "run")
    assert len(Captioner.load(tmp_path / "run", encoder=GAT).branches[0].encoder.layers) == 3


@pytest.mark.parametrize(
    "transform", ["AddLaplacianEigenvectorPE[k=4]", "AddRandomWalkPE[walk_length=4]"]
)
def test_an_encoding_fits_any_graph_and_ignores_its_batch(transform, store, parts):
    dataset = SceneGraphDataset(store, "train")
    settings = TINY | {"view": f"{parts}:complete", "transforms": [f"pyg:{transform}"]}
    model = Captioner.for_dataset(dataset, overrides=settings).eval()
    graphs = [SceneGraph.from_names([dataset.names.objects[0]] * size) for size in (1, 0, 6, 2, 0)]
    together = model.encode(SceneGraph.collate(graphs))[0]
    alone = [model.encode(SceneGraph.collate([graph]))[0].x for graph in graphs]
    torch.testing.assert_close(together.x, torch.cat(alone))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transforms": "pyg:AddSelfLoops"}, "but not `edge_type`"),
        ({"view": lambda graph: graph.edge_index}, "must return a SceneGraph"),
        ({"view": lambda graph: graph.replace(edge_type=graph.edge_type + 99)}, "without a name"),
        ({"view": "semantik"}, "Did you mean 'semantic'"),
        ({"view": 3}, "give a name"),
        ({"transforms": "pyg:AddRandomWalkPE[walk=3]"}, "Did you mean 'transform.walk_length'"),
        ({"decoder.name": lambda channels, vocab_size: 1}, "must be a torch.nn.Module"),
        ({"decoder.hiden": 3}, "Did you mean 'decoder.hidden'"),
    ],
)
def test_a_mistake_is_named(settings, message, store):
    with pytest.raises(GraphcapError, match=message):
        Captioner.for_dataset(SceneGraphDataset(store, "train"), overrides=settings)


def test_a_plug_in_decoder_reads_both_branches_and_searches_as_it_scores(parts, store):
    dataset = SceneGraphDataset(store, "train")
    settings = SMALL | {"second_view": "edge-as-node", "fusion": "after-attention"}
    model = Captioner.for_dataset(dataset, decoder=f"{parts}:Decoder", overrides=settings)
    batch = next(iter(DataLoader(dataset, 4)))
    assert len(model.encode(batch)[0].x) == 2 * batch.num_nodes + batch.num_edges
    captions, log_probs = zip(*(own[0] for own in model.n_best(batch, 2)), strict=True)
    assert model.log_prob(batch, captions) == pytest.approx(log_probs, abs=1e-4)

"""Weights that share memory, or that are left out, are saved and come back."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from toy import TINY
from trained import assert_same_weights

from graphcap import Captioner, SceneGraphDataset, prepare, train
from graphcap.runs.export import export


class Tangled(nn.Module):
    def __init__(self, channels, num_edge_types):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(channels, channels)] * 2)
        self.labels = nn.Embedding(num_edge_types, channels)
        self.classifier = nn.Linear(channels, num_edge_types, bias=False)
        self.classifier.weight = self.labels.weight
        self.transposed = nn.Parameter(torch.randn(channels, channels).T / channels)
        self.rnn = nn.GRUCell(channels, channels)  # Flattened, as by cuDNN.
        flat = nn.utils.parameters_to_vector(self.rnn.parameters())
        nn.utils.vector_to_parameters(flat, self.rnn.parameters())
        self.frozen = nn.Parameter(torch.ones(channels), requires_grad=False)
        self.register_state_dict_post_hook(leave_out)
        self.register_load_state_dict_pre_hook(fill_in)

    def forward(self, x, graph):
        for layer in self.layers:
            x = self.rnn(layer(x) @ self.transposed, x)
        return x.index_add(0, graph.edge_index[1], self.labels(graph.edge_type)) * self.frozen


def leave_out(module, state, prefix, _):
    del state[f"{prefix}frozen"]


def fill_in(module, state, prefix, *_):
    state[f"{prefix}frozen"] = module.frozen


def weights_of(run):
    return Captioner.load(run, "cpu", Tangled).branches[0].encoder.state_dict()


@pytest.fixture(scope="module")
def tangled(store, tmp_path_factory):
    run = tmp_path_factory.mktemp("tangled") / "run"
    train(store, run, encoder=Tangled, overrides=TINY | {"view": "semantic"}, device="cpu")
    return run


def test_each_tensor_is_stored_once_and_comes_back(store, tmp_path):
    model = Captioner.for_dataset(SceneGraphDataset(store), encoder=Tangled, overrides=TINY)
    model.save(tmp_path / "run")
    stored = load_file(tmp_path / "run" / "model.safetensors")
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    assert sum(map(torch.numel, stored.values())) == sum(map(torch.numel, trained))
    expected = model.branches[0].encoder.state_dict()
    torch.testing.assert_close(weights_of(tmp_path / "run"), expected, atol=0, rtol=0)


def test_resuming_is_exact(tangled, store, tmp_path):
    options = {"encoder": Tangled, "device": "cpu"}
    settings = TINY | {"view": "semantic"}
    train(store, tmp_path / "run", overrides=settings | {"train.max_steps": 2}, **options)
    train(store, tmp_path / "run", overrides=settings, resume=True, **options)
    assert_same_weights(tangled, tmp_path / "run")


def test_an_export_keeps_them_tied(tangled, tmp_path):
    export(tangled, tmp_path / "small")
    whole, small = (load_file(run / "model.safetensors") for run in (tangled, tmp_path / "small"))
    assert whole.keys() == small.keys()
    expected = {key: value.half().float() for key, value in weights_of(tangled).items()}
    torch.testing.assert_close(weights_of(tmp_path / "small"), expected, atol=0, rtol=0)


def test_a_file_with_a_copy_under_each_name_loads(tangled, tmp_path):
    """As format 1 has them from a GPU."""
    model = Captioner.load(tangled, "cpu", Tangled)
    model.save(tmp_path / "run")
    copies = {key: value.contiguous().clone() for key, value in model.state_dict().items()}
    save_file(copies, tmp_path / "run" / "model.safetensors")
    torch.testing.assert_close(weights_of(tmp_path / "run"), weights_of(tangled), atol=0, rtol=0)


def test_init_adds_labels_to_tied_weights(tangled, toy, tmp_path):
    (tmp_path / "graphs.json").write_text(toy.graphs.read_text().replace("next to", "beside"))
    prepare(tmp_path / "data", tmp_path / "graphs.json", toy.captions, splits=toy.folder / "splits")
    settings = {"train.max_steps": 0}
    train(tmp_path / "data", tmp_path / "run", encoder=Tangled, init=tangled, overrides=settings)
    old, new = (Captioner.load(run, "cpu", Tangled) for run in (tangled, tmp_path / "run"))
    assert set(new.names.predicates) - set(old.names.predicates) == {"beside"}
    places = [new.names.predicates.index(name) for name in old.names.predicates]
    before, after = (model.branches[0].encoder for model in (old, new))
    assert after.classifier.weight[places].equal(before.labels.weight)
    assert after.transposed.equal(before.transposed)

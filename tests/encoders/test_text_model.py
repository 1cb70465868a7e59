"""The packed BERT against transformers' own."""

import pytest
import torch
import torch.nn.functional as F
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tiny_bert import write_bert

from graphcap import GraphcapError
from graphcap.encoders.text_model import AdaptedLinear, TextModel, batches_by_length
from graphcap.ops import products
from graphcap.runtime.devices import autocast


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_bert(tmp_path_factory.mktemp("bert"), ["dog", "on", "sofa"])


def test_embeddings_are_sentence_berts(bert):
    phrases = ["dog on sofa", "", "Dog", "a wombat under a very long wooden table", "dog on dog"]
    model, plain = TextModel(bert), transformers.BertModel.from_pretrained(bert)
    for phrase, embedding in zip(phrases, model.embed(phrases), strict=True):
        rows = plain(torch.tensor([[2, *model.tokenize(phrase), 3]])).last_hidden_state
        torch.testing.assert_close(embedding, F.normalize(rows.mean(1))[0])
    assert len(model.tokenize(phrases[3])) == 32
    assert model.embed([]).shape == (0, 32)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1)])
def test_inference_agrees_with_training(bert, packed, precision, tolerance, monkeypatch):
    monkeypatch.setattr(products, "_kernel_wins", None if packed else False)
    model, texts = TextModel(bert), [[5], [6, 7, 8], [9, 7, 6]]
    with torch.no_grad(), autocast(precision, torch.device("cpu")):
        rows = model(texts)
    torch.testing.assert_close(rows.float(), model(texts), atol=tolerance, rtol=0)


def test_the_state_dict_leaves_out_the_download(bert):
    assert {tensor.dim() for tensor in TextModel(bert).state_dict().values() if tensor.numel()} == {
        1
    }


def test_merged_weights_follow_loading_and_training():
    x, weight = torch.randn(3, 4), torch.randn(5, 4)
    layer = AdaptedLinear(weight, torch.zeros(5), rank=2).eval()
    with torch.no_grad():
        torch.testing.assert_close(layer(x), x @ weight.T)
        layer.load_state_dict(layer.state_dict() | {"up": torch.ones(5, 2)})
        torch.testing.assert_close(layer(x), x @ (weight + layer.down.sum(0)).T)
        layer.train().down.zero_()
        torch.testing.assert_close(layer.eval()(x), x @ weight.T)


def test_another_kind_of_model_is_refused(tmp_path):
    with pytest.raises(GraphcapError, match="Cannot load the model"):
        TextModel(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "mpnet"}')
    with pytest.raises(GraphcapError, match="not a plain BertModel"):
        TextModel(str(tmp_path))


@given(st.lists(st.integers(0, 1500)))
def test_batches_hold_every_item_once_and_stay_small(lengths):
    batches = list(batches_by_length(lengths, int))
    assert [length for batch in batches for length in batch] == sorted(lengths)
    assert all(len(batch) == 1 or 0 < sum(batch) + 2 * len(batch) <= 1024 for batch in batches)

"""Labels that were never seen: they are embedded from their text, and copied into captions."""

import logging
import random

import pytest
import torch
from tiny_bert import write_bert
from torch import nn
from toy import TINY

from graphcap import Captioner, Pipeline, SceneGraph, SceneGraphDataset, prepare, train
from graphcap.captioning.chaining import chained
from graphcap.captioning.renaming import renamed
from graphcap.decoders.interface import Captions
from graphcap.text.forms import predicate_forms

NOUNS = ["man", "dog", "horse", "table", "girl", "boat", "cat", "kite"]
VERBS = ["watch", "hold", "chase", "push"]
COLOURS = ["red", "green", "tall", "small"]
SIZES = TINY | {"nodes.channels": 48, "decoder.embedding": 32, "decoder.hidden": 64}


def batch(*texts, captions=None):
    graphs = [SceneGraph.from_text(text) for text in texts]
    for graph, own in zip(graphs, captions or (), strict=False):
        graph.captions = [own]
    return SceneGraph.collate(graphs)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    draw, graphs, captions = random.Random(0), [], []
    for _ in range(600):
        (a, b), verb, colour = draw.sample(NOUNS, 2), draw.choice(VERBS), draw.choice(COLOURS)
        first = draw.random() < 0.5
        graphs.append(f"({a}, {verb}, {b}), ({a if first else b}, is, {colour})")
        a, b = (f"{colour} {a}", b) if first else (a, f"{colour} {b}")
        captions.append(f"{a} {predicate_forms(verb)[1]} the {b}")
    folder = tmp_path_factory.mktemp("open") / "data"
    prepare(folder, graphs, captions, splits=["train"] * 590 + ["val"] * 10)
    return folder


@pytest.fixture(scope="module")
def trained(data):
    schedule = {"train.max_steps": None, "train.epochs": 8, "train.batch_size": 48}
    plan = {"loss.renaming": 0.3, "encoder.layers": 2, "train.learning_rate": 0.01}
    train(data, data.parent / "run", overrides=SIZES | schedule | plan | {"train.val_images": 0})
    return data.parent / "run"


def untrained(data, encoder=None, decoder=None, **overrides):
    torch.manual_seed(0)
    changes = TINY | {key.replace("__", "."): value for key, value in overrides.items()}
    dataset = SceneGraphDataset(data, "train")
    return Captioner.for_dataset(
        dataset, encoder=encoder, decoder=decoder, overrides=changes
    ).eval()


def test_graphs_without_boxes_get_a_model_that_copies(trained):
    config = Captioner.load(trained).config
    assert (config.view, config.boxes, config.text.copying) == ("edge-as-node", "none", True)


def test_it_says_words_that_it_never_saw_in_their_places(trained, caplog):
    said = {
        "(wombat, watch, man), (man, is, red)": "wombat watching the red man",
        "(man, watch, wombat), (man, is, red)": "red man watching the wombat",
        "(dog, tickle, cat), (dog, is, mauve)": "mauve dog tickling the cat",
        "(girl, hold, piñata), (girl, is, tall)": "tall girl holding the piñata",
    }
    with caplog.at_level(logging.WARNING, "graphcap"):
        assert [result.caption for result in Pipeline(trained).caption(list(said))] == [
            *said.values()
        ]
    assert not caplog.text


def test_a_caption_does_not_depend_on_neighbours_or_boxes(trained):
    model, texts = Captioner.load(trained), ["(yak, nudge, emu)", "", "(dog)", "(emu, hold, gnu)"]
    together = model.generate(batch(*texts))
    assert together == [model.generate(batch(text))[0] for text in texts]
    boxed = batch(*texts)
    boxed.box = torch.rand_like(boxed.box)
    assert model.generate(boxed) == together


def test_a_graph_larger_than_any_in_training_is_named(trained, caplog):
    Captioner.load(trained).generate(batch("(dog), (cat), (man)", "(dog)"))
    assert "at most 2 objects whole, and may garble the 1 that have more" in caplog.text


def test_a_run_that_starts_from_it_keeps_its_captions(trained, tmp_path):
    texts = ["(newt, sniff, man), (man, is, odd)", "(dog, hold, cat), (cat, is, red)"]
    prepare(tmp_path / "more", texts, ["newt sniffing the odd man"] * 2, splits=["train"] * 2)
    train(tmp_path / "more", tmp_path / "run", init=trained, overrides={"train.max_steps": 0})
    before, after = map(Captioner.load, (trained, tmp_path / "run"))
    assert "newt" in after.names.objects
    score = [
        model.log_prob(batch(texts[1]), "dog holding the red cat") for model in (before, after)
    ]
    assert score[0] == pytest.approx(score[1], abs=1e-5)


class Recurrent(nn.Module):
    def __init__(self, channels, vocab_size):
        super().__init__()
        self.embedding, self.output = nn.Embedding(vocab_size, 8), nn.Linear(8, vocab_size)

    def forward(self, tokens, rows, mask):
        return self.output(self.embedding(tokens).cumsum(1).tanh())


@pytest.mark.parametrize("decoder", ["top-down", "lstm", "transformer", Recurrent])
def test_the_loss_the_logits_and_the_search_agree(decoder, data, either_pace):
    model = untrained(data, decoder=decoder, text__copying=True)
    captions = ["wombat wombat watching a red man", "a mauve dog", "dog on dog"]
    graphs = batch(
        "(wombat, watch, man), (man, is, red)",
        "(dog, is, mauve)",
        "(dog, on, dog:1)",
        captions=captions,
    )
    loss, count = model(graphs, return_count=True)
    stepwise = model.log_prob(graphs, captions)
    assert (loss * count).item() == pytest.approx(-sum(stepwise), rel=1e-4)

    tokens = Captions.of([[model.vocabulary.tokens(caption)] for caption in captions])
    log_probs = model.decoder.logits(model.encode(model.accept(graphs))[0], tokens).log_softmax(2)
    plain = -log_probs.gather(2, tokens.targets[..., None])[tokens.mask].sum()
    weights = [p for p in model.parameters() if p.requires_grad]
    for fused, expected in zip(
        *(torch.autograd.grad(each, weights, allow_unused=True) for each in (loss * count, plain)),
        strict=True,
    ):
        torch.testing.assert_close(fused, expected, atol=1e-4, rtol=1e-3)


class ReadsEdges(nn.Module):
    def __init__(self, channels, num_edge_types):
        super().__init__()
        self.types = nn.Embedding(num_edge_types, channels)

    def forward(self, x, graph):
        return x.index_add(0, graph.edge_index[1], graph.edge_attr + self.types(graph.edge_type))


def rows(model, *texts):
    graphs = model.accept(batch(*texts))
    return model.branches[0](graphs).encoded.rows.split(graphs.ptr.diff().tolist())


@pytest.mark.parametrize("view", ["semantic", "scene"])
@pytest.mark.parametrize("encoder", ["gated-gcn", "graph-transformer", "pyg:GINEConv", ReadsEdges])
def test_encoders_tell_unseen_predicates_apart(encoder, view, data):
    model = untrained(data, encoder, view=view)
    first, second = rows(model, "(man, holding, dog)", "(man, chased by, dog)")
    assert not torch.allclose(first, second, atol=1e-3)
    torch.testing.assert_close(rows(model, "(man, chased by, dog)")[0], second)


@pytest.mark.parametrize("labels", ["text", "index"])
@pytest.mark.parametrize("view", ["semantic", "spatial", "scene", "edge-as-node"])
def test_attributes_reach_the_captioner_in_every_view(view, labels, data):
    model = untrained(data, view=view, nodes__labels=labels)
    red, green = model.log_prob(batch("(dog, is, red)", "(dog, is, green)"), "dog")
    assert red != pytest.approx(green, abs=1e-5)


def test_an_unseen_label_keeps_its_kind_through_a_transform(data):
    model = untrained(data, transforms="pyg:AddRandomWalkPE[walk_length=2]")
    branch, graphs = model.branches[0], batch("(red, dog, yak), (yak, is, hold)", "")
    _, graph = branch.embed(branch.seen(model.accept(graphs)))
    assert graph.names == branch.names
    assert graph.node_type.tolist() == [0, 0, 1, 2]
    assert set(graph.object_names()) == {"<unknown>"}


def test_a_model_that_cannot_copy_says_what_it_has_not_seen(run, caplog):
    assert Pipeline(run)(SceneGraph.from_text("(yak)")).caption
    assert "was not trained on the labels of 1 of 1 objects: yak" in caplog.text


def test_a_text_model_tells_words_apart_that_share_no_spelling_with_training(data, tmp_path):
    write_bert(tmp_path / "bert", ["xx", "zz"])
    plain = untrained(data, "none")
    assert torch.equal(*rows(plain, "(xx)", "(zz)"))
    model = untrained(data, "none", nodes__text_model=str(tmp_path / "bert"))
    assert not torch.allclose(*rows(model, "(xx)", "(zz)"), atol=1e-3)
    model.save(tmp_path / "run")
    torch.testing.assert_close(rows(Captioner.load(tmp_path / "run"), "(xx)"), rows(model, "(xx)"))


def test_renaming_changes_a_graph_and_its_caption_alike(data):
    model, dataset = untrained(data), SceneGraphDataset(data, "train")
    graphs = model.accept(SceneGraph.collate([dataset[index] for index in range(100)]))
    changed, captions = renamed(graphs, graphs.captions, 0.5)
    assert sum(new != old for new, old in zip(captions, graphs.captions, strict=True)) > 60
    for graph, (caption,) in zip(changed.unbatch(), captions, strict=True):
        names, [(node, colour)] = graph.object_names(), graph.attributes()
        [(subject, verb, target)] = graph.relations()
        names[node] = f"{colour} {names[node]}"
        assert caption == f"{names[subject]} {predicate_forms(verb)[1]} the {names[target]}"


def test_chaining_joins_graphs_as_it_joins_their_captions():
    texts = ["(man, ride, horse), (man, is, old)", "(dog, in, field), (field, is, wet)"]
    texts += ["(man, ride, horse)", "(dog, have, tail)"]
    captions = [["An old man riding a horse."], ["the dog is in a wet field"]]
    captions += [["man riding horse"], ["tail of a dog"]]
    torch.manual_seed(0)
    graphs, joined = chained(batch(*texts * 40), captions * 40, 1.0)
    found = {(*own, graph.to_text()) for own, graph in zip(joined, graphs.unbatch(), strict=True)}

    def written(text):
        return SceneGraph.from_text(text).to_text()

    chain = "(man, ride, horse), ({}, in, field), (man, is, old), (field, is, wet)"
    assert found == {
        ("an old man riding a horse in a wet field", written(chain.format("horse"))),
        ("an old man riding a horse and in a wet field", written(chain.format("man"))),
        (
            "an old man riding a horse and the dog is in a wet horse",
            written("(man, ride, horse), (dog, in, horse), (man, is, old), (horse, is, wet)"),
        ),
        (
            "an old man riding a horse and the dog is in a wet field",
            written(chain.format("dog")),
        ),
        ("",),
        ("man riding horse", written(texts[2])),
        ("tail of a dog", written(texts[3])),
    }


def test_reversed_edges_are_met_only_after_training(data):
    intact, control = (untrained(data, control=name) for name in (None, "reversed"))
    forwards, backwards = batch("(man, hold, dog)"), batch("(dog, hold, man)")
    expected = intact.log_prob(backwards, "man")
    assert control.log_prob(forwards, "man") == pytest.approx(expected, abs=1e-5)
    with control.as_in_training():
        assert control.log_prob(backwards, "man") == pytest.approx(expected, abs=1e-5)
    seen = control.train().branches[0].seen(control.accept(forwards))
    assert seen.edge_index.equal(intact.branches[0].seen(intact.accept(forwards)).edge_index)

"""`hf:` decoders, against transformers' own forward pass and search."""

import copy
import json
import logging
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from language_models import write_language_model
from safetensors.torch import load_file

from graphcap.decoders import Captions, Memory, beam_search, log_probabilities, sample
from graphcap.decoders.hugging_face import language_model_decoder
from graphcap.decoders.search import LateFusion
from graphcap.runtime.errors import GraphcapError

SIZES = [5, 0, 3, 1, 9, 0]
TOKENS = [[[5, 280, 7, 8, 9], [40]], [[50, 51]], [], [[60, 61, 62], []], [[70]], [[80, 81]]]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("language-models")
    return {k: write_language_model(root / k, k) for k in ("gpt2", "llama", "t5", "bloom")}


@pytest.fixture(params=["gpt2", "llama", "t5"])
def folder(request, folders):
    return folders[request.param]


def build(folder, **options):
    torch.manual_seed(0)
    return language_model_decoder(str(folder), 6, **options).eval()


def memory_of(sizes=SIZES):
    x = torch.randn(sum(sizes), 6, generator=torch.Generator().manual_seed(0))
    return Memory.of(x, torch.repeat_interleave(torch.tensor(sizes)), len(sizes))


def alone(decoder, memory, graph):
    """[1, rows, width]: the prefix of this graph in a batch of its own."""
    x = memory.x[memory.batch == graph]
    return decoder.prefix(Memory.of(x, torch.zeros(len(x), dtype=torch.long), 1)).x[None]


def stock(folder, decoder):
    return type(decoder.model).from_pretrained(folder).eval()


def stock_log_prob(model, prefix, tokens):
    targets = torch.tensor([[*tokens, 0]])
    if model.config.is_encoder_decoder:
        logits = model(encoder_outputs=(prefix,), labels=targets).logits
    else:
        x = torch.cat([prefix, model.get_input_embeddings()(targets[:, :-1])], dim=1)
        logits = model(inputs_embeds=x).logits[:, prefix.size(1) - 1 :]
    return logits.log_softmax(2).gather(2, targets[..., None]).sum()


def forced(decoder, memory, captions):
    log_probs = decoder.logits(memory, captions).log_softmax(2)
    return (log_probs.gather(2, captions.targets[..., None])[..., 0] * captions.mask).sum(1)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "t5", "bloom"])
@torch.no_grad()
def test_a_batch_scores_as_the_model_itself_scores_each_caption(folders, kind, either_pace):
    decoder, memory = build(folders[kind]), memory_of()
    assert decoder.shares_graphs == (kind != "bloom")
    model, captions = stock(folders[kind], decoder), Captions.of(TOKENS, decoder.vocabulary.special)
    expected = torch.stack(
        [
            stock_log_prob(model, alone(decoder, memory, graph), tokens)
            for graph, own in enumerate(TOKENS)
            for tokens in own
        ]
    )
    stepped = log_probabilities(decoder.start(memory), captions, len(SIZES))
    for found in (stepped, forced(decoder, memory, captions)):
        torch.testing.assert_close(found[captions.length > 0], expected)
    torch.testing.assert_close(decoder(memory, captions), -expected.sum())


def end_sooner(*models):
    """Random weights would hardly ever end a caption. Now their ends come at varied steps."""

    def raise_end(_, __, logits):
        logits = 4 * logits
        top, token = logits.max(-1, keepdim=True)
        return torch.cat([torch.where(token % 5 == 0, top + 1, top - 50), logits[..., 1:]], -1)

    for model in models:
        model.get_output_embeddings().register_forward_hook(raise_end)


@pytest.mark.parametrize("beam_size", [1, 3])
@torch.no_grad()
def test_search_equals_generate(folder, beam_size, either_pace):
    decoder, memory = build(folder), memory_of()
    model, special = stock(folder, decoder), decoder.vocabulary.special
    end_sooner(model, decoder.model)
    found = beam_search(
        decoder.start(memory), len(SIZES), special, beam_size=beam_size, max_length=30
    )
    lengths = set()
    for graph, row in enumerate(found.tokens[:, 0].tolist()):
        prefix = alone(decoder, memory, graph)
        given = {"inputs_embeds": prefix}
        if model.config.is_encoder_decoder:
            given = {"encoder_outputs": transformers.modeling_outputs.BaseModelOutput(prefix)}
        expected = model.generate(
            **given,
            attention_mask=torch.ones(prefix.shape[:2], dtype=torch.long),
            num_beams=beam_size,
            length_penalty=0.0 if beam_size > 1 else 1.0,
            max_new_tokens=30,
            min_new_tokens=1,
            suppress_tokens=list(special.forbidden),
        )[0, int(model.config.is_encoder_decoder) :].tolist()
        assert row == expected + [special.end] * (30 - len(expected))
        lengths.add(len(expected))
    assert len(lengths) > 1


@torch.no_grad()
def test_rows_may_leave_and_multiply_while_the_cache_grows(folder):
    decoder, memory = build(folder), memory_of()
    stepper, graph = decoder.start(memory), torch.arange(len(SIZES))
    inputs = torch.full((len(SIZES), 1), decoder.vocabulary.special.start)
    moves = {0: [0, 0, 2, 3, 3, 3, 4, 5], 2: [1, 3, 5, 5, 6], 4: [1, 2, 2, 4], 15: [2, 0]}
    for step in range(20):
        logits = stepper.step(inputs[:, -1])
        captions = Captions(inputs, inputs, torch.full_like(graph, step + 1), graph)
        expected = decoder.logits(memory, captions)[:, -1]
        torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)
        rows = torch.tensor(moves.get(step, range(len(graph))))
        stepper.reorder(rows, 3 if step in moves else None)
        inputs, graph = (
            torch.cat([inputs[rows], torch.randint(3, 99, (len(rows), 1))], 1),
            graph[rows],
        )


@pytest.mark.parametrize("freeze", [False, True])
def test_samples_have_the_gradient_of_teacher_forcing(folder, freeze, either_pace):
    decoder, memory = build(folder, freeze=freeze), memory_of()
    end_sooner(decoder.model)
    special = decoder.vocabulary.special
    tokens, log_probs = sample(decoder.start(memory), len(SIZES), special, samples=3, max_length=5)
    rows = [[row[: [*row, 0].index(0)] for row in own] for own in tokens.tolist()]
    captions = Captions.of(rows, special)
    captions = captions._replace(length=captions.length.clamp(max=6))
    logits = decoder.logits(memory, captions).clone()
    logits[..., special.forbidden] = logits[:, 0, special.end] = -torch.inf
    expected = logits.log_softmax(2).gather(2, captions.targets[..., None])[captions.mask].sum()
    torch.testing.assert_close(log_probs.sum(), expected)
    weights = [weight for weight in decoder.parameters() if weight.requires_grad]
    grads = [torch.autograd.grad(total, weights) for total in (log_probs.sum(), expected)]
    torch.testing.assert_close(*grads, atol=2e-3, rtol=1e-3)


def test_bf16_is_close_to_fp32(folder):
    decoder, memory = build(folder), memory_of()
    captions = Captions.of(TOKENS, decoder.vocabulary.special)
    with torch.autocast("cpu", torch.bfloat16):
        loss = decoder(memory, captions)
        stepped = log_probabilities(decoder.start(memory), captions, len(SIZES))
    (loss - stepped.sum()).backward()
    for found in (loss, -stepped.sum()):
        torch.testing.assert_close(found, decoder(memory, captions), rtol=0.03, atol=0)
    assert all(
        weight.grad.isfinite().all() for weight in decoder.parameters() if weight.requires_grad
    )


def test_models_of_one_tokenizer_can_be_fused(folders):
    members, memory = [build(folders[kind]) for kind in ("gpt2", "llama")], memory_of()
    assert members[0].vocabulary.words == members[1].vocabulary.words
    start = torch.zeros(len(SIZES), dtype=torch.long)
    fused = LateFusion([member.start(memory) for member in members], [0.5, 0.5]).step(start)
    each = [member.start(memory).step(start).softmax(1) for member in members]
    torch.testing.assert_close(fused.exp(), sum(each) / 2)


def test_captions_are_clean_text(folder):
    vocabulary = build(folder).vocabulary
    special, pieces = vocabulary.special, vocabulary.subwords
    assert len(vocabulary) == len(pieces) + 5
    breaks = pieces.encode("\n") + pieces.encode("\r") + pieces.encode("\n\n")
    assert {1, 2, *breaks, *range(len(pieces), len(vocabulary))} <= set(special.forbidden)
    assert special.end == 0 and 0 not in special.forbidden
    tokens = vocabulary.tokens("<start> The dog's\n  on a café <unk> table. </s>")
    assert not {0, *special.forbidden} & set(tokens)
    half_a_letter = pieces.encode("é")[:1]
    assert vocabulary.decode([*tokens, *half_a_letter, 0, 70]) == "the dog's on a café table"
    assert vocabulary.tokens("...") == []


def pretrained_keys(state):
    return [key for key in state if key.startswith("pretrained.model.")]


def test_a_frozen_model_is_neither_trained_nor_saved(folder):
    decoder = build(folder, freeze=True).train()
    assert decoder.projection.training and not any(m.training for m in decoder.model.modules())
    assert not any(weight.requires_grad for weight in decoder.model.parameters())
    state = decoder.state_dict()
    assert not pretrained_keys(state)
    for freeze in (True, False):
        other = language_model_decoder(folder, 6, freeze=freeze)
        other.load_state_dict(state)
        torch.testing.assert_close(list(other.parameters()), list(decoder.parameters()))
        assert bool(pretrained_keys(other.state_dict())) != freeze


def test_tuned_weights_are_saved_once_and_stay_saved_when_frozen(folder):
    decoder = copy.deepcopy(build(folder))
    tuned = [weight for weight in decoder.model.parameters() if weight.requires_grad]
    with torch.no_grad():
        for weight in tuned:
            weight += 1
    state = decoder.state_dict()
    assert len(pretrained_keys(state)) == len(tuned)
    assert not any(".encoder." in key for key in state)
    frozen = build(folder, freeze=True)
    frozen.load_state_dict(state)
    torch.testing.assert_close(list(frozen.parameters()), list(decoder.parameters()))
    torch.testing.assert_close(frozen.state_dict(), state)
    del state[pretrained_keys(state)[-1]]
    with pytest.raises(RuntimeError, match="Missing key"):
        frozen.load_state_dict(state)


def test_a_frozen_run_refuses_other_weights_under_its_name(folders, tmp_path):
    state = build(folders["gpt2"], freeze=True).state_dict()
    other = build(write_language_model(tmp_path, "gpt2", seed=1), freeze=True)
    with pytest.raises(GraphcapError, match="other weights"):
        other.load_state_dict(state)


def test_loading_is_silent_and_in_float32(tmp_path, capfd, caplog):
    folder, settings = (
        write_language_model(tmp_path, "llama", dtype=torch.bfloat16),
        transformers.logging,
    )
    before = settings.get_verbosity(), settings.is_progress_bar_enabled()
    with caplog.at_level(logging.INFO):
        decoder = build(folder)
    assert {weight.dtype for weight in decoder.parameters()} == {torch.float}
    assert (settings.get_verbosity(), settings.is_progress_bar_enabled()) == before
    assert capfd.readouterr() == ("", "") and not caplog.records


def test_the_head_gets_no_prior(folder):
    decoder = build(folder)
    before = copy.deepcopy(decoder.state_dict())
    decoder.set_prior(torch.ones(7))
    torch.testing.assert_close(decoder.state_dict(), before)


def test_a_graph_longer_than_the_positions_is_refused(folders):
    decoder = build(folders["gpt2"])
    captions = Captions.of([[[5, 6, 7]]], decoder.vocabulary.special)
    for read in (decoder, lambda m, c: log_probabilities(decoder.start(m), c, 1)):
        assert read(memory_of([91]), captions).isfinite()
        with pytest.raises(GraphcapError, match=r"at most 96 positions.*97.*max_objects"):
            read(memory_of([92]), captions)


def pickled(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def with_code(folder):
    (folder / "own.py").write_text("raise SystemExit('This ran')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (pickled, "model.safetensors"),
        (with_code, "custom code"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "header"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer's files"),
        (lambda folder: write_language_model(folder, "bert"), "reads ahead"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_a_folder_that_cannot_serve_gets_one_message(folders, tmp_path, damage, cause):
    damage(folder := Path(shutil.copytree(folders["gpt2"], tmp_path / "model")))
    with pytest.raises(GraphcapError, match=cause):
        build(folder)


def test_a_hub_name_without_a_network_gets_one_message(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(GraphcapError, match=r"nobody/nothing .*decoder.name=hf:FOLDER"):
        build("nobody/nothing")

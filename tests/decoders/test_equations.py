"""The packed decoders against the papers' equations, one caption and one step at a time."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from graphcap.decoders import Captions, Memory, log_probabilities, sample
from graphcap.decoders.registry import DecoderConfig
from graphcap.text.vocabulary import END, START, UNKNOWN

WORDS = 11
NAMES = ["lstm", "lstm-attention", "top-down", "transformer"]


def make(name, branches=1, sizes=(3, 1, 5, 0)):
    torch.manual_seed(0)
    config = DecoderConfig(name=name, embedding=5, hidden=6, attention=4, dropout=0, heads=3)
    decoder = config.build([7] * branches, WORDS).double().eval()
    counts = torch.tensor(sizes)
    batch, ptr = torch.repeat_interleave(counts), F.pad(counts.cumsum(0), (1, 0))
    nodes = [torch.randn(len(batch), 7).double().requires_grad_() for _ in range(branches)]
    return decoder, [Memory(x, batch, ptr) for x in nodes]


def captions_of(words, lengths, graph):
    return Captions(F.pad(words[:, :-1], (1, 0), value=START), words, lengths, graph)


def attend(attention, v, h):
    scores = attention.score(torch.tanh(attention.key(v) + attention.query(h)))
    return (scores.softmax(0) * v).sum(0)


def lstm(gates, cell):
    i, f, g, o = gates.chunk(4)
    cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell


def plain_top_down(d, nodes, mean, inputs):
    h1 = c1 = h2 = c2 = mean.new_zeros(6)
    for word in inputs:
        gates = d.first_gates(torch.cat([h2, h1])) + d.word_gates(d.embedding(word))
        h1, c1 = lstm(gates + d.mean_gates(mean), c1)
        attended = [attend(a, v, h1) for a, v in zip(d.attentions, nodes, strict=True)]
        h2, c2 = lstm(d.second_gates(torch.cat([*attended, h1, h2])), c2)
        yield d.output(h2)


def plain_lstm(d, nodes, mean, inputs):
    h, c = (network(d.norm(mean[None])[0]) for network in d.initial)
    for word in inputs:
        pairs = zip(d.attentions, nodes, strict=False)
        z = [d.context_gate(h).sigmoid() * attend(a, v, h) for a, v in pairs]
        h, c = lstm(d.word_gates(d.embedding(word)) + d.state_gates(torch.cat([h, *z])), c)
        yield d.output(torch.tanh(d.embedding(word) + d.deep_output(torch.cat([h, *z]))))


def plain_transformer(d, nodes, mean, inputs):
    def attention(query, keys_values):
        keys, values = keys_values.view(-1, 2, 3, 2).unbind(1)
        weights = ((query.view(3, 2) * keys).sum(-1) / 2**0.5).softmax(0)
        return (weights[..., None] * values).sum(0).flatten()

    x = d.positioned(d.embedding(inputs), torch.arange(len(inputs)))
    for layer in d.layers:
        own = layer.self_in(layer.norms[0](x))
        x = x + layer.self_out(
            torch.stack([attention(own[t, :6], own[: t + 1, 6:]) for t in range(len(x))])
        )
        memory = torch.cat([project(v) for project, v in zip(layer.node_keys, nodes, strict=True)])
        x = x + layer.cross_out(
            torch.stack([attention(q, memory) for q in layer.query(layer.norms[1](x))])
        )
        x = x + layer.feed_forward(layer.norms[2](x))
    return d.output(d.norm(x))


def plain_logits(name, decoder, memories, graph, words):
    nodes = [memory.x[memory.batch == graph] for memory in memories]
    mean = torch.cat([v.sum(0) / max(len(v), 1) for v in nodes])
    inputs = torch.cat([torch.tensor([START]), words[:-1]])
    plain = {"top-down": plain_top_down, "transformer": plain_transformer}.get(name, plain_lstm)
    return torch.stack(list(plain(decoder, nodes, mean, inputs)))


@pytest.mark.parametrize("branches", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_loss_and_gradients_match_the_equations(name, branches):
    decoder, memories = make(name, branches)
    graph, lengths = torch.tensor([0, 0, 1, 2, 2, 2, 3]), torch.tensor([2, 6, 1, 4, 6, 3, 5])
    words = torch.randint(WORDS, (7, 6))
    leaves = [*decoder.parameters(), *(memory.x for memory in memories)]

    fast = decoder(memories, captions_of(words, lengths, graph), 0.1)
    plain = 0
    for g, row, length in zip(graph, words, lengths, strict=True):
        logits = plain_logits(name, decoder, memories, g, row[:length])
        plain = plain + F.cross_entropy(logits, row[:length], reduction="sum", label_smoothing=0.1)

    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(
        torch.autograd.grad(fast, leaves), torch.autograd.grad(plain, leaves)
    )


@pytest.mark.parametrize("name", NAMES)
@torch.no_grad()
def test_stepping_and_reordering_match_the_equations(name):
    decoder, memories = make(name)
    stepper = decoder.start(memories)
    stepper.step(torch.full((4,), START))
    stepper.reorder(torch.tensor([0, 2, 2, 2, 3, 3]), 3)
    stepper.step(torch.tensor([3, 4, 5, 6, 7, 8]))
    stepper.reorder(torch.tensor([3, 2, 4, 4]), 2)
    logits = stepper.step(torch.tensor([9, 10, 3, 4]))

    histories = [(2, [6, 9]), (2, [5, 10]), (3, [7, 3]), (3, [7, 4])]
    for row, (graph, words) in zip(logits, histories, strict=True):
        plain = plain_logits(name, decoder, memories, graph, torch.tensor([*words, 0]))
        torch.testing.assert_close(row, plain[-1])


@pytest.mark.parametrize("name", NAMES)
def test_samples_carry_the_gradient_of_their_own_probability(name, either_pace):
    decoder, memories = make(name)
    leaves = [*decoder.parameters(), *(memory.x for memory in memories)]
    words, fast = sample(decoder.start(memories), 4, samples=6, max_length=4, temperature=0.7)

    def plain_log_probability(graph, row):
        row = row[: int((row != END).sum()) + 1]
        logits = plain_logits(name, decoder, memories, graph, row) / 0.7
        logits[:, [START, UNKNOWN]] = logits[0, END] = -torch.inf
        return -F.cross_entropy(logits, row, reduction="sum")

    plain = torch.stack([plain_log_probability(g, row) for g in range(4) for row in words[g]])
    torch.testing.assert_close(fast.flatten(), plain)
    weights = torch.randn_like(plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(found @ weights, leaves) for found in (fast.flatten(), plain))
    )


@pytest.mark.parametrize("name", NAMES)
def test_bf16_gradients_point_the_same_way(name):
    decoder, memories = make(name)
    decoder.float()
    memories = [memory._replace(x=memory.x.detach().float()) for memory in memories]
    packed = captions_of(torch.randint(WORDS, (4, 6)), torch.tensor([6, 2, 4, 5]), torch.arange(4))

    def gradient(low):
        with torch.autocast("cpu", torch.bfloat16, enabled=low):
            loss = decoder(memories, packed)
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*decoder.parameters()])])

    assert F.cosine_similarity(gradient(True), gradient(False), dim=0) > 0.995


def test_a_batch_of_one_trains_under_batch_norm():
    decoder, memories = make("lstm-attention", sizes=(2,))
    packed = captions_of(torch.tensor([[3, 4, 0]]), torch.tensor([3]), torch.tensor([0]))
    torch.testing.assert_close(decoder.train()(memories, packed), decoder.eval()(memories, packed))


def some_captions():
    return Captions.of([[[3, 4, 5], [6]], [[7, 8]], [], [[9, 3]]])


@pytest.mark.parametrize("name", NAMES)
def test_logits_and_log_probabilities_match_the_equations(name):
    (decoder, memories), captions = make(name), some_captions()
    logits = decoder.logits(memories, captions)
    log_probs = log_probabilities(decoder.start(memories), captions, 4)
    assert captions.length.tolist() == [4, 2, 3, 0, 0, 0, 3, 0]
    for place in (0, 1, 2, 6):
        words = captions.targets[place, : captions.length[place]]
        plain = plain_logits(name, decoder, memories, place // 2, words)
        torch.testing.assert_close(logits[place, : len(words)], plain)
        torch.testing.assert_close(
            log_probs[place], -F.cross_entropy(plain, words, reduction="sum")
        )


def losses(name):
    """Teacher forcing and stepping, which take different fast paths, and the plain equations."""
    (decoder, memories), captions = make(name), some_captions()
    fast = (
        decoder(memories, captions) - log_probabilities(decoder.start(memories), captions, 4).sum()
    )
    plain = 0
    for words, length, graph in zip(*captions[1:], strict=True):
        if length:
            logits = plain_logits(name, decoder, memories, graph, words[:length])
            plain = plain + 2 * F.cross_entropy(logits, words[:length], reduction="sum")
    return fast, plain, memories[0].x, list(decoder.parameters())


@pytest.mark.parametrize("name", NAMES)
def test_earlier_backward_passes_leave_no_trace(name):
    fast, plain, x, parameters = losses(name)
    expected = torch.autograd.grad(plain, parameters)
    torch.autograd.grad(fast, x, retain_graph=True)
    torch.autograd.grad(fast, parameters[-1], retain_graph=True)
    fast.backward(retain_graph=True)
    fast.backward()
    torch.testing.assert_close([p.grad for p in parameters], [2 * grad for grad in expected])


@pytest.mark.parametrize("name", NAMES)
def test_gradients_of_gradients_match_the_equations(name):
    with sdpa_kernel(SDPBackend.MATH):  # torch's fused attention has no second derivative.
        fast, plain, x, parameters = losses(name)

    def second(loss):
        grads = torch.autograd.grad(loss, [x, *parameters], create_graph=True)
        penalty = sum(grad.square().sum() for grad in grads)
        return torch.autograd.grad(loss + penalty, [x, *parameters])

    torch.testing.assert_close(second(fast), second(plain))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stepping", [False, True])
def test_a_hook_on_any_layer_is_called_and_can_change_its_result(name, stepping):
    (decoder, memories), captions = make(name), some_captions()

    def loss():
        if stepping:
            return -log_probabilities(decoder.start(memories), captions, 4).sum()
        return decoder(memories, captions)

    before = loss()
    for title, layer in decoder.named_modules():
        if list(layer.parameters(recurse=False)):
            with layer.register_forward_hook(lambda layer, inputs, output: None):
                torch.testing.assert_close(loss(), before)
            with layer.register_forward_hook(lambda layer, inputs, output: 3 * output):
                assert abs(loss() - before) > 1e-7, title

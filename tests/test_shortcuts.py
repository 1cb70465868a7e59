"""The shortcuts of the output layer and the time loop, against their plain forms."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from graphcap.decoders import TopDownDecoder
from graphcap.decoders.interface import Captions, Memory
from graphcap.decoders.sampling import draw
from graphcap.ops.activations import tanh
from graphcap.ops.cross_entropy import sample_words, summed_cross_entropy
from graphcap.ops.products import in_round_rows, spare_rows
from graphcap.ops.top_k import top_k


def test_tanh_and_its_gradient_are_torchs():
    x = torch.cat([torch.linspace(-30, 30, 6001), torch.tensor([-1e30, 1e30])]).requires_grad_()
    torch.testing.assert_close(tanh(x), x.tanh(), atol=3e-7, rtol=0)
    assert tanh(x.detach().clone(), overwrite=True).equal(tanh(x))
    torch.testing.assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (tanh, torch.tanh)))


@given(st.integers(1, 3000), st.integers(1, 12), st.integers(0, 99))
def test_top_k_is_torchs(columns, k, seed):
    generator, k = torch.Generator().manual_seed(seed), min(k, columns)
    scores = torch.randn(20, columns, generator=generator)
    scores[0, 2:], scores[1] = -torch.inf, torch.arange(columns)
    values, places = top_k(scores, k)
    assert values.equal(scores.topk(k).values) and scores.gather(1, places).equal(values)
    assert all(len(set(row)) == k for row in places.tolist())


def test_the_sampled_sum_over_words_is_unbiased(monkeypatch):
    torch.manual_seed(0)
    targets, terms, sums = torch.tensor([3, 700, 700, 41]), torch.rand(1003).double(), []
    stride = (1003 - 22) // 20
    for start in range(stride):
        monkeypatch.setattr(torch, "randint", lambda high, *_, start=start, **__: start % high)
        words, log_weights, places = sample_words(targets, 1003, 20)
        assert words[places].equal(targets) and len(words.unique()) == len(words) < 50
        sums.append((terms[words] * log_weights.exp()).sum())
    assert float(torch.stack(sums).mean()) == pytest.approx(float(terms.sum()))


def test_the_sampled_loss_and_its_gradients_are_near_the_whole_ones():
    torch.manual_seed(0)
    output, hidden = torch.nn.Linear(16, 4000), torch.randn(300, 16, requires_grad=True)
    output.bias.data = -torch.arange(1, 4001).log()
    targets, leaves = output.bias.softmax(0).multinomial(300, True), [hidden, *output.parameters()]
    whole = F.cross_entropy(output(hidden), targets, reduction="sum")
    sampled = sum(summed_cross_entropy(hidden, output, targets, 0.0, 128) for _ in range(100)) / 100
    assert sampled.item() == pytest.approx(whole.item(), rel=1e-3)
    for a, b in zip(*(torch.autograd.grad(loss, leaves) for loss in (sampled, whole)), strict=True):
        assert (a - b).norm() < 0.1 * b.norm()


def test_only_training_samples_the_words():
    torch.manual_seed(0)
    decoder, x = TopDownDecoder(8, 200, hidden=8, dropout=0), torch.randn(3, 8)
    memory, captions = Memory.of(x, torch.tensor([0, 0, 1]), 2), Captions.of([[[5, 9]], [[7]]])
    whole, decoder.sampled_words = decoder(memory, captions), 10
    assert decoder(memory, captions) != whole == decoder.eval()(memory, captions)


@pytest.mark.parametrize("words", [1, 2, 7, 50])
def test_words_are_drawn_with_their_probabilities(words):
    torch.manual_seed(0)
    probabilities = torch.rand(2, words) * (torch.arange(words) % 3 == 0)
    probabilities /= probabilities.sum(1, keepdim=True)
    drawn = draw(probabilities, torch.tensor([1, 0]).repeat_interleave(20_000)).view(2, -1)
    shares = F.one_hot(drawn, words).float().mean(1).flip(0)
    torch.testing.assert_close(shares, probabilities, atol=0.015, rtol=0)
    assert not shares[probabilities == 0].any()


@given(st.integers(0, 700))
def test_spare_rows_change_no_result_or_gradient(rows):
    x, matrix = torch.randn(rows, 3, requires_grad=True), torch.randn(3, 2, requires_grad=True)
    results = in_round_rows(lambda x: x @ matrix + 1, x), x @ matrix + 1
    torch.testing.assert_close(*results)
    gradients = [torch.autograd.grad(y.square().sum(), [x, matrix]) for y in results]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-4)


def test_rows_come_in_few_sizes():
    assert len({rows + spare_rows(rows) for rows in range(5000)}) < 60
    assert all(spare_rows(rows) <= max(rows / 8, 15) for rows in range(5000))

from itertools import product

import pytest
import torch

from graphcap.decoders.sampling import sample, scheduled_inputs
from graphcap.decoders.search import Finish, LateFusion, beam_search
from graphcap.text.vocabulary import END, START, UNKNOWN

WORDS = 6
pytestmark = pytest.mark.usefixtures("either_pace")


class Markov:
    """Each graph has its own table of log-probabilities by the last two words."""

    def __init__(self, tables):
        self.tables, self.graph = tables, torch.arange(len(tables))
        self.before = torch.full_like(self.graph, START)

    def step(self, words):
        log_probs, self.before = self.tables[self.graph, self.before, words], words
        return log_probs

    def reorder(self, rows, width=None):
        assert (
            self.graph[rows].bincount().max() <= width
            if width
            else self.graph[rows].equal(self.graph)
        )
        self.graph, self.before = self.graph[rows], self.before[rows]


def tables(graphs, seed=0, **bias):
    logits = 2 * torch.randn(
        graphs, WORDS, WORDS, WORDS, generator=torch.Generator().manual_seed(seed)
    )
    logits[..., END] += bias.get("end", 0)
    logits[..., UNKNOWN] += bias.get("unknown", 0)
    return logits.log_softmax(-1)


def search(table, **settings):
    found = beam_search(Markov(table), len(table), **settings).tokens[:, 0]
    return [[word for word in row if word != END] for row in found.tolist()]


def log_probability(table, words):
    history = [START, START, *words]
    return sum(table[tuple(history[at : at + 3])].item() for at in range(len(words)))


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_finds_the_likeliest_caption(penalty):
    table = tables(12)
    every = [list(words) for length in (1, 2, 3) for words in product((3, 4, 5), repeat=length)]
    best = [
        max(every, key=lambda w: log_probability(own, [*w, END]) / (len(w) + 1) ** penalty)
        for own in table
    ]
    assert search(table, beam_size=120, max_length=3, length_penalty=penalty) == best


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_n_best_lists_the_likeliest_captions_with_their_log_probabilities(penalty):
    table = tables(6)
    every = [[*words, END] for length in (1, 2, 3) for words in product((3, 4, 5), repeat=length)]
    found = beam_search(
        Markov(table), 6, beam_size=120, max_length=3, length_penalty=penalty, n_best=5
    )
    for own, rows, log_probs in zip(table, *found, strict=True):
        best = sorted(every, key=lambda w: -log_probability(own, w) / len(w) ** penalty)[:5]
        assert [[*row[row != END].tolist(), END] for row in rows] == best
        assert log_probs.tolist() == pytest.approx([log_probability(own, w) for w in best])


def test_unfinished_captions_fill_the_list_and_none_comes_twice():
    table = tables(30, end=-4)
    found = beam_search(Markov(table), 30, max_length=3, n_best=4)
    assert found.tokens[:, 0].equal(
        beam_search(Markov(table), 30, beam_size=4, max_length=3)[0][:, 0]
    )
    for own, rows, log_probs in zip(table, *found, strict=True):
        captions = [[*row[row != END].tolist(), END] for row in rows]
        assert len(set(map(tuple, captions))) == 4
        assert log_probs.tolist() == pytest.approx([log_probability(own, w) for w in captions])


def test_a_beam_of_one_is_greedy():
    for table, found in zip(tables(20), search(tables(20), beam_size=1, max_length=8), strict=True):
        words = [START, START]
        while words[-1] != END and len(words) < 10:
            allowed = [3, 4, 5] + [END] * (len(words) > 2)
            words.append(max(allowed, key=table[words[-2], words[-1]].__getitem__))
        assert found == [word for word in words[2:] if word != END]


def test_a_graph_gets_the_same_caption_alone_as_in_a_batch():
    table = tables(20, end=-1)
    assert search(table) == [search(own[None])[0] for own in table]


def test_a_model_that_never_ends_gives_its_best_unfinished_caption():
    table = tables(5, end=-torch.inf)
    every = [list(words) for words in product((3, 4, 5), repeat=3)]
    best = [max(every, key=lambda words: log_probability(own, words)) for own in table]
    assert search(table, beam_size=27, max_length=3) == best


@pytest.mark.parametrize("length", [1, 2, 3])
def test_repeats_can_be_forbidden(length):
    def repeats(words):
        runs = [tuple(words[at : at + length]) for at in range(len(words) - length + 1)]
        return len(set(runs)) < len(runs)

    table = tables(20, end=-30)
    assert any(map(repeats, search(table, length_penalty=2)))
    assert not any(map(repeats, search(table, length_penalty=2, no_repeat=length)))


def test_no_caption_is_empty_or_holds_a_special_word():
    table = tables(10, end=5, unknown=10)
    drawn, _ = sample(Markov(table), 10, samples=20, max_length=5)
    assert all(words and min(words) > UNKNOWN for words in search(table))
    assert (drawn[..., 0] > UNKNOWN).all()
    assert not ((drawn == UNKNOWN) | (drawn == START)).any()


def test_samples_follow_the_model_independently():
    torch.manual_seed(0)
    table = tables(3, end=-torch.inf)
    drawn, _ = sample(Markov(table), 3, samples=4000, max_length=1)
    first, second = table[:, START, START, 3:].softmax(1), table[:, START, 3:, 3:].softmax(2)
    pairs = 3 * (drawn[..., 0] - 3) + drawn[..., 1] - 3
    shares = torch.stack([own.bincount(minlength=9) / 4000 for own in pairs])
    torch.testing.assert_close(shares, (first[..., None] * second).flatten(1), atol=0.03, rtol=0)


@pytest.mark.parametrize("beam", [1, 3])
def test_steps_after_the_last_caption_has_ended_change_nothing(beam, as_on_a_gpu, monkeypatch):
    """A GPU reports the end some steps late."""
    expected = search(tables(20, end=1), beam_size=beam, length_penalty=1)
    monkeypatch.setattr(Finish, "reached", lambda self, ended: False)
    assert search(tables(20, end=1), beam_size=beam, length_penalty=1) == expected


def test_late_fusion_averages_probabilities_not_their_logarithms():
    first, second = tables(2, seed=1), tables(2, seed=2)
    fused = LateFusion([Markov(first), Markov(second)], [0.7, 0.3]).step(torch.tensor([START] * 2))
    torch.testing.assert_close(
        fused.exp(), (0.7 * first.exp() + 0.3 * second.exp())[:, START, START]
    )


def test_scheduled_sampling_feeds_back_the_models_own_words():
    counting = torch.eye(WORDS).roll(1, 1).log().expand(1, WORDS, WORDS, WORDS)
    true = torch.tensor([[[START, 5, 5, 5]]])
    assert scheduled_inputs(Markov(counting), true, 1.0).tolist() == [[[1, 2, 3, 4]]]
    assert scheduled_inputs(Markov(counting), true, 0.0).tolist() == true.tolist()

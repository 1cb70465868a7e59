from itertools import product

import pytest
import torch

from graphcap.decoders.config import SearchConfig
from graphcap.decoders.search import LateFusion, beam_search, sample, scheduled_inputs
from graphcap.text.vocabulary import END, START, UNKNOWN

CPU, WORDS = torch.device("cpu"), 6


class Markov:
    """Each graph has its own table of log-probabilities by the last two words."""

    def __init__(self, tables):
        self.tables, self.graph = tables, torch.arange(len(tables))
        self.before = torch.full_like(self.graph, START)

    def step(self, words):
        log_probs, self.before = self.tables[self.graph, self.before, words], words
        return log_probs

    def reorder(self, rows):
        self.graph, self.before = self.graph[rows.flatten()], self.before[rows.flatten()]


def tables(graphs, seed=0, **bias):
    logits = 2 * torch.randn(
        graphs, WORDS, WORDS, WORDS, generator=torch.Generator().manual_seed(seed)
    )
    logits[..., END] += bias.get("end", 0)
    logits[..., UNKNOWN] += bias.get("unknown", 0)
    return logits.log_softmax(-1)


def search(table, **settings):
    found = beam_search(Markov(table), len(table), SearchConfig(**settings), CPU)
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
    assert search(table, beam_size=120, max_words=3, length_penalty=penalty) == best


def test_a_beam_of_one_is_greedy():
    for table, found in zip(tables(20), search(tables(20), beam_size=1, max_words=8), strict=True):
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
    assert search(table, beam_size=27, max_words=3) == best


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
    drawn = sample(Markov(table), 10, 20, 5, CPU)
    assert all(words and min(words) > UNKNOWN for words in search(table))
    assert (drawn[..., 0] > UNKNOWN).all()
    assert not ((drawn == UNKNOWN) | (drawn == START)).any()


def test_samples_follow_the_model_and_the_last_can_be_greedy():
    torch.manual_seed(0)
    table = tables(3)
    drawn = sample(Markov(table), 3, 4000, 8, CPU, with_greedy=True)
    shares = torch.stack([(drawn[:, :-1, 0] == word).float().mean(1) for word in (3, 4, 5)], 1)
    torch.testing.assert_close(shares, table[:, START, START, 3:].softmax(1), atol=0.03, rtol=0)
    greedy = [[word for word in row[:8] if word != END] for row in drawn[:, -1].tolist()]
    assert greedy == search(table, beam_size=1, max_words=8)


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

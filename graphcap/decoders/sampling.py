"""Draws words from a model, for self-critical training and for scheduled sampling."""

from math import isqrt

import torch
import torch.nn.functional as F
from torch import Tensor

from graphcap.decoders.interface import Stepper
from graphcap.decoders.search import CPU, Finish, Hypotheses, forbid_special
from graphcap.runtime.devices import is_asynchronous
from graphcap.text.vocabulary import WORD_TOKENS, SpecialTokens


def draw(probabilities: Tensor, rows: Tensor | None = None) -> Tensor:
    """A word for each row, or for each of these `rows`.

    A running sum over all words is slow, so it draws a block of words and then one of the block.
    """
    count, words = probabilities.shape
    rows = torch.arange(count, device=probabilities.device) if rows is None else rows
    size = isqrt(words)
    blocks = F.pad(probabilities, (0, -words % size)).view(count, -1, size)
    block = _invert_running_sum(blocks.sum(2).index_select(0, rows))
    return (block * size + _invert_running_sum(blocks[rows, block])).clamp_(max=words - 1)


def _invert_running_sum(weights: Tensor) -> Tensor:
    """A column for each row, which takes a random number per row and not per column."""
    cumulative = weights.cumsum(1)
    threshold = (1 - torch.rand_like(cumulative[:, :1])) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, threshold).flatten().clamp_(max=cumulative.size(1) - 1)


def sample(
    stepper: Stepper,
    graphs: int,
    special: SpecialTokens = WORD_TOKENS,
    *,
    samples: int = 1,
    max_length: int = 20,
    temperature: float = 1.0,
    device: torch.device = CPU,
) -> Hypotheses:
    """[graphs, samples, max_length + 1] tokens, of which an unfinished sample lacks the end, and
    their log-probabilities under this sampler, with gradients.

    On a CPU, a graph's samples share a row for as long as their words agree, and leave as they end.
    """
    end = special.end
    result = torch.full((graphs * samples, max_length + 1), end, device=device)
    writing = torch.arange(len(result), device=device)
    row, ended = writing // samples, torch.zeros_like(writing, dtype=torch.bool)
    words, finish = torch.full((graphs,), special.start, device=device), Finish(device)
    writers, chances = [], []
    for position in range(max_length + 1):
        logits = stepper.step(words) / temperature
        probabilities = forbid_special(logits, position, special).softmax(1)
        drawn = draw(probabilities.detach(), row)
        choice = row * probabilities.size(1) + drawn
        result[writing, position] = drawn.masked_fill(ended, end)
        writers.append(writing)
        chances.append(probabilities.flatten().index_select(0, choice).masked_fill(ended, 1))
        ended = ended | (drawn == end)
        if finish.reached(ended):
            break
        if is_asynchronous(device):
            if not position:
                stepper.reorder(row, samples)
            words, row = drawn, writing
        else:
            choices, row = choice[~ended].unique(return_inverse=True)
            stepper.reorder(choices // probabilities.size(1), samples)
            words, writing, ended = choices % probabilities.size(1), writing[~ended], ended[~ended]
    terms = torch.cat(chances).log()
    log_probs = terms.new_zeros(len(result)).index_add(0, torch.cat(writers), terms)
    return Hypotheses(result.view(graphs, samples, -1), log_probs.view(graphs, samples))


def scheduled_inputs(stepper: Stepper, inputs: Tensor, probability: float) -> Tensor:
    """Scheduled sampling (Bengio et al. 2015) over [graphs, captions, steps] input words: each is
    replaced, with `probability`, by the model's draw after the inputs before it.
    """
    mixed, width = inputs.flatten(0, 1).clone(), inputs.size(1)
    stepper.reorder(torch.arange(len(mixed), device=mixed.device) // width, width)
    replace = torch.rand(mixed.shape, device=inputs.device) < probability
    for position in range(1, mixed.size(1)):
        drawn = draw(stepper.step(mixed[:, position - 1]).softmax(1))
        mixed[:, position] = torch.where(replace[:, position], drawn, mixed[:, position])
    return mixed.view_as(inputs)

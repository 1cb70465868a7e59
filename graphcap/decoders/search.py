"""Greedy, beam and sampling search over a batch. They see a model only as a `Stepper`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from graphcap.decoders.config import SearchConfig
from graphcap.decoders.interface import Stepper
from graphcap.decoders.packing import shift_right
from graphcap.text.vocabulary import END, START, UNKNOWN


def _allowed(log_probs: Tensor, position: int) -> Tensor:
    """No caption holds a special word, or ends before its first."""
    log_probs[:, START if position else END : UNKNOWN + 1] = -torch.inf
    return log_probs


def _forbid_repeats(log_probs: Tensor, written: Tensor, length: int) -> None:
    runs = written.unfold(1, length, 1)
    begun_again = (runs[..., :-1] == written[:, None, written.size(1) - length + 1 :]).all(-1)
    log_probs.scatter_(1, runs[..., -1].masked_fill(~begun_again, START), -torch.inf)


def _widen(stepper: Stepper, graphs: int, width: int, device: torch.device) -> None:
    stepper.reorder(torch.arange(graphs, device=device)[:, None].expand(-1, width))


def beam_search(
    stepper: Stepper, graphs: int, config: SearchConfig, device: torch.device
) -> Tensor:
    """[graphs, max_words] words, padded with END. With a beam of 1 this is greedy search.

    A graph leaves the batch once no open caption can beat its best finished one. If none ever
    finishes, the best open one is returned.
    """
    beam, steps = config.beam_size, config.max_words
    best = torch.full((graphs, steps + 1), END, device=device)
    best_score = torch.full((graphs,), -torch.inf, device=device)
    active = torch.arange(graphs, device=device)
    prefix = torch.full((graphs, 1, 1), START, device=device)
    score = torch.zeros(graphs, 1, device=device)

    for position in range(steps + 1):
        log_probs = _allowed(stepper.step(prefix[..., -1].flatten()), position)
        if 0 < config.no_repeat <= position:
            _forbid_repeats(log_probs, prefix.flatten(0, 1)[:, 1:], config.no_repeat)
        count, width = score.shape
        # One more than the beam, so that a full beam stays open when some captions end.
        top, word = log_probs.topk(min(beam + 1, log_probs.size(1)))
        total = (score[..., None] + top.view(count, width, -1)).flatten(1).float()
        total, choice = total.sort(descending=True, stable=True)
        parent, word = choice // top.size(1), word.view(count, -1).gather(1, choice)
        line = torch.arange(count, device=device)

        ended = total.masked_fill(word != END, -torch.inf)[:, :beam]
        ended, rank = (ended / (position + 1) ** config.length_penalty).max(1)
        better = ended > best_score[active]
        if position == steps:
            better |= (unfinished := best_score[active].maximum(ended).isinf())
            source = parent[line, rank].masked_fill(unfinished, 0)
        else:
            source = parent[line, rank]
        caption = prefix[line, source, 1:]
        best[active, :position] = torch.where(better[:, None], caption, best[active, :position])
        best_score[active] = best_score[active].maximum(ended)

        score, kept = total.masked_fill(word == END, -torch.inf).topk(min(beam, total.size(1)))
        parent, word = parent.gather(1, kept), word.gather(1, kept)
        prefix = torch.cat([prefix[line[:, None], parent], word[..., None]], dim=2)
        hope = score[:, 0] / (steps + 1) ** config.length_penalty
        going = (hope > best_score[active]) if beam > 1 else best_score[active].isinf()
        going = going.nonzero().flatten()
        if not len(going):
            break
        stepper.reorder((line[:, None] * width + parent)[going])
        active, prefix, score = active[going], prefix[going], score[going]
    return best[:, :steps]


def draw(log_probs: Tensor) -> Tensor:
    """One word per row. Inverting the running sum takes a random number per row, not per word."""
    cumulative = log_probs.softmax(1).cumsum_(1)
    threshold = (1 - torch.rand_like(cumulative[:, :1])) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, threshold).flatten().clamp_(max=log_probs.size(1) - 1)


def sample(
    stepper: Stepper,
    graphs: int,
    samples: int,
    max_words: int,
    device: torch.device,
    with_greedy: bool = False,
    temperature: float = 1.0,
) -> Tensor:
    """[graphs, samples, max_words + 1] words, padded with END, which an unfinished one lacks.

    `with_greedy` adds the greedy caption as one more, last sample.
    """
    width = samples + with_greedy
    result = torch.full((graphs, width, max_words + 1), END, device=device)
    active = torch.arange(graphs, device=device)
    words = torch.full((graphs, width), START, device=device)
    _widen(stepper, graphs, width, device)
    for position in range(max_words + 1):
        log_probs = _allowed(stepper.step(words.flatten()), position)
        drawn = draw(log_probs.div_(temperature)).view_as(words)
        if with_greedy:
            drawn[:, -1] = log_probs[samples::width].argmax(1)
        result[active, :, position] = words = drawn.masked_fill(words == END, END)
        going = (words != END).any(1).nonzero().flatten()
        if not len(going):
            break
        if len(going) < len(active):
            stepper.reorder(going[:, None] * width + torch.arange(width, device=device))
            active, words = active[going], words[going]
    return result


def scheduled_inputs(stepper: Stepper, inputs: Tensor, probability: float) -> Tensor:
    """Scheduled sampling (Bengio et al. 2015) over [graphs, captions, steps] input words: each is
    replaced, with `probability`, by the model's draw after the inputs before it.
    """
    _widen(stepper, inputs.size(0), inputs.size(1), inputs.device)
    mixed = inputs.flatten(0, 1).clone()
    replace = torch.rand(mixed.shape, device=inputs.device) < probability
    for position in range(1, mixed.size(1)):
        drawn = draw(stepper.step(mixed[:, position - 1]))
        mixed[:, position] = torch.where(replace[:, position], drawn, mixed[:, position])
    return mixed.view_as(inputs)


class LateFusion:
    """Yao et al.'s equation 8: the weighted mean of several models' word probabilities."""

    def __init__(self, steppers: Sequence[Stepper], weights: Sequence[float]) -> None:
        self.members = [pair for pair in zip(steppers, weights, strict=True) if pair[1] > 0]

    def step(self, words: Tensor) -> Tensor:
        if len(self.members) == 1:
            return self.members[0][0].step(words)
        terms = [weight * stepper.step(words).exp_() for stepper, weight in self.members]
        return sum(terms[1:], terms[0]).log_()

    def reorder(self, rows: Tensor) -> None:
        for stepper, _ in self.members:
            stepper.reorder(rows)

    def attention(self) -> Tensor | None:
        return max(self.members, key=lambda member: member[1])[0].attention()


def attention_along(stepper: Stepper, words: Tensor) -> Tensor | None:
    """[graphs, steps, nodes]: what a decoder attends to as it writes [graphs, steps] words."""
    weights = []
    for previous in shift_right(words).T:
        stepper.step(previous)
        if (current := stepper.attention()) is None:
            return None
        weights.append(current)
    return torch.stack(weights, dim=1)

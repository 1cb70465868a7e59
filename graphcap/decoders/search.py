"""Greedy and beam search over a batch. They see a model only as a `Stepper`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from graphcap.decoders.config import SearchConfig
from graphcap.decoders.interface import Stepper
from graphcap.decoders.packing import shift_right
from graphcap.runtime.devices import is_asynchronous
from graphcap.text.vocabulary import END, START, UNKNOWN


class Finish:
    """Tells when all captions have ended, without waiting for a GPU to say so.

    The answer arrives in pinned memory a few steps late. Those steps change no result.
    """

    def __init__(self, device: torch.device) -> None:
        self.pinned = device.type == "cuda"
        self.answer = torch.zeros((), dtype=torch.bool, device="cpu", pin_memory=self.pinned)

    def reached(self, ended: Tensor) -> bool:
        return bool(self.answer.copy_(ended.all(), non_blocking=self.pinned))


def forbid_special(scores: Tensor, position: int) -> Tensor:
    """No caption holds a special word, or ends before its first. In place."""
    scores.detach()[:, START if position else END : UNKNOWN + 1] = -torch.inf
    return scores


def _forbid_repeats(log_probs: Tensor, written: Tensor, length: int) -> None:
    runs = written.unfold(1, length, 1)
    begun_again = (runs[..., :-1] == written[:, None, written.size(1) - length + 1 :]).all(-1)
    log_probs.scatter_(1, runs[..., -1].masked_fill(~begun_again, START), -torch.inf)


def beam_search(
    stepper: Stepper, graphs: int, config: SearchConfig, device: torch.device
) -> Tensor:
    """[graphs, max_words] words, padded with END. With a beam of 1 this is greedy search.

    A graph is done once no open caption can beat its best finished one, and on a CPU it then
    leaves the batch. If none ever finishes, the best open one is returned.
    """
    beam, steps = config.beam_size, config.max_words
    best = torch.full((graphs, steps + 1), END, device=device)
    best_score = torch.full((graphs,), -torch.inf, device=device)
    active = torch.arange(graphs, device=device)
    prefix = torch.full((graphs, 1, 1), START, device=device)
    score, finish = torch.zeros(graphs, 1, device=device), Finish(device)

    for position in range(steps + 1):
        log_probs = forbid_special(stepper.step(prefix[..., -1].flatten()).log_softmax(1), position)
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
        done = (hope <= best_score[active]) if beam > 1 else best_score[active].isfinite()
        if finish.reached(done):
            break
        rows, score = line[:, None] * width + parent, score.masked_fill(done[:, None], -torch.inf)
        if not is_asynchronous(device) and done.any():
            active, prefix, score, rows = (part[~done] for part in (active, prefix, score, rows))
        stepper.reorder(rows.flatten(), None if rows.shape == (count, width) else rows.size(1))
    return best[:, :steps]


class LateFusion:
    """Yao et al.'s equation 8: the weighted mean of several models' word probabilities."""

    def __init__(self, steppers: Sequence[Stepper], weights: Sequence[float]) -> None:
        self.members = [pair for pair in zip(steppers, weights, strict=True) if pair[1] > 0]

    def step(self, words: Tensor) -> Tensor:
        if len(self.members) == 1:
            return self.members[0][0].step(words)
        terms = [weight * stepper.step(words).softmax(1) for stepper, weight in self.members]
        return sum(terms[1:], terms[0]).log_()

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        for stepper, _ in self.members:
            stepper.reorder(rows, width)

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

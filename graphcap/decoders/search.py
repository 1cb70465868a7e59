"""Greedy and beam search over a batch. They see a model only as a `Stepper`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphcap.decoders.interface import Captions, Stepper
from graphcap.ops.top_k import top_k
from graphcap.runtime.devices import is_asynchronous
from graphcap.text.vocabulary import WORD_TOKENS, SpecialTokens

CPU = torch.device("cpu")


class Hypotheses(NamedTuple):
    """[graphs, captions, steps] tokens, padded with the end token, and their log-probabilities."""

    tokens: Tensor
    log_probs: Tensor


class Finish:
    """Tells when all captions have ended, without waiting for a GPU to say so.

    The answer arrives in pinned memory a few steps late. Those steps change no result.
    """

    def __init__(self, device: torch.device) -> None:
        self.pinned = device.type == "cuda"
        self.answer = torch.zeros((), dtype=torch.bool, device="cpu", pin_memory=self.pinned)

    def reached(self, ended: Tensor) -> bool:
        return bool(self.answer.copy_(ended.all(), non_blocking=self.pinned))


def forbid_special(scores: Tensor, position: int, special: SpecialTokens) -> Tensor:
    """No caption holds a forbidden token, or ends before its first. In place."""
    tokens = special.forbidden if position else (*special.forbidden, special.end)
    scores.detach().index_fill_(1, _on_device(tokens, scores.device), -torch.inf)
    return scores


@lru_cache(maxsize=8)
def _on_device(tokens: tuple[int, ...], device: torch.device) -> Tensor:
    """A language model forbids up to thousands, and a copy to a GPU at each step would stall it."""
    return torch.tensor(tokens, dtype=torch.long, device=device)


def _forbid_repeats(log_probs: Tensor, written: Tensor, length: int) -> None:
    runs = written.unfold(1, length, 1)
    begun_again = (runs[..., :-1] == written[:, None, written.size(1) - length + 1 :]).all(-1)
    penalty = torch.zeros_like(begun_again, dtype=log_probs.dtype)
    log_probs.scatter_add_(1, runs[..., -1], penalty.masked_fill_(begun_again, -torch.inf))


class _Finished:
    """Each graph's best finished captions so far, by falling `score`."""

    def __init__(self, graphs: int, count: int, steps: int, end: int, device: torch.device) -> None:
        self.tokens = torch.full((graphs, count, steps), end, device=device)
        self.score = torch.full((graphs, count), -torch.inf, device=device)
        self.log_probs, self.end = self.score.clone(), end

    def offer(self, graph: Tensor, tokens: Tensor, score: Tensor, log_probs: Tensor) -> None:
        """Takes [len(graph), offered, ...] of each. The earlier caption wins a tie."""
        tokens = F.pad(tokens, (0, self.tokens.size(2) - tokens.size(2)), value=self.end)
        ranked, order = torch.cat([self.score[graph], score], 1).sort(descending=True, stable=True)
        count = self.score.size(1)
        best = torch.arange(len(graph), device=graph.device)[:, None], order[:, :count]
        self.tokens[graph] = torch.cat([self.tokens[graph], tokens], 1)[best]
        self.log_probs[graph] = torch.cat([self.log_probs[graph], log_probs], 1)[best]
        self.score[graph] = ranked[:, :count]


@torch.no_grad()
def beam_search(
    stepper: Stepper,
    graphs: int,
    special: SpecialTokens = WORD_TOKENS,
    *,
    beam_size: int = 3,
    max_length: int = 20,
    no_repeat: int = 0,
    length_penalty: float = 0.0,
    n_best: int = 1,
    device: torch.device = CPU,
) -> Hypotheses:
    """Each graph's `n_best` captions, best first. With a beam of 1 this is greedy search.

    A graph is done once no open caption can beat its finished ones, and on a CPU it then leaves
    the batch. Where too few finish, the best open ones follow them. A log-probability counts the
    end token, and is -inf where there is no such caption.

    Args:
        stepper: From a decoder's `start`.
        beam_size: Raised to `n_best`.
        max_length: In tokens.
        no_repeat: Never write a run of this many tokens twice. 0 allows any.
        length_penalty: Captions are ranked by log-probability / length ** length_penalty.
    """
    beam, end = max(beam_size, n_best), special.end
    finished, finish = _Finished(graphs, n_best, max_length, end, device), Finish(device)
    active = torch.arange(graphs, device=device)  # [count], the graphs that are not done.
    prefix = torch.full((graphs, 1, 1), special.start, device=device)  # [count, width, position]
    score = torch.zeros(graphs, 1, device=device)  # [count, width]

    for position in range(max_length + 1):
        log_probs = stepper.step(prefix[..., -1].flatten()).log_softmax(1)
        forbid_special(log_probs, position, special)
        if 0 < no_repeat <= position:
            _forbid_repeats(log_probs, prefix.flatten(0, 1)[:, 1:], no_repeat)

        # Each open caption's best tokens: one more than the beam, which stays full as some end.
        count, width = score.shape
        top, token = top_k(log_probs, min(beam + 1, log_probs.size(1)))
        total = (score[..., None] + top.view(count, width, -1)).flatten(1).float()
        total, choice = total.sort(descending=True, stable=True)  # [count, candidates]
        parent, token = choice // top.size(1), token.view(count, -1).gather(1, choice)
        graph = torch.arange(count, device=device)[:, None]

        # Those that end within the beam are finished.
        ended = total.masked_fill(token != end, -torch.inf)[:, :beam]
        length_norm = (position + 1) ** length_penalty
        finished.offer(active, prefix[graph, parent[:, :beam], 1:], ended / length_norm, ended)
        if position == max_length:
            has_ended = torch.zeros_like(score).scatter_add_(
                1, parent[:, :beam], ended.isfinite().to(score.dtype)
            )
            is_open = score.isfinite() & (has_ended == 0)
            last_place = torch.where(is_open, torch.finfo(score.dtype).min, -torch.inf)
            if_ended = (score + log_probs[:, end].view(count, width)).to(score.dtype)
            if_ended = if_ended.masked_fill(~is_open, -torch.inf)
            finished.offer(active, prefix[..., 1:], last_place, if_ended)
            break

        # The best of the others stay open.
        score, kept = total.masked_fill(token == end, -torch.inf).topk(min(beam, total.size(1)))
        parent, token = parent.gather(1, kept), token.gather(1, kept)
        prefix = torch.cat([prefix[graph, parent], token[..., None]], dim=2)
        upper_bound = score[:, 0] / (max_length + 1) ** length_penalty
        worst_kept = finished.score[active, -1]
        done = (upper_bound <= worst_kept) if beam > 1 else worst_kept.isfinite()
        if finish.reached(done):
            break
        rows, score = graph * width + parent, score.masked_fill(done[:, None], -torch.inf)
        if not is_asynchronous(device) and done.any():
            active, prefix, score, rows = (part[~done] for part in (active, prefix, score, rows))
        stepper.reorder(rows.flatten(), None if rows.shape == (count, width) else rows.size(1))
    return Hypotheses(finished.tokens, finished.log_probs)


def log_probabilities(stepper: Stepper, captions: Captions, graphs: int) -> Tensor:
    """[captions]: log p(caption | graph) with its end token, for `Captions.of` these graphs."""
    stepper.reorder(captions.graph, len(captions.graph) // graphs)
    steps = [
        stepper.step(inputs).log_softmax(1).gather(1, targets[:, None])
        for inputs, targets in zip(captions.inputs.T, captions.targets.T, strict=True)
    ]
    return torch.cat(steps, dim=1).masked_fill(~captions.mask, 0).sum(1)


class LateFusion:
    """Yao et al.'s equation 8: the weighted mean of several models' word probabilities."""

    def __init__(self, steppers: Sequence[Stepper], weights: Sequence[float]) -> None:
        self.members = [pair for pair in zip(steppers, weights, strict=True) if pair[1] > 0]

    def step(self, tokens: Tensor) -> Tensor:
        if len(self.members) == 1:
            return self.members[0][0].step(tokens)
        terms = [weight * stepper.step(tokens).softmax(1) for stepper, weight in self.members]
        return sum(terms[1:], terms[0]).log_()

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        for stepper, _ in self.members:
            stepper.reorder(rows, width)

    def attention(self) -> Tensor | None:
        return max(self.members, key=lambda member: member[1])[0].attention()


def attention_along(stepper: Stepper, inputs: Tensor) -> Tensor | None:
    """[graphs, steps, rows]: what a decoder attends to after each of [graphs, steps] inputs."""
    weights = []
    for previous in inputs.T:
        stepper.step(previous)
        if (current := stepper.attention()) is None:
            return None
        weights.append(current)
    return torch.stack(weights, dim=1)

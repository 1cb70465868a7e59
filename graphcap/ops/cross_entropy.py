"""The output layer and the cross-entropy in one pass."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.ops.autograd import must_be_called, plain_gradients
from graphcap.ops.products import product, product_dtype, spare_rows

_LOGITS_PER_CHUNK = 1 << 20


def summed_cross_entropy(
    hidden: Tensor,
    output: nn.Linear,
    targets: Tensor,
    smoothing: float = 0.0,
    sampled: int = 0,
) -> Tensor:
    """Σ cross_entropy(output(hidden), targets), over [tokens, width].

    The [tokens, vocabulary] logits are the largest tensor of a training step. On a CPU they exist
    a chunk at a time, and each chunk's gradients are taken while it is still in the cache. In
    bf16 that takes a sixth less time than torch's own layer and loss.

    With `sampled`, and without smoothing, it is an estimate: see `sample_words`.
    """
    if must_be_called(output):
        return F.cross_entropy(output(hidden), targets, reduction="sum", label_smoothing=smoothing)
    low = hidden.to(product_dtype(hidden))
    layer = sampled_layer(output.weight, output.bias, targets, 0 if smoothing else sampled)
    return _CrossEntropy.apply(low, *layer, smoothing)


def sampled_layer(
    matrix: Tensor, bias: Tensor, targets: Tensor, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """An output layer and its targets, cut down to `sample_words` where that saves work."""
    if not count or len(bias) <= 4 * count:
        return matrix, bias, targets
    words, log_weights, targets = sample_words(targets, len(bias), count)
    spare = 0, spare_rows(len(words))
    bias = F.pad(bias.index_select(0, words) + log_weights, spare, value=-math.inf)
    return F.embedding(F.pad(words, spare), matrix), bias, targets


def sample_words(targets: Tensor, vocab_size: int, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """A sampled softmax (Jean et al. 2015), for a vocabulary with its commonest words first.

    The softmax sums over the targets, the first `count` words, and `count` of the others at even
    strides from a random start. Each of those stands for its stride, so the sum is unbiased.

    Returns:
        Those [words], the logarithm of each one's weight, and the targets' places among them.
    """
    sure = torch.arange(vocab_size, device=targets.device) < count
    sure[targets] = True
    kept, others = sure.nonzero().flatten(), (~sure).nonzero().flatten()
    stride = max(len(others) // count, 1)
    drawn = others[int(torch.randint(stride, (), device="cpu")) :: stride]
    words = torch.cat([kept, drawn])
    log_weights = torch.zeros(len(words), device=targets.device)
    log_weights[len(kept) :] = math.log(stride)
    return words, log_weights, torch.searchsorted(kept, targets)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, matrix: Tensor, bias: Tensor, targets: Tensor, smoothing: float
    ) -> Tensor:
        inputs, ctx.smoothing = (hidden, matrix, bias, targets), smoothing
        low, exact, (words, width) = hidden.dtype, matrix.dtype, matrix.shape
        matrix, bias, total = matrix.to(low), bias.to(low), bias.new_zeros(())
        hidden_gradient, layer_gradient = torch.empty_like(hidden), None
        rows = max(_LOGITS_PER_CHUNK // words, 2 * width) if hidden.is_cpu else len(hidden)
        per_token = hidden, targets[:, None], hidden_gradient
        for x, target, x_gradient in zip(*(t.split(rows) for t in per_token), strict=True):
            logits = product(x, matrix.T).add_(bias)
            grad = torch.softmax(logits, 1, dtype=low)
            # Not gather and scatter, which copy a whole bf16 tensor to float32 and back.
            cell = torch.arange(len(x), device=x.device)[:, None], target
            chosen = grad[cell].to(exact)
            loss = -chosen.clamp(min=torch.finfo(low).tiny).log()
            if smoothing:
                loss += smoothing * (logits[cell] - logits.mean(1, keepdim=True))
            total += loss.sum()

            grad[cell] = (chosen - 1 + smoothing).to(low)
            if smoothing:
                grad -= smoothing / words
            x_gradient.copy_(product(grad, matrix))
            # The bias is one more column of the matrix, whose input is always 1.
            part = product(grad.T, F.pad(x, (0, 1), value=1)).to(exact)
            layer_gradient = part if layer_gradient is None else layer_gradient.add_(part)
        ctx.save_for_backward(hidden_gradient, layer_gradient, *inputs)
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        def plain(x: Tensor, matrix: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
            logits = F.linear(x.to(matrix.dtype), matrix, bias)
            return F.cross_entropy(logits, targets, reduction="sum", label_smoothing=ctx.smoothing)

        hidden, layer, *inputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            return *plain_gradients(plain, inputs, scale), None
        return hidden * scale, layer[:, :-1] * scale, layer[:, -1] * scale, None, None

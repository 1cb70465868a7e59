"""The output layer and the cross-entropy in one pass."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.ops.products import product, product_dtype

_LOGITS_PER_CHUNK = 1 << 22


def summed_cross_entropy(
    hidden: Tensor, output: nn.Linear, targets: Tensor, smoothing: float = 0.0
) -> Tensor:
    """Σ cross_entropy(output(hidden), targets), over [tokens, width].

    The [tokens, vocabulary] logits are the largest tensor of a training step. On a CPU they exist
    a chunk at a time, and each chunk's gradients are taken while it is still in the cache.
    """
    low = hidden.to(product_dtype(hidden))
    return _CrossEntropy.apply(low, output.weight, output.bias, targets, smoothing)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, matrix: Tensor, bias: Tensor, targets: Tensor, smoothing: float
    ) -> Tensor:
        low, exact, (words, width) = hidden.dtype, matrix.dtype, matrix.shape
        matrix, bias, total = matrix.to(low), bias.to(low), bias.new_zeros(())
        hidden_gradient, layer_gradient = torch.empty_like(hidden), None
        rows = max(_LOGITS_PER_CHUNK // words, 2 * width) if hidden.is_cpu else len(hidden)
        per_token = hidden, targets[:, None], hidden_gradient
        for x, target, x_gradient in zip(*(t.split(rows) for t in per_token), strict=True):
            logits = product(x, matrix.T).add_(bias)
            slope = torch.softmax(logits, 1, dtype=low)
            # Not gather and scatter, which copy a whole bf16 tensor to float32 and back.
            cell = torch.arange(len(x), device=x.device)[:, None], target
            chosen = slope[cell].to(exact)
            loss = -chosen.clamp(min=torch.finfo(low).tiny).log()
            if smoothing:
                loss += smoothing * (logits[cell] - logits.mean(1, keepdim=True))
            total += loss.sum()

            slope[cell] = (chosen - 1 + smoothing).to(low)
            if smoothing:
                slope -= smoothing / words
            x_gradient.copy_(product(slope, matrix))
            # The bias is one more column of the matrix, whose input is always 1.
            part = product(slope.T, F.pad(x, (0, 1), value=1)).to(exact)
            layer_gradient = part if layer_gradient is None else layer_gradient.add_(part)
        ctx.save_for_backward(hidden_gradient, layer_gradient)
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        hidden, layer = ctx.saved_tensors
        return hidden * scale, layer[:, :-1] * scale, layer[:, -1] * scale, None, None

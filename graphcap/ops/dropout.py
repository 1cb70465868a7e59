"""Dropout that is quick on a CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """A CPU draws random numbers slowly, so here each 64-bit draw decides eight elements."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        draws = x.new_empty(x.numel() // 8 + 1, dtype=torch.long).random_(-(2**63), None)
        dropped = min(round(256 * self.p), 255)
        kept = draws.view(torch.uint8)[: x.numel()].view_as(x) >= dropped
        return x * kept.to(x.dtype).mul_(256 / (256 - dropped))

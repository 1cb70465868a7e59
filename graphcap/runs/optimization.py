"""The optimizer and its learning rate."""

import math
from typing import Any

import torch
from torch import nn

from graphcap.runs.config import TrainConfig


def parameter_groups(model: nn.Module, rate: float) -> list[dict[str, Any]]:
    """For an optimizer. A module with a `learning_rate_scale` learns at that share of `rate`."""
    scales = {
        parameter: module.learning_rate_scale
        for module in model.modules()
        if hasattr(module, "learning_rate_scale")
        for parameter in module.parameters()
    }
    groups: dict[Any, list[nn.Parameter]] = {1.0: []}
    for parameter in model.parameters():
        if parameter.requires_grad:
            groups.setdefault(scales.get(parameter, 1.0), []).append(parameter)
    return [{"params": own, "lr": rate * scale, "scale": scale} for scale, own in groups.items()]


def make_optimizer(model: nn.Module, config: TrainConfig) -> torch.optim.Optimizer:
    """Its first group's `lr` is the learning rate, which the others follow at their scale."""
    groups, decay = parameter_groups(model, config.learning_rate), config.weight_decay
    optimizer: torch.optim.Optimizer
    if config.optimizer == "sgd":
        optimizer = torch.optim.SGD(groups, momentum=0.9, weight_decay=decay)
    else:
        groups = [
            group
            | {"params": [p for p in group["params"] if (p.dim() > 1) == decays]}
            | {"weight_decay": decay if decays else 0.0}
            for group in groups
            for decays in (True, False)
        ]
        optimizer = torch.optim.AdamW(groups, fused=True)
    optimizer.register_step_pre_hook(_scale_rates)
    return optimizer


def _scale_rates(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    for group in optimizer.param_groups:
        group["lr"] = optimizer.param_groups[0]["lr"] * group["scale"]


def learning_rate(config: TrainConfig, step: int, steps_per_epoch: int, plateaus: int) -> float:
    progress = step / (config.epochs * steps_per_epoch)
    factor = {
        "constant": 1.0,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "linear": 1 - progress,
        "step": config.decay ** (step // steps_per_epoch // config.decay_every),
        "plateau": config.decay**plateaus,
    }[config.schedule]
    warmup = min(config.warmup_steps, config.epochs * steps_per_epoch // 10)
    return config.learning_rate * factor * min((step + 1) / max(warmup, 1), 1)

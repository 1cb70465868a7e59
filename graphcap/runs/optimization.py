"""The optimizer and its learning rate."""

import math

import torch
from torch import nn

from graphcap.runs.config import TrainConfig


def make_optimizer(model: nn.Module, config: TrainConfig) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    rate, decay = config.learning_rate, config.weight_decay
    if config.optimizer == "sgd":
        return torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay)
    groups = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": decay},
        {"params": [p for p in parameters if p.dim() <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, rate, fused=True)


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

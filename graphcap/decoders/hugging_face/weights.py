"""Keeps a pretrained model's weights out of a run until they differ from those it came with."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from graphcap.runtime.errors import GraphcapError


class Pretrained(nn.Module):
    """Holds `model`. Its state has the weights only if they were tuned, and tied ones once.

    Attributes:
        used: The name of each weight that writing needs. An encoder's are not among them.
        learning_rate_scale: The trainer multiplies these weights' learning rate by it.
        checksum: Of the weights as they came, since a name may come to stand for others.
    """

    checksum: Tensor

    def __init__(self, model: Any, name: str, *, freeze: bool, learning_rate_scale: float) -> None:
        super().__init__()
        self.model, self.name = model, name
        self.learning_rate_scale, self.was_tuned = learning_rate_scale, False
        unused = set()
        if model.config.is_encoder_decoder:
            unused = {*model.get_encoder().parameters()} - {*model.get_decoder().parameters()}
        self.used = {key for key, weight in self.named_parameters() if weight not in unused}
        for key, weight in self.named_parameters():
            weight.requires_grad_(key in self.used and not freeze)
        sums = [own.detach().view(torch.int32).sum(dtype=torch.int32) for own in self.parameters()]
        self.register_buffer("checksum", torch.stack(sums).sum())
        self.register_state_dict_post_hook(_leave_out)
        self.register_load_state_dict_pre_hook(_fill_in)

    @property
    def frozen(self) -> bool:
        return not any(weight.requires_grad for weight in self.parameters())

    def train(self, mode: bool = True) -> Self:
        self.was_tuned |= not self.frozen
        return super().train(mode and not self.frozen)


def _leave_out(holder: Pretrained, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    kept = holder.used if holder.was_tuned or not holder.frozen else set()
    for key in holder.model.state_dict(prefix="model.").keys() - kept:
        del state[prefix + key]


def _fill_in(holder: Pretrained, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    tuned = any(prefix + key in state for key in holder.used)
    if not tuned and int(state.get(f"{prefix}checksum", holder.checksum)) != int(holder.checksum):
        raise GraphcapError(
            f"{holder.name} has other weights than the frozen model that this run was trained "
            "with. Put that model in a folder, and pass --set decoder.name=hf:FOLDER."
        )
    holder.was_tuned |= tuned
    for key, weight in holder.model.state_dict(prefix="model.").items():
        if not (tuned and key in holder.used):
            state[prefix + key] = weight

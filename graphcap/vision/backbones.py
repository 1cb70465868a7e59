"""A network from pixels to one feature map."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from graphcap.vision import libraries
from graphcap.vision.config import BackboneConfig
from graphcap.vision.hub import unavailable


class Backbone(nn.Module):
    """Normalised [photos, 3, height, width] in; [photos, out_channels, rows, columns] out.

    What the config leaves open is taken from the model, and `spec` holds the outcome.
    """

    def __init__(
        self, config: BackboneConfig, load_weights: bool = True, *, stage: int | None = None
    ) -> None:
        super().__init__()
        pretrained = config.pretrained and load_weights
        library, name = libraries.locate(config.backbone)
        try:
            if library == "timm":
                self.body, self.spec = libraries.from_timm(name, config, pretrained, stage)
            elif library == "torchvision":
                self.body, self.spec = libraries.from_torchvision(name, config, pretrained)
            else:
                self.body, self.spec = libraries.from_transformers(name, config)
        except (AssertionError, OSError, RuntimeError, ValueError) as error:
            raise unavailable(config.backbone, f"--set {config.section}.backbone=", error) from None
        self.out_channels = self.spec.channels

    def forward(self, pixels: Tensor) -> Tensor:
        result = self.body(pixels)
        result = result[-1] if isinstance(result, list) else result
        return result.permute(0, 3, 1, 2) if self.spec.channels_last else result


@torch.no_grad()
def freeze_for_inference(model: nn.Module, dtype: torch.dtype) -> None:
    """Folds the batch norms of ResNet blocks into their convolutions, since on a CPU they are a
    third of its time. Stores the weights of all products in `dtype`, convolutions channels-last.
    """
    model.eval().requires_grad_(False)
    for parent in list(model.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            # Only where the names say that the norm follows: pre-activation blocks differ.
            paired = (
                "normalization" if conv_name == "convolution" else conv_name.replace("conv", "bn")
            )
            follows = norm_name == paired or type(parent) is nn.Sequential
            plain = type(norm) is nn.BatchNorm2d or type(norm).__name__.endswith(
                "FrozenBatchNorm2d"
            )
            if follows and plain and type(conv) is nn.Conv2d:
                _fold(conv, norm)
                setattr(parent, norm_name, nn.Identity())
    for module in model.modules():
        if type(module) is nn.Conv2d:
            module.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        elif type(module) is nn.Linear:
            module.to(dtype)


def _fold(conv: nn.Conv2d, norm: Any) -> None:
    """By its tensors, since frozen batch norms are no subclass of torch's, and some lack `eps`."""
    statistics = norm.running_mean, norm.running_var, getattr(norm, "eps", 1e-5)
    conv.weight, conv.bias = fuse_conv_bn_weights(
        conv.weight, conv.bias, *statistics, norm.weight, norm.bias
    )

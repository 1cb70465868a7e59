"""Convolutional backbones from timm or torchvision."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from graphcap.vision.config import BackboneConfig
from graphcap.vision.hub import is_local, unavailable

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Backbone(nn.Module):
    """Normalised [photos, 3, height, width] in; one map of `out_channels` at the stride out."""

    def __init__(self, config: BackboneConfig, load_weights: bool = True) -> None:
        super().__init__()
        library, _, name = config.backbone.partition("/")
        pretrained = config.pretrained and load_weights
        build = _from_torchvision if library == "torchvision" else _from_timm
        if Path(config.backbone).is_dir():
            name = f"local-dir:{config.backbone}"
        elif library not in ("timm", "torchvision"):
            name = config.backbone
        try:
            self.body, self.out_channels, statistics = build(name, config.stride, pretrained)
        except (OSError, RuntimeError, ValueError) as error:
            raise unavailable(config.backbone, "--set features.backbone=", error) from None
        self.mean, self.std = list(statistics["mean"]), list(statistics["std"])

    def forward(self, pixels: Tensor) -> Tensor:
        result = self.body(pixels)
        return result[-1] if isinstance(result, list) else result


def _from_timm(name: str, stride: int, pretrained: bool) -> tuple[nn.Module, int, dict]:
    import timm

    with torch.device("meta"):
        outline = timm.create_model(name, features_only=True)
    strides, on_hub = outline.feature_info.reduction(), outline.pretrained_cfg.get("hf_hub_id")
    if pretrained and on_hub and not name.startswith("local-dir:"):
        is_local(on_hub, "model.safetensors", "pytorch_model.bin")  # Raises where timm would retry.
    if stride not in strides:
        raise ValueError(f"it has no feature map of stride {stride}")
    body = timm.create_model(
        name, pretrained=pretrained, features_only=True, out_indices=[strides.index(stride)]
    )
    return body, body.feature_info.channels()[0], _IMAGENET | body.pretrained_cfg


def _from_torchvision(name: str, stride: int, pretrained: bool) -> tuple[nn.Module, int, dict]:
    from torchvision import models

    model = models.get_model(name, weights="DEFAULT" if pretrained else None)
    if isinstance(model, models.VGG):
        body = model.features[: -1 if stride == 16 else None]
    elif isinstance(model, models.ResNet):
        body = nn.Sequential(*list(model.children())[: -3 if stride == 16 else -2])
    else:
        raise ValueError("of torchvision's models, only VGGs and ResNets serve as backbones")
    last = [module for module in body.modules() if isinstance(module, nn.Conv2d)][-1]
    return body, last.out_channels, _IMAGENET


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
                _fold(conv, norm.state_dict(), getattr(norm, "eps", 1e-5))
                setattr(parent, norm_name, nn.Identity())
    for module in model.modules():
        if type(module) is nn.Conv2d:
            module.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        elif type(module) is nn.Linear:
            module.to(dtype)


def _fold(conv: nn.Conv2d, norm: dict[str, Tensor], eps: float) -> None:
    scale = norm["weight"] * (norm["running_var"] + eps).rsqrt()
    shift = (0 if conv.bias is None else conv.bias) - norm["running_mean"]
    conv.weight.mul_(scale[:, None, None, None])
    conv.bias = nn.Parameter(norm["bias"] + shift * scale, requires_grad=False)

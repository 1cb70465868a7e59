"""Backbones of timm, torchvision and transformers, each with what it takes and gives."""

from collections.abc import Collection, Sequence
from math import gcd
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from graphcap.runtime.errors import GraphcapError
from graphcap.vision.config import USUAL_SIZE, BackboneConfig
from graphcap.vision.hidden_state import LastHiddenState
from graphcap.vision.hub import is_local, load_pretrained, pixel_statistics

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's.
_SHAPE_ERRORS = AssertionError, RuntimeError, TypeError, ValueError


class Spec(NamedTuple):
    """What a backbone takes and gives."""

    channels: int
    stride: int
    size: int
    fixed_size: bool = False
    """Whether it takes only squares of `size`."""
    mean: Sequence[float] = _MEAN
    std: Sequence[float] = _STD
    stage: int | None = None
    """timm's index of the map."""
    channels_last: bool = False
    note: str = ""
    """For the extractor's name, where the backbone's name and the stride do not say it all."""


def locate(backbone: str) -> tuple[str, str]:
    """The library that has the backbone, and its name there."""
    library, _, name = backbone.partition("/")
    if (Path(backbone) / "preprocessor_config.json").exists():
        return "transformers", backbone
    if Path(backbone).is_dir():
        return "timm", f"local-dir:{backbone}"
    if library in ("timm", "torchvision"):
        return library, name
    return "transformers" if name and ":" not in library else "timm", backbone


def _stride(config: BackboneConfig, strides: Collection[int]) -> int:
    if config.stride is None:
        return min(strides, key=lambda stride: abs(stride - config.usual_stride))
    if config.stride not in strides:
        raise GraphcapError(
            f"{config.backbone} has no feature map of stride {config.stride}. Leave "
            f"{config.section}.stride unset, or choose from {sorted(set(strides))}."
        )
    return config.stride


def _wrong_size(config: BackboneConfig, own: int, cure: str = "") -> GraphcapError:
    return GraphcapError(
        f"{config.backbone} cannot take {config.section}.size={config.size}. "
        f"Set its own size, {own}{cure}."
    )


def _whole_patches(config: BackboneConfig, own: int, patch: int) -> int:
    """A size that leaves no pixel outside the patches, so that the map covers the photo."""
    own -= own % patch
    if config.size is None:
        return own
    if config.size % patch and not config.pads:
        raise _wrong_size(config, own, f", or another multiple of {patch}")
    return config.size + -config.size % patch


@torch.no_grad()
def _trial(body: nn.Module, height: int, width: int) -> Any:
    return body.eval()(torch.zeros(1, 3, height, width))


def _takes(body: nn.Module, height: int, width: int) -> bool:
    """Only a trial tells: models that are marked as of one size often take others."""
    try:
        _trial(body, height, width)
    except _SHAPE_ERRORS:
        return False
    return True


def _outline(name: str) -> Any:
    import timm

    with torch.device("meta"):
        return timm.create_model(name, features_only=True)


def _place_of_stride(outline: Any, stride: int) -> int | None:
    """The stage that a stride alone stands for, in the names and configs of stores and runs."""
    strides = outline.feature_info.reduction()
    return strides.index(stride) if stride in strides else None


def format_1_stage(config: BackboneConfig) -> int | None:
    """The map that a detector run was trained on, if its config does not record one."""
    library, name = locate(config.backbone)
    if library != "timm" or config.stride is None:
        return None
    return _place_of_stride(_outline(name), config.stride)


def from_timm(
    name: str, config: BackboneConfig, pretrained: bool, stage: int | None
) -> tuple[nn.Module, Spec]:
    import timm
    from timm.models._features import FeatureGetterNet

    outline = _outline(name)
    stages, card = outline.feature_info, outline.pretrained_cfg
    if pretrained and card.get("hf_hub_id") and not name.startswith("local-dir:"):
        # Raises where timm would retry.
        is_local(card["hf_hub_id"], "model.safetensors", "pytorch_model.bin")
    strides = [info["reduction"] for info in stages.info]
    if stage is None:
        # The last of each stride wins, and timm's own choice of stages over the others.
        by_stride = {strides[index]: index for index in (*range(len(strides)), *stages.out_indices)}
        stage = by_stride[_stride(config, by_stride)] % len(strides)
    isotropic = isinstance(outline, FeatureGetterNet) and len(set(strides)) == 1
    fixed, own = isotropic or bool(card.get("fixed_input_size")), min(card["input_size"][1:])
    patch = strides[0] if isotropic else gcd(own, max(strides))
    size = _whole_patches(config, own, patch) if fixed else config.size or USUAL_SIZE

    def create(**options: Any) -> Any:
        options["pretrained"] = pretrained
        if isotropic and stage == len(strides) - 1:  # `features_only` would drop the last norm.
            return FeatureGetterNet(timm.create_model(name, **options), [stage], norm=True)
        return timm.create_model(name, features_only=True, out_indices=[stage], **options)

    random_state, body = torch.get_rng_state(), create()
    if fixed and config.pads:
        fixed = not (32 % patch == 0 and _takes(body, 64, 96))
    doubtful = size != own if fixed else size % max(strides) and not config.pads
    if doubtful and not _takes(body, size, size):
        torch.set_rng_state(random_state)  # Random weights are those of the seed.
        try:
            body = create(img_size=size)  # timm resamples the position embeddings.
            _trial(body, size, size)
        except _SHAPE_ERRORS:
            raise _wrong_size(config, own) from None

    channels_last = getattr(body, "output_fmt", None) == "NHWC"
    implied = stage == _place_of_stride(outline, strides[stage]) and not channels_last
    return body, Spec(
        channels=body.feature_info.channels()[0],
        stride=strides[stage],
        size=size,
        fixed_size=fixed,
        mean=card.get("mean", _MEAN),
        std=card.get("std", _STD),
        stage=stage,
        channels_last=channels_last,
        note="" if implied else f", stage {stage + 1} of {len(strides)}",
    )


def from_torchvision(name: str, config: BackboneConfig, pretrained: bool) -> tuple[nn.Module, Spec]:
    from torchvision import models

    stride = _stride(config, (16, 32))
    model = models.get_model(name, weights="DEFAULT" if pretrained else None)
    if isinstance(model, models.VGG):
        body = model.features[: -1 if stride == 16 else None]
    elif isinstance(model, models.ResNet):
        body = nn.Sequential(*list(model.children())[: -3 if stride == 16 else -2])
    else:
        raise ValueError("of torchvision's models, only VGGs and ResNets serve as backbones")
    last = [module for module in body.modules() if isinstance(module, nn.Conv2d)][-1]
    return body, Spec(last.out_channels, stride, config.size or USUAL_SIZE)


def from_transformers(name: str, config: BackboneConfig) -> tuple[nn.Module, Spec]:
    from transformers import AutoModel

    processor, model = load_pretrained(AutoModel, name, unused="pooler")
    if not config.pretrained:
        model = AutoModel.from_config(model.config, dtype=torch.float)
    cropped = getattr(processor, "do_center_crop", False)
    sides = processor.crop_size if cropped else processor.size
    own = sides.get("height") or sides.get("shortest_edge") or USUAL_SIZE
    body = LastHiddenState(getattr(model, "vision_model", model))
    channels, cells = _trial(body, own, own).shape[1:3]
    stride = _stride(config, [own // cells])
    size = _whole_patches(config, own, stride)
    if size != own and not _takes(body, size, size):
        raise _wrong_size(config, own)
    mean, std = ([value / 255 for value in part] for part in pixel_statistics(processor))
    return body, Spec(channels, stride, size, fixed_size=True, mean=mean, std=std)

"""A vision model of `transformers` as a backbone."""

from inspect import signature
from math import isqrt
from typing import Any

from torch import Tensor, nn


class LastHiddenState(nn.Module):
    """Square photos in; [photos, channels, rows, columns] out."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        if model.main_input_name != "pixel_values":
            raise ValueError("it is not a vision model")
        if getattr(model.config, "mask_ratio", None) is not None:
            raise ValueError("a masked autoencoder shuffles its patches; use timm's copy")
        self.model = model
        resizable = "interpolate_pos_encoding" in signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizable else {}

    def forward(self, pixels: Tensor) -> Tensor:
        state = self.model(pixels, **self.options).last_hidden_state
        if state.dim() == 4:
            return state
        cells = isqrt(state.size(1))  # Class and register tokens are few, and come first.
        return state[:, -cells * cells :].mT.unflatten(2, (cells, cells))

"""Photos of unlike shapes, as the few stacks that a network can take at once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from graphcap.runtime.devices import is_asynchronous
from graphcap.runtime.threads import ahead

Size = tuple[float, float]


def resized(photo: Image.Image, size: Size) -> Image.Image:
    """At least 32 pixels a side, which is one cell of a backbone's map."""
    width, height = (max(round(side), 32) for side in size)
    return photo.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3.0)


def normalised(pixels: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """A stack of bytes as floats, by a mean and a deviation for each channel."""
    shift, scale = torch.tensor([mean, std], device=pixels.device).float()[..., None, None]
    return pixels.float().sub_(shift).div_(scale)


def stack_places(
    shapes: Sequence[Hashable], device: torch.device, on_cpu: int = 1
) -> list[list[int]]:
    """The places of the photos that share each stack."""
    groups = defaultdict(list)
    for place, shape in enumerate(shapes):
        groups[shape, 0 if is_asynchronous(device) else place // on_cpu].append(place)
    return list(groups.values())


class Stacks(NamedTuple):
    """A tensor for each photo. `tensors[s][i]` belongs to the photo `places[s][i]`."""

    tensors: list[Tensor]
    places: list[list[int]]

    @classmethod
    def of(
        cls,
        photos: Sequence[Image.Image],
        size_for: Callable[[Size], Size],
        device: torch.device,
        on_cpu: int = 1,
    ) -> "Stacks":
        """Resized RGB photos, as [photos, 3, height, width] bytes, channels last.

        Padding would change a network's results, so only equal shapes share a stack. A CPU gains
        little from stacks, and takes at most `on_cpu` photos. In bf16, a Transformer's rounding
        would depend on the others in its stack; a convolution's does not.
        """

        def pixels(photo: Image.Image) -> np.ndarray:
            return np.asarray(resized(photo, size_for(photo.size)))

        arrays = list(ahead(pixels, photos, len(photos), torch.get_num_threads()))
        places = stack_places([array.shape for array in arrays], device, on_cpu)
        stacks = (np.stack([arrays[place] for place in group]) for group in places)
        tensors = [torch.from_numpy(stack).to(device).permute(0, 3, 1, 2) for stack in stacks]
        return cls(tensors, places)

    def in_order(self, parts: Sequence[Tensor]) -> Tensor:
        """[photos, ...], from one result for each stack."""
        return torch.cat(list(parts))[np.argsort(list(chain.from_iterable(self.places))).tolist()]

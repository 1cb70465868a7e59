"""Box overlap for the parts of graphcap that run without torch."""

import numpy as np


def pairwise_iou(a: np.ndarray, b: np.ndarray, border: int = 0) -> np.ndarray:
    """[len(a), len(b)] for xyxy boxes. A `border` of 1 counts both end pixels of each side."""
    a, b = a[:, None], b[None]
    shared = (np.minimum(a, b)[..., 2:] - np.maximum(a, b)[..., :2] + border).clip(0).prod(-1)
    areas = sum((box[..., 2:] - box[..., :2] + border).prod(-1) for box in (a, b))
    return shared / np.maximum(areas - shared, 1e-12)

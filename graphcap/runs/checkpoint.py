"""All that a run needs to continue, in one safetensors file that is replaced whole."""

from pathlib import Path

import msgspec
import torch
from safetensors import safe_open
from torch import nn

from graphcap.runs.base import load_tensors, save_tensors
from graphcap.runs.folder import CHECKPOINT_FILE, damaged
from graphcap.runtime.errors import GraphcapError


class Progress(msgspec.Struct):
    """Data order and dropout follow from the seed and `step`, so no random state is kept."""

    step: int = 0
    seconds: float = 0.0
    best: dict[str, float] | None = None
    best_step: int | None = None
    stale: int = 0
    """Validations since the best."""
    decays: int = 0
    log_bytes: int = 0


def save_checkpoint(
    folder: Path, model: nn.Module, optimizer: torch.optim.Optimizer | None, progress: Progress
) -> None:
    tensors = {f"model.{key}": value for key, value in model.state_dict().items()}
    for index, state in (optimizer.state_dict()["state"] if optimizer else {}).items():
        tensors |= {f"optimizer.{index}.{key}": value for key, value in state.items()}
    save_tensors(folder / CHECKPOINT_FILE, tensors, msgspec.json.encode(progress).decode())


def load_checkpoint(folder: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> Progress:
    path = folder / CHECKPOINT_FILE
    if not path.exists():
        raise GraphcapError(
            f"{folder} has no {CHECKPOINT_FILE}, so it cannot continue. To start a new run from "
            f"its best weights, use --init {folder}."
        )
    weights: dict[str, torch.Tensor] = {}
    state: dict[int, dict[str, torch.Tensor]] = {}
    tensors = load_tensors(path)
    try:
        with safe_open(path, "pt") as file:
            progress = msgspec.json.decode((file.metadata() or {})["graphcap"], type=Progress)
        for name, tensor in tensors.items():
            part, key = name.split(".", 1)
            if part == "model":
                weights[key] = tensor
            else:
                index, key = key.split(".", 1)
                state.setdefault(int(index), {})[key] = tensor.clone()
    except (KeyError, ValueError, msgspec.DecodeError):
        raise damaged(path, "it is not a checkpoint") from None
    try:
        model.load_state_dict(weights)
    except RuntimeError:
        raise GraphcapError(
            f"{path} does not fit the model. Restore its encoder's code, or copy the run again."
        ) from None
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    for parameter, moments in optimizer.state.items():
        shapes = {(), getattr(parameter, "shape", None)}
        if any(moment.shape not in shapes for moment in moments.values()):
            raise damaged(path, "its optimizer's state does not fit the model")
    return progress

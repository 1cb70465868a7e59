"""All that a run needs to continue, in one safetensors file that is replaced whole."""

from pathlib import Path

import msgspec
import torch
from torch import nn

from graphcap.runs.base import load_tensors, read_metadata, save_module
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
    trackers: dict[str, str | None] = {}
    """Those that the run logs to, with its id in each."""


def save_checkpoint(
    folder: Path, model: nn.Module, optimizer: torch.optim.Optimizer | None, progress: Progress
) -> None:
    parts = nn.ModuleDict({"model": model, "optimizer": (states := nn.ModuleDict())})
    for index, state in (optimizer.state_dict()["state"] if optimizer else {}).items():
        states[str(index)] = nn.ParameterDict({k: nn.Parameter(v) for k, v in state.items()})
    metadata = {"graphcap": msgspec.json.encode(progress).decode()}
    save_module(folder / CHECKPOINT_FILE, parts, metadata)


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
        progress = msgspec.json.decode(read_metadata(path)["graphcap"], type=Progress)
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
        for key, moment in moments.items():
            if moment.shape not in ((), parameter.shape):
                raise damaged(path, "its optimizer's state does not fit the model")
            if moment.dim():  # The fused kernel takes it to have its parameter's strides.
                moments[key] = torch.empty_like(parameter).copy_(moment)
    return progress

"""What the training loop asks of a task."""

import logging
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.runs.base import Run
from graphcap.runs.names import NameAudit
from graphcap.runtime.distributed import batches
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import HOST

log = logging.getLogger(__name__)


class Objective[R: Run](nn.Module, ABC):
    """A module, so that DDP wraps the loss together with the model."""

    metric: str
    """The validation score that picks the best weights."""
    named_fields: ClassVar[tuple[str, ...]] = ("label",)
    """Those of a graph's fields that the task learns."""

    def __init__(self, run: R, store: Store) -> None:
        super().__init__()
        self.model, self.run, self.store = run.model, run, store
        self.examples = self.usable(store, "train")
        self.held_out = self.usable(store, "val")[: run.config.train.val_images]

    @classmethod
    def training_images(cls, store: Store) -> np.ndarray:
        if not len(indices := cls.usable(store, "train")):
            raise GraphcapError(f"{store.root} has no training images with {cls.needs(store)}.")
        return indices

    @staticmethod
    @abstractmethod
    def usable(store: Store, split: str) -> np.ndarray:
        """The images of a split that have what this task learns from."""

    @staticmethod
    @abstractmethod
    def needs(store: Store) -> str:
        """What those images have, and how to add it."""

    @classmethod
    @abstractmethod
    def new_run(cls, config: Any, store: Store, device: torch.device = HOST) -> R:
        """An untrained run, with the names and the open settings taken from the data.

        `device` is for any model that has to read the data first.
        """

    @classmethod
    def adapt(cls, run: R, store: Store) -> R:
        """A trained run, made ready to learn from other data. Refuses mostly unknown labels."""
        audit = NameAudit("The --init run", run.names, cls.named_fields)
        for part in batches(cls.training_images(store), 1024):
            audit.add(read_batch(store, part, features=False))
        for note in audit.notes(strict=True):
            log.warning(note)
        return run

    def check_start(self, init: bool) -> None:
        """Warns of data that a new run would learn badly, or refuses it."""

    @abstractmethod
    def load(self, indices: np.ndarray) -> Any:
        """These images as a batch on the CPU. It may run ahead, so it draws no random numbers."""

    @abstractmethod
    def forward(self, batch: Any, progress: float) -> tuple[Tensor, float]:
        """The mean loss of a batch on the device, and the count that it is a mean of.

        `progress` is in 0..1.
        """

    @abstractmethod
    def validate(self) -> dict[str, float]: ...

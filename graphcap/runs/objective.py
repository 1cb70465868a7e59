"""What the training loop asks of a task."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from torch import Tensor, nn

from graphcap.data.store import Store
from graphcap.runs.base import Run
from graphcap.runtime.errors import GraphcapError

R = TypeVar("R", bound=Run)


class Objective(nn.Module, ABC, Generic[R]):
    """A module, so that DDP wraps the loss together with the model."""

    metric: ClassVar[str]
    """The validation score that picks the best weights."""

    def __init__(self, run: R, store: Store) -> None:
        super().__init__()
        self.run, self.store, self.model = run, store, run.model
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
    def new_run(cls, config: Any, store: Store) -> R:
        """An untrained run, with the names and the open settings taken from the data."""

    def check_start(self, init: bool) -> None:
        """Warns of data that a new run would learn badly, or refuses it."""

    @abstractmethod
    def load(self, indices: np.ndarray) -> Any:
        """These images as a batch on the CPU. It may run ahead, so it draws no random numbers."""

    @abstractmethod
    def forward(self, batch: Any, progress: float) -> tuple[Tensor, float]:
        """The summed loss of a batch on the device, and the count to divide by.

        `progress` is in 0..1.
        """

    @abstractmethod
    def validate(self) -> dict[str, float]: ...

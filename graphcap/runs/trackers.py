"""Copies a run's log to TensorBoard, Weights & Biases or MLflow, through accelerate's trackers."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from uuid import uuid4

from graphcap.runs.checkpoint import Progress
from graphcap.runs.config import RunConfig
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import EVENTS_FOLDER, EVENTS_SUFFIX
from graphcap.runtime.settings import flatten

Track = Callable[[Mapping[str, float], int], None]
"""Logs values at a step."""


@contextmanager
def tracking(folder: Path, config: RunConfig, progress: Progress) -> Iterator[Track]:
    """Starts the trackers of `train.log_to`, or else those that the run has logged to so far.

    `progress.trackers` gets their ids, by which a resumed run continues the same logs.
    """
    if config.train.log_to is not None:
        progress.trackers = {name: progress.trackers.get(name) for name in config.train.log_to}
    trackers: list[Any] = []

    def track(values: Mapping[str, float], step: int) -> None:
        for tracker in trackers:
            tracker.log(dict(values), step=step)

    with ExitStack() as stack:
        if progress.trackers:
            stack.enter_context(_accelerate_state())
            stack.enter_context(redirect_stdout(sys.stderr))  # MLflow prints its links.
        for name in progress.trackers:
            try:
                trackers.append(_start(name, folder, config, progress))
            except Exception as error:  # Each library has errors of its own.
                raise GraphcapError(
                    f"Cannot log to {name}: {error}. Set it up, and continue with --resume. To do "
                    "without it, add --set 'train.log_to=[]'."
                ) from None
            stack.callback(trackers[-1].finish)
        yield track


def _start(name: str, folder: Path, config: RunConfig, progress: Progress) -> Any:
    from accelerate.tracking import MLflowTracker, TensorBoardTracker, WandBTracker

    title, earlier = str(folder).removesuffix(".unfinished"), progress.trackers[name]
    settings = dict(flatten(config.model_dump(mode="json", exclude_none=True)))
    if name == "tensorboard":
        # The steps after the checkpoint are about to run again.
        tracker = TensorBoardTracker(
            EVENTS_FOLDER, folder, purge_step=progress.step + 1, filename_suffix=EVENTS_SUFFIX
        )
    elif name == "wandb":
        progress.trackers[name] = own = earlier or uuid4().hex
        project = os.environ.get("WANDB_PROJECT", "graphcap")
        tracker = WandBTracker(
            project, id=own, name=title, config=settings, resume="allow", reinit="create_new"
        )
    else:
        tracker = MLflowTracker("graphcap", run_id=earlier, run_name=title, nested_run=True)
    tracker.main_process_only = False  # Only the first of graphcap's processes comes here.
    tracker.start()
    if name == "mlflow" and not earlier:
        progress.trackers[name] = tracker.tracker.info.run_id
        tracker.store_init_configuration(settings)
    return tracker


@contextmanager
def _accelerate_state() -> Iterator[None]:
    """The trackers need accelerate's global state. Unless the caller has one, it is lent."""
    from accelerate import PartialState
    from accelerate.utils import clear_environment

    with ExitStack() as stack:
        if not PartialState._shared_state:
            stack.callback(PartialState._reset_state)
            with clear_environment():  # Or it would set up a launcher's processes a second time.
                PartialState(cpu=True)
        yield

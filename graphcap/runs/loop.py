"""The one training loop."""

import json
import logging
import math
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphcap.runs.base import load_tensors
from graphcap.runs.checkpoint import Progress, load_checkpoint, save_checkpoint
from graphcap.runs.config import TrainConfig
from graphcap.runs.folder import LOG_FILE, WEIGHTS_FILE, damaged
from graphcap.runs.objective import Objective
from graphcap.runs.optimization import learning_rate, make_optimizer
from graphcap.runs.trackers import tracking
from graphcap.runtime.devices import autocast
from graphcap.runtime.distributed import is_first, rank_and_size, replicated, summed, wait_for_all
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.modes import seeded, set_seed
from graphcap.runtime.prefetch import prefetched
from graphcap.runtime.progress import progress_bar

log = logging.getLogger(__name__)

_LOG_EVERY = 50


class Trainer:
    """Continues the run in `folder` from its checkpoint, which a new run has too."""

    def __init__(self, objective: Objective, folder: Path) -> None:
        self.objective, self.folder = objective, folder
        self.rank, self.processes = rank_and_size()
        self.config: TrainConfig = objective.run.config.train
        self.model, self.device = objective.run.model, objective.run.device
        self.optimizer = make_optimizer(self.model, self.config)
        self.progress = load_checkpoint(folder, self.model, self.optimizer)
        self._check_best_weights()
        self.parallel = replicated(objective)
        self.steps_per_epoch = math.ceil(len(objective.examples) / self.config.batch_size)
        self.scheduled_steps = self.config.epochs * self.steps_per_epoch
        self._losses: list[torch.Tensor] = []
        self._order: tuple[int, np.ndarray] | None = None
        self._clock = time.perf_counter()

    def _check_best_weights(self) -> None:
        """They may never be bettered, and then the run would end without any."""
        if self.progress.best_step is not None:
            file = self.folder / WEIGHTS_FILE
            saved = load_tensors(file) if file.exists() else {}
            ours, theirs = (
                {key: tensor.shape for key, tensor in weights.items()}
                for weights in (self.model.state_dict(), saved)
            )
            if ours != theirs:
                raise damaged(file, "it does not fit the model" if saved else "it is missing")

    def _rewind_log(self) -> None:
        """Drops the steps that are about to run again."""
        with (self.folder / LOG_FILE).open("ab+") as file:
            file.seek(0)
            kept = file.read(self.progress.log_bytes).rfind(b"\n") + 1
            if kept < self.progress.log_bytes:
                log.warning(f"{file.name} is damaged, so the curves will lack some earlier steps.")
            self.progress.log_bytes = file.truncate(kept)

    def fit(self) -> Progress:
        with ExitStack() as stack:
            if is_first():
                known, config = dict(self.progress.trackers), self.objective.run.config
                self._track = stack.enter_context(tracking(self.folder, config, self.progress))
                if self.progress.trackers != known:
                    self._checkpoint()
            with seeded(self.config.seed, self.device):
                self._train()
        wait_for_all()
        return self.progress

    def _train(self) -> None:
        config, progress = self.config, self.progress
        limit = self.scheduled_steps if config.max_steps is None else config.max_steps
        last = min(self.scheduled_steps, limit)
        validate_every = config.validate_every or self.steps_per_epoch
        if is_first():
            self._rewind_log()
        if last == 0 and progress.best_step is None:
            self._validate(scheduled=False)
            self._checkpoint()

        batches = prefetched(self._load, range(progress.step, last), self.device)
        with closing(batches), progress_bar("Training", last, progress.step) as advance:
            while progress.step < last and not 0 < config.patience <= progress.stale:
                self._step(*next(batches))
                advance(1)
                scheduled = progress.step % validate_every == 0
                validating = scheduled or progress.step == last
                saving = validating or progress.step % config.checkpoint_every == 0
                if saving or progress.step % _LOG_EVERY == 0:
                    self._log_losses()
                if validating:
                    self._validate(scheduled)
                if saving:
                    self._checkpoint()
        if progress.step < last:
            log.info(f"Stopped early: no better score in {config.patience} validations.")

    def _load(self, step: int) -> tuple[Any, float]:
        """This process's share of a step's images, which depends on nothing else, and its weight.

        A process without images still takes part in DDP's exchange, with a weight of zero.
        """
        epoch, place = divmod(step, self.steps_per_epoch)
        if self._order is None or self._order[0] != epoch:
            shuffle = np.random.default_rng([self.config.seed, epoch])
            self._order = epoch, shuffle.permutation(self.objective.examples)
        size = self.config.batch_size
        share = self._order[1][place * size : (place + 1) * size][self.rank :: self.processes]
        indices = share if len(share) else self.objective.examples[:1]
        return self.objective.load(indices), float(len(share) > 0)

    def _step(self, batch: Any, weight: float) -> None:
        config, progress = self.config, self.progress
        entropy = np.random.SeedSequence([config.seed, progress.step, self.rank])
        set_seed(int(entropy.generate_state(1)[0]), self.device)
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(
                config, progress.step, self.steps_per_epoch, progress.decays
            )

        self.objective.train()
        with autocast(config.precision, self.device):
            loss, count = self.parallel(batch, progress.step / self.scheduled_steps)
        own = torch.stack([loss.detach().float(), torch.ones_like(loss, dtype=torch.float)])
        total_loss, total_count = summed(weight * count * own)
        # DDP averages gradients over processes, and the loss is a mean over the whole batch.
        (loss * (weight * self.processes * count * own[1] / total_count.clamp(min=1))).backward()
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), config.clip_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self._losses.append(torch.stack([total_loss / total_count.clamp(min=1), norm]))
        progress.step += 1

    def _log_losses(self) -> None:
        loss, norm = torch.stack(self._losses).mean(0).tolist()
        self._losses.clear()
        if not math.isfinite(loss + norm):
            raise GraphcapError(
                f"The loss or its gradient became NaN or infinite by step {self.progress.step}. "
                f"{self.folder} keeps its last good checkpoint. Try a lower train.learning_rate, "
                "or train.precision=fp32."
            )
        rate = self.optimizer.param_groups[0]["lr"]
        self._write("train", loss=loss, gradient_norm=norm, learning_rate=rate)

    def _validate(self, scheduled: bool) -> None:
        """Keeps the weights if they are the best so far, or if nothing can judge them."""
        progress, metric, scores = self.progress, self.objective.metric, {}
        if len(self.objective.held_out):
            self.objective.eval()
            with autocast(self.config.precision, self.device):
                scores = self.objective.validate()
            self._write("val", **scores)
        best = (progress.best or {}).get(metric)
        improved = metric not in scores or best is None or scores[metric] > best
        if improved:
            progress.best, progress.best_step, progress.stale = scores, progress.step, 0
            if is_first():
                self.objective.run.save_weights(self.folder)
        elif scheduled:
            progress.stale += 1
            progress.decays += progress.stale % self.config.decay_every == 0
        if is_first() and metric in scores:
            epoch, mark = progress.step / self.steps_per_epoch, " (best)" if improved else ""
            log.info(
                f"Epoch {epoch:.3g}, step {progress.step}: val {metric} {scores[metric]:.4g}{mark}"
            )

    def _write(self, split: str, /, **values: float) -> None:
        now = time.perf_counter()
        self.progress.seconds += now - self._clock
        self._clock = now
        if is_first():
            entry = {
                "step": self.progress.step,
                "seconds": round(self.progress.seconds, 1),
            } | values
            with (self.folder / LOG_FILE).open("ab") as file:
                file.write(json.dumps(entry).encode() + b"\n")
                self.progress.log_bytes = file.tell()
            self._track({f"{split}/{key}": values[key] for key in values}, self.progress.step)

    def _checkpoint(self) -> None:
        if is_first():
            save_checkpoint(self.folder, self.model, self.optimizer, self.progress)

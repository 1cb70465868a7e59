"""The one training loop."""

import json
import logging
import math
import time
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator

from graphcap.devices import autocast, reuse_freed_memory
from graphcap.errors import GraphcapError
from graphcap.progress import progress_bar
from graphcap.runs.base import save_tensors
from graphcap.runs.config import TrainConfig
from graphcap.runs.folder import LOG_FILE, WEIGHTS_FILE
from graphcap.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from graphcap.training.objective import Objective
from graphcap.training.optimization import learning_rate, make_optimizer

log = logging.getLogger(__name__)

_LOG_EVERY = 50


class Trainer:
    """Continues the run in `folder` from its checkpoint, which a new run has too."""

    def __init__(self, objective: Objective, folder: Path, accelerator: Accelerator) -> None:
        self.objective, self.folder, self.accelerator = objective, folder, accelerator
        self.config: TrainConfig = objective.run.config.train
        self.model, self.device = objective.run.model, objective.run.device
        self.optimizer = make_optimizer(self.model, self.config)
        self.progress = load_checkpoint(folder, self.model, self.optimizer)
        self.parallel = accelerator.prepare_model(objective)
        self.steps_per_epoch = math.ceil(len(objective.examples) / self.config.batch_size)
        self.scheduled_steps = self.config.epochs * self.steps_per_epoch
        self._losses: list[torch.Tensor] = []
        self._order: tuple[int, np.ndarray] | None = None
        self._clock = time.perf_counter()

    def fit(self) -> Progress:
        reuse_freed_memory()
        config, progress = self.config, self.progress
        limit = self.scheduled_steps if config.max_steps is None else config.max_steps
        last = min(self.scheduled_steps, limit)
        validate_every = config.validate_every or self.steps_per_epoch
        if self.accelerator.is_main_process:
            with (self.folder / LOG_FILE).open("ab") as file:
                file.truncate(progress.log_bytes)  # Those steps are about to run again.
        if last == 0 and progress.best_step is None:
            self._validate(scheduled=False)
            self._checkpoint()

        with progress_bar("Training", last, progress.step) as advance:
            while progress.step < last and not 0 < config.patience <= progress.stale:
                self._step()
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
        self.accelerator.wait_for_everyone()
        return progress

    def _batch(self) -> np.ndarray:
        """This process's share of the step's images. The split depends on nothing but the step."""
        epoch, place = divmod(self.progress.step, self.steps_per_epoch)
        if self._order is None or self._order[0] != epoch:
            shuffle = np.random.default_rng([self.config.seed, epoch])
            self._order = epoch, shuffle.permutation(self.objective.examples)
        size, accelerator = self.config.batch_size, self.accelerator
        batch = self._order[1][place * size : (place + 1) * size]
        return batch[accelerator.process_index :: accelerator.num_processes]

    def _step(self) -> None:
        config, progress, accelerator = self.config, self.progress, self.accelerator
        entropy = np.random.SeedSequence([config.seed, progress.step, accelerator.process_index])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(
                config, progress.step, self.steps_per_epoch, progress.decays
            )

        indices = self._batch()
        # A process without images still takes part in DDP's exchange, with a weight of zero.
        weight = float(len(indices) > 0)
        indices = indices if weight else self.objective.examples[:1]
        self.objective.train()
        with autocast(config.precision, self.device):
            loss, count = self.parallel(indices, progress.step / self.scheduled_steps)
        totals = weight * torch.stack([loss.detach().float(), loss.new_tensor(count).float()])
        total_loss, total_count = accelerator.reduce(totals, "sum")
        # DDP averages gradients over processes, and the loss is a mean over the whole batch.
        accelerator.backward(loss * (weight * accelerator.num_processes / total_count.clamp(min=1)))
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
        self._write(loss=loss, gradient_norm=norm, learning_rate=rate)

    def _validate(self, scheduled: bool) -> None:
        """Keeps the weights if they are the best so far, or if nothing can judge them."""
        progress, metric, scores = self.progress, self.objective.metric, {}
        if len(self.objective.held_out):
            self.objective.eval()
            with autocast(self.config.precision, self.device):
                scores = self.objective.validate()
            self._write(**scores)
        best = (progress.best or {}).get(metric)
        improved = metric not in scores or best is None or scores[metric] > best
        if improved:
            progress.best, progress.best_step, progress.stale = scores, progress.step, 0
            if self.accelerator.is_main_process:
                save_tensors(self.folder / WEIGHTS_FILE, self.model.state_dict())
        elif scheduled:
            progress.stale += 1
            progress.decays += progress.stale % self.config.decay_every == 0
        if self.accelerator.is_main_process and metric in scores:
            epoch, mark = progress.step / self.steps_per_epoch, " (best)" if improved else ""
            log.info(
                f"Epoch {epoch:.3g}, step {progress.step}: val {metric} {scores[metric]:.1f}{mark}"
            )

    def _write(self, **values: float) -> None:
        now = time.perf_counter()
        self.progress.seconds += now - self._clock
        self._clock = now
        if self.accelerator.is_main_process:
            entry = {
                "step": self.progress.step,
                "seconds": round(self.progress.seconds, 1),
            } | values
            with (self.folder / LOG_FILE).open("ab") as file:
                file.write(json.dumps(entry).encode() + b"\n")
                self.progress.log_bytes = file.tell()

    def _checkpoint(self) -> None:
        if self.accelerator.is_main_process:
            save_checkpoint(self.folder, self.model, self.optimizer, self.progress)

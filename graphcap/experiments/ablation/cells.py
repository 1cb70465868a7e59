"""One system with one seed: trained, scored, and kept until its config, data or code changes."""

import json
import shutil
import time
import traceback
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any

from graphcap.data.store import Store
from graphcap.encoders.sources import source_digest
from graphcap.errors import GraphcapError
from graphcap.experiments.ablation.grid import System
from graphcap.experiments.captions import CaptionTest
from graphcap.outputs import sole_writer, write_json
from graphcap.runs.config import CaptioningConfig
from graphcap.runs.ensemble import Ensemble
from graphcap.runs.folder import WEIGHTS_FILE, is_run
from graphcap.settings import override
from graphcap.training.train import train

_FINGERPRINT_FILE, _ERROR_FILE = "fingerprint.json", "error.txt"


@dataclass
class Cell:
    system: System
    seed: int
    data: Path
    split: str
    metrics: list[str]
    init: Path | None
    out: Path

    def __str__(self) -> str:
        return f"{self.system.name}, seed {self.seed}"

    @property
    def folder(self) -> Path:
        return self.out / "cells" / self.system.folder / f"seed-{self.seed}"

    @property
    def run(self) -> Path:
        return self.folder / "run"

    @property
    def values(self) -> dict[str, Any]:
        return override(self.system.values, {"train.seed": self.seed})

    @cached_property
    def fingerprint(self) -> str:
        config = CaptioningConfig.resolve(self.values).model_dump(
            exclude={"train": {"checkpoint_every"}}
        )
        manifest = Store(self.data).manifest
        inputs = [config, manifest.digest, manifest.extractor, source_digest(self.system.encoder)]
        digest = blake2b(json.dumps(inputs, sort_keys=True).encode(), digest_size=16)
        if self.init:
            digest.update((self.init / WEIGHTS_FILE).read_bytes())
        return digest.hexdigest()

    def _is_current(self) -> bool:
        file = self.folder / _FINGERPRINT_FILE
        try:
            return file.exists() and json.loads(file.read_bytes()) == self.fingerprint
        except Exception:  # Its plug-in no longer imports. Running the cell will say why.
            return False

    def result(self) -> dict[str, Any] | None:
        """Its scores on the split, if they still hold."""
        file = self.folder / f"{self.split}.json"
        result = json.loads(file.read_bytes()) if file.exists() and self._is_current() else None
        return result if result and set(self.metrics) <= set(result["metrics"]) else None

    def error(self) -> str | None:
        """The last line of its traceback, if it failed."""
        file = self.folder / _ERROR_FILE
        return (
            file.read_text(encoding="utf-8").strip().rpartition("\n")[2] if file.exists() else None
        )

    def fail(self, reason: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / _ERROR_FILE).write_text(reason, encoding="utf-8")

    def complete(self, device: str | None) -> None:
        """Does what is left to do, unless another process is at it. A failure is written down."""
        try:
            with sole_writer(self.folder):
                try:
                    if self.result() is None:
                        self._train_and_score(device)
                except (Exception, SystemExit) as error:
                    line = str(error).strip().partition("\n")[0]
                    self.fail(f"{traceback.format_exc()}\n{type(error).__name__}: {line}")
        except GraphcapError:
            return

    def _train_and_score(self, device: str | None) -> None:
        (self.folder / _ERROR_FILE).unlink(missing_ok=True)
        fingerprint, encoder = self.fingerprint, self.system.encoder
        if not self._is_current():
            shutil.rmtree(self.folder, ignore_errors=True)
            write_json(self.folder / _FINGERPRINT_FILE, fingerprint)
        resume = is_run(self.run)
        preset = None if resume else self.values
        trained = train(self.data, self.run, preset, encoder, (), resume, self.init, device=device)

        model, test = (
            Ensemble.load(self.run, device, encoder),
            CaptionTest([Store(self.data)], self.split),
        )
        start = time.perf_counter()
        captions = test.caption(model)
        seconds = time.perf_counter() - start
        scores = test.score(captions, self.metrics)
        result = {
            "metrics": self.metrics,
            "scores": scores.scores | test.grounding(captions),
            "notes": scores.notes + model.report_names(),
            "parameters": trained["parameters"],
            "training_seconds": trained["seconds"],
            "captions_per_second": len(captions) / seconds,
            "per_image": {key: values.tolist() for key, values in scores.per_image.items()},
            "captions": captions,
        }
        write_json(self.folder / f"{self.split}.json", result)

"""One system with one seed: trained, scored, and kept in a folder named by its fingerprint."""

import shutil
import time
import traceback
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.ensemble import Ensemble
from graphcap.data.store import Store
from graphcap.experiments.ablation.fingerprints import fingerprint, format_1_fingerprint
from graphcap.experiments.ablation.grid import System
from graphcap.experiments.ablation.parts import copied, map_parts, metric_parts, parts_of
from graphcap.experiments.ablation.scoring import Scoring
from graphcap.experiments.analysis import Outputs
from graphcap.experiments.captions import CaptionTest
from graphcap.experiments.training import train
from graphcap.runs.folder import is_run, read_json, read_manifest
from graphcap.runs.plug_ins import plug_ins
from graphcap.runs.saved_config import read_whole_config, write_config
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import RUN, output_folder, sole_writer, write_json
from graphcap.runtime.registry import names_code
from graphcap.runtime.settings import override

_ERROR_FILE, _BROKEN = "error.txt", "broken"
_FORMAT_1_FILE, _ADOPTED_FILE = "fingerprint.json", "adopted.json"


class Scored(TypedDict):
    """A cell's file for one split."""

    metrics: list[str]
    scores: dict[str, float]
    notes: list[str]
    parameters: int
    training_seconds: float
    captions_per_second: float
    per_image: dict[str, list[float]]
    captions: list[str]
    sentences: NotRequired[dict[str, list[float]]]
    parser: NotRequired[str | None]
    plug_ins: NotRequired[dict[str, list[str]]]
    """By a plug-in metric's fingerprint, the keys of its scores."""


@dataclass
class Cell:
    system: System
    seed: int
    data: Path
    split: str
    scoring: Scoring
    init: Path | None
    out: Path
    twin: "Cell | None" = None
    """A cell that trains the very same weights: the intact one, for the control `reversed`."""

    def __str__(self) -> str:
        return f"{self.system.name}, seed {self.seed}"

    @cached_property
    def folder(self) -> Path:
        cells, seed = self.out / "cells", f"seed-{self.seed}"
        own = cells / f"{self.system.folder}-{self.fingerprint[:12]}" / seed
        earlier = cells / self.system.folder / seed
        return earlier if earlier.exists() and not own.exists() and self._adopts(earlier) else own

    @property
    def run(self) -> Path:
        return self.folder / "run"

    @property
    def values(self) -> dict[str, Any]:
        return override(self.system.given, {"train.seed": self.seed})

    @cached_property
    def fingerprint(self) -> str:
        try:
            return fingerprint(self.values, self.data, self.init, self.system.state)
        except (Exception, SystemExit):  # Its plug-in does not import. Running it will say why.
            return _BROKEN

    def _adopts(self, folder: Path) -> bool:
        """Whether this is the cell that a study of format 1 left in `folder`.

        That has no record of graphcap's code, so it is tied to the code that first reads it.
        """
        if self.fingerprint == _BROKEN:
            return False
        if (folder / _ADOPTED_FILE).exists():
            return _read(folder / _ADOPTED_FILE, str, folder) == self.fingerprint
        if not is_run(folder / "run"):
            return False
        saved = _read(folder / _FORMAT_1_FILE, str, folder)
        if saved != format_1_fingerprint(self.values, self.data, self.init, folder / "run"):
            return False
        trained_with = read_manifest(folder / "run").versions.get("torch-geometric")
        if self.system.encoder.startswith("pyg:") and trained_with != version("torch-geometric"):
            return False
        with sole_writer(folder / _ADOPTED_FILE, wait=True):
            write_json(folder / _ADOPTED_FILE, self.fingerprint)
        return True

    def result(self) -> dict[str, Any] | None:
        """Its scores on the split, if it has all that are wanted."""
        if not (file := self.folder / f"{self.split}.json").exists():
            return None
        result = _read(file, Scored, file)
        columns = [*result["per_image"].values(), *result.get("sentences", {}).values()]
        if set(map(len, columns)) - {len(result["captions"])}:
            raise GraphcapError(f"{file} is damaged. Delete it, and run the command again.")
        return self.scoring.read(dict(result))

    def outputs(self) -> Outputs | None:
        """What it wrote for each image, if it has finished."""
        if not (result := self.result()):
            return None
        test, captions = CaptionTest([Store(self.data)], self.split), result["captions"]
        test.read_as(
            CaptioningConfig.resolve(read_whole_config(self.run)), test.store, test.indices
        )
        if (sentences := result.get("sentences")) is None:  # Format 1 kept none.
            sentences = test.score(captions, self.scoring.metrics.values()).sentences
        wanted = {key: sentences[key] for key in sentences if key in result["scores"]}
        return test.outputs(captions, wanted, test.grounding(captions).invented)

    def error(self) -> str | None:
        """The last line of its traceback, if it failed."""
        file = self.folder / _ERROR_FILE
        return (
            file.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            if file.exists()
            else None
        )

    def fail(self, reason: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / _ERROR_FILE).write_text(reason, encoding="utf-8")

    def find_parts(self) -> None:
        """Raises if this process does not know one of the names, without running a user's file."""
        metrics = metric_parts(self.scoring.metrics.values())
        for registry, name in [*parts_of(CaptioningConfig.resolve(self.values)), *metrics]:
            if not names_code(name) or name.startswith("__main__:"):
                registry.find(name)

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
        values = map_parts(copied, self.values)
        own = plug_ins(values)
        self._check_unchanged()
        if self.twin and not self.run.exists() and self.twin.result():
            self._copy_run(self.twin.run)
        resume = is_run(self.run)
        preset = None if resume else values
        trained = train(
            self.data, self.run, preset, overrides=own, resume=resume, init=self.init, device=device
        )
        self._check_unchanged()

        model = Ensemble.load(self.run, device, overrides=own)
        test = CaptionTest([Store(self.data)], self.split)
        start = time.perf_counter()
        captions = test.caption(model)
        seconds = time.perf_counter() - start
        scores = test.score(captions, self.scoring.metrics.values())
        self.scoring.require_tested(scores)
        result: Scored = {
            "metrics": list(self.scoring.metrics),
            "plug_ins": self.scoring.plug_in_keys(scores),
            "scores": scores.scores | test.grounding(captions).scores,
            "notes": [*scores.notes, *test.notes, *model.report_names()],
            "parameters": trained["parameters"],
            "training_seconds": trained["seconds"],
            "captions_per_second": len(captions) / seconds,
            "per_image": {key: values.tolist() for key, values in scores.per_image.items()},
            "captions": captions,
            "sentences": scores.sentences,
            "parser": scores.parser,
        }
        write_json(self.folder / f"{self.split}.json", result)

    def _copy_run(self, finished: Path) -> None:
        config = CaptioningConfig.resolve(read_whole_config(finished), {"control": "reversed"})
        with output_folder(self.run, RUN, overwrite=False) as draft:
            shutil.copytree(finished, draft, dirs_exist_ok=True)
            write_config(draft, config)

    def _check_unchanged(self) -> None:
        if fingerprint(self.values, self.data, self.init, self.system.state) != self.fingerprint:
            raise GraphcapError("Its code or data changed while the study ran. Run it again.")


def _read[T](file: Path, shape: type[T], culprit: Path) -> T:
    try:
        return read_json(file, shape)
    except GraphcapError:
        raise GraphcapError(
            f"{file} is missing or damaged. Delete {culprit}, and run the command again."
        ) from None

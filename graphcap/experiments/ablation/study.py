"""Plans an ablation, and runs what is left of it."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from graphcap.captioning.config import CaptioningConfig
from graphcap.data.store import Store, read_versioned
from graphcap.experiments.ablation.cells import Cell
from graphcap.experiments.ablation.comparison import compare
from graphcap.experiments.ablation.grid import System, Variations, make_systems, parse_variations
from graphcap.experiments.ablation.scoring import Scoring
from graphcap.experiments.ablation.workers import complete_cells
from graphcap.experiments.analysis import Outputs
from graphcap.experiments.captions import CaptionTest
from graphcap.experiments.evaluation import stored_recipe
from graphcap.experiments.overlap import training_overlap
from graphcap.experiments.request import starting_values
from graphcap.metrics.captions import with_graph_origin
from graphcap.metrics.per_image import Row
from graphcap.metrics.registry import Metrics
from graphcap.presets import overlay, preset_values
from graphcap.runs.base import load_tensors
from graphcap.runs.folder import WEIGHTS_FILE
from graphcap.runs.plug_ins import TRAINING_KEYS, plug_ins, require_offered
from graphcap.runs.saved_config import read_whole_config
from graphcap.runs.sources import plug_in_files
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.outputs import STUDY, sole_writer, write_json
from graphcap.runtime.settings import Overrides, override, parse_overrides, split_list

FORMAT_VERSION = 2
_AS_IN_FORMAT_1 = {"nodes": {"labels": "index", "attributes": False}}


def _listed(items: Any) -> list[Any]:
    return split_list(items) if isinstance(items, str) else [items] if callable(items) else [*items]


class Ablation:
    """Systems times seeds. Every cell sees the same batches for its seed, and the same steps.

    `graphcap.ablate` describes the arguments.
    """

    def __init__(
        self,
        data: str | Path,
        out: str | Path,
        encoders: Any = (),
        seeds: int = 3,
        vary: Variations = (),
        controls: str | Sequence[str] = (),
        preset: str | Path | None = None,
        overrides: Overrides = (),
        split: str = "val",
        baseline: str | None = None,
        metric: Any = "cider",
        metrics: Metrics = "bleu,rouge,cider",
        init: str | Path | None = None,
    ) -> None:
        if seeds < 1:
            raise GraphcapError("Give --seeds 1 or more. A test needs 2, and is weak under 3.")
        self.out, self.test = Path(out), CaptionTest([Store(data)], split)
        self.scoring, encoders = Scoring(metric, metrics, self.test), _listed(encoders)
        origin, changes = Path(init) if init else None, parse_overrides(overrides)
        base = starting_values(preset, origin)
        if base.get("task", "captioning") != "captioning":
            raise GraphcapError(f"An ablation compares single captioners, and {preset} is not one.")
        if origin:
            load_tensors(origin / WEIGHTS_FILE)  # One message, and not one for each cell.
            # Only the user may name code to import, never a run.
            offered = [*changes, *parse_variations(vary), *["encoder.name"] * bool(encoders)]
            offered += plug_ins(preset_values(preset or {}))
            require_offered(base, offered, origin, TRAINING_KEYS)
        base = override(base, {"train.patience": 0})  # Early stopping would make budgets unequal.
        if self._format_version() == 1:  # New cells must compare with those that it has.
            base = overlay(_AS_IN_FORMAT_1, base)
        first_seed = changes.pop("train.seed", 0)
        self.systems = make_systems(base, changes, encoders, vary, _listed(controls))
        names = [system.name for system in self.systems]
        self.baseline = baseline or names[0]
        if self.baseline not in names:
            raise unknown_name("baseline", self.baseline, names)
        # Seed by seed, so that a study that is cut short still covers every system.
        self.cells = [
            Cell(system, seed, Path(data), split, self.scoring, origin, self.out)
            for seed in range(first_seed, first_seed + seeds)
            for system in self.systems
        ]
        by_name = {(cell.system.name, cell.seed): cell for cell in self.cells}
        for cell in self.cells:
            if cell.system.intact and cell.system.given["control"] == "reversed":
                cell.twin = by_name[cell.system.intact, cell.seed]

    def run(self, devices: str | Sequence[str] = (), shard: str | None = None) -> dict[str, Any]:
        """Completes the cells and compares. The `shard` "2/8" is every eighth from the third."""
        cells = self.cells
        if shard:
            match = re.fullmatch(r"(\d+)/(\d+)", shard)
            if not match or int(match[1]) >= int(match[2]):
                raise GraphcapError(f"--shard {shard}: write I/N, with I from 0 to N - 1.")
            cells = cells[int(match[1]) :: int(match[2])]
        with self.lock():  # The jobs of an array start together.
            self._claim_folder()
        complete_cells([cell for cell in cells if cell.result() is None], _listed(devices))
        return self.result()

    def result(self) -> dict[str, Any]:
        where = {"split": self.test.split, "images": len(self.test.indices)}
        key = self.scoring.tested_key(next(filter(None, map(Cell.result, self.cells)), None))
        result = compare(self.systems, self.cells, self.baseline, key)
        # A system's seeds all train on the same images.
        runs = list({cell.system.name: cell.run for cell in self.cells if cell.result()}.values())
        store, configs = self.test.store, map(read_whole_config, runs)
        recipes = [stored_recipe(CaptioningConfig.resolve(config), store) for config in configs]
        overlap, notes = training_overlap(store, self.test.indices, runs, recipes)
        result |= {"training_overlap": overlap, "notes": result["notes"] + notes}
        return with_graph_origin(where | result, from_captions=self.test.from_captions)

    def outputs(self, system: System) -> list[Outputs]:
        """One for each of its finished seeds."""
        return [own for cell in self.cells if cell.system is system and (own := cell.outputs())]

    def per_image(self) -> list[Row]:
        """A row for each image of each finished cell."""
        return [
            {"system": cell.system.name, "seed": cell.seed} | row
            for cell in self.cells
            if (outputs := cell.outputs())
            for row in outputs.rows
        ]

    @property
    def inputs(self) -> list[Path]:
        """What the study reads, which no output may replace."""
        named = [name for system in self.systems for name in plug_ins(system.given).values()]
        return [self.test.store.root, *plug_in_files(*named, [*self.scoring.metrics.values()])]

    def file(self, name: str) -> Path:
        """The place of a table or page. Off val it names its split, so as to replace none."""
        path, split = self.out / name, self.test.split
        return path if split == "val" else path.with_stem(f"{path.stem}-{split}")

    def lock(self) -> AbstractContextManager[None]:
        """Guards the study's own files. Each cell has a lock of its own."""
        return sole_writer(self.out / STUDY.marker, wait=True)

    def _format_version(self) -> int | None:
        marker = self.out / STUDY.marker
        return read_versioned(marker, FORMAT_VERSION)["format_version"] if marker.exists() else None

    def _claim_folder(self) -> None:
        if self._format_version():
            return
        if any(self.out.glob("[!.]*")):
            raise GraphcapError(
                f"{self.out} has no {STUDY.marker}, so it holds other work than an ablation. "
                "Choose another folder."
            )
        write_json(self.out / STUDY.marker, {"format_version": FORMAT_VERSION})

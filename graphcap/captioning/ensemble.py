"""Captioning with one run, or with the late fusion of several."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphcap.captioning.config import FusionConfig
from graphcap.captioning.generation import Search
from graphcap.captioning.model import Captioner
from graphcap.data.store import Store
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runs import folder as files
from graphcap.runs.base import save_tensors
from graphcap.runs.folder import member_folder
from graphcap.runs.plug_ins import part_names, plug_ins
from graphcap.runs.saved_config import read_whole_config, write_config
from graphcap.runs.tasks import FUSION
from graphcap.runtime.distributed import batches, map_shared
from graphcap.runtime.prefetch import prefetched
from graphcap.runtime.progress import track
from graphcap.runtime.settings import Overrides, parse_overrides, split_list

BATCH_SIZE = 256


def write_fusion(folder: Path, config: FusionConfig) -> None:
    """The members' weights are in their own folders. The fusion's are the mixing weights."""
    files.write_manifest(folder, files.RunManifest(task=FUSION))
    write_config(folder, config)
    save_tensors(folder / files.WEIGHTS_FILE, {"weights": torch.tensor(config.weights)})


class Ensemble(Search):
    """The search of a run on disk, which may be the late fusion of several."""

    @classmethod
    def of(cls, run: Captioner, **search: Any) -> "Ensemble":
        """One run alone, maybe with other values for some of its search's keys."""
        return cls([run], [1.0], run.config.search.model_copy(update=search))

    @classmethod
    def load(
        cls,
        folder: str | Path,
        device: str | torch.device | None = None,
        encoder: Any = None,
        overrides: Overrides = (),
    ) -> "Ensemble":
        folder, changes = files.run_folder(folder), parse_overrides(overrides)
        if files.read_manifest(folder).task != FUSION:
            return cls.of(Captioner.load(folder, device, encoder, changes))
        own = {key: changes.pop(key) for key in ("weights",) if key in changes}
        search = {key: value for key, value in changes.items() if key.startswith("search.")}
        config = FusionConfig.resolve(read_whole_config(folder), own | search)
        folders = [member_folder(folder, place) for place in range(len(config.members))]
        members = [load_member(member, device, encoder, changes) for member in folders]
        return cls(members, config.weights, config.search)

    def caption_all(self, many: Iterable[Sequence[SceneGraph]]) -> list[str]:
        return [caption for graphs in many for caption in self.caption(graphs)]

    def caption_stored(
        self, stores: Sequence[Store], indices: Sequence[np.ndarray], audit: bool = True
    ) -> list[str]:
        """Captions images that each member reads from its own store, at its own indices."""

        def load(part: np.ndarray) -> list[SceneGraph]:
            sources = zip(self.members, stores, indices, strict=True)
            return self.accept([run.read(store, own[part]) for run, store, own in sources], audit)

        def work(share: np.ndarray) -> list[str]:
            loaded = prefetched(load, parts := batches(share, BATCH_SIZE), self.device)
            shown = track(loaded, "Captioning", len(parts))
            return [caption for inputs in shown for caption in self.write(inputs)]

        return map_shared(work, np.arange(len(indices[0])))

    def report_names(self, predicted: bool = False) -> list[str]:
        return [note for run in self.members for note in run.audit.report(predicted)]


def load_member(
    folder: Path, device: str | torch.device | None, encoder: Any, changes: dict[str, Any]
) -> Captioner:
    """One of several runs. Of the plug-ins that the user names, it takes only its own."""
    saved, changes = plug_ins(read_whole_config(folder)), dict(changes)
    for key in plug_ins(changes):
        offered = changes.pop(key)
        if isinstance(saved.get(key), list):
            changes[key] = offered
        elif key in saved and (part := _same_part(saved[key], offered)):
            changes[key] = part
    return Captioner.load(folder, device, encoder_for(folder, encoder), changes)


def encoder_for(folder: Path, encoder: Any) -> Any:
    return _same_part(read_whole_config(folder).get("encoder", {}).get("name", ""), encoder)


def _same_part(saved: str, offered: Any) -> Any:
    """Of a list of parts, or names with commas between, the saved one. Its file may have moved."""
    is_text = type(offered) is str and not offered.startswith("[")
    names = split_list(offered) if is_text else part_names(offered or [])
    same = [name for name in names if name.rpartition(":")[2] == saved.rpartition(":")[2]]
    return next((name for name in names if name == saved), next(iter(same), None))

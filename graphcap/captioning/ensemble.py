"""Captioning with one run, or with the late fusion of several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphcap.captioning.config import FusionConfig
from graphcap.captioning.run import CaptioningRun
from graphcap.data.store import Store
from graphcap.decoders.config import SearchConfig
from graphcap.decoders.search import LateFusion, beam_search
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runs import folder as files
from graphcap.runs.base import save_tensors
from graphcap.runs.folder import member_folder
from graphcap.runs.saved_config import read_whole_config, write_config
from graphcap.runs.tasks import FUSION
from graphcap.runtime.devices import autocast
from graphcap.runtime.distributed import batches, map_shared
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import prefetched, to_device
from graphcap.runtime.progress import track
from graphcap.runtime.settings import Overrides, parse_overrides
from graphcap.text.vocabulary import END

BATCH_SIZE = 128


def write_fusion(folder: Path, config: FusionConfig) -> None:
    """The members' weights are in their own folders. The fusion's are the mixing weights."""
    files.write_manifest(folder, files.RunManifest(task=FUSION))
    write_config(folder, config)
    save_tensors(folder / files.WEIGHTS_FILE, {"weights": torch.tensor(config.weights)})


@dataclass
class Ensemble:
    members: Sequence[CaptioningRun]
    weights: Sequence[float]
    search: SearchConfig

    def __post_init__(self) -> None:
        if len({member.words for member in self.members}) > 1:
            raise GraphcapError(
                "These runs have different vocabularies, so their words cannot be fused. "
                "Train them on the same captions, with the same `text.min_count`."
            )
        if len(self.weights) != len(self.members) or min(self.weights) < 0 or not any(self.weights):
            raise GraphcapError("Give `weights` one number, not negative, for each member.")

    @classmethod
    def of(cls, run: CaptioningRun, **search: Any) -> "Ensemble":
        """One run alone, maybe with other values for some of its search's keys."""
        return cls([run], [1.0], run.config.search.model_copy(update=search))

    @classmethod
    def load(
        cls,
        folder: str | Path,
        device: str | torch.device | None = None,
        encoder: str | None = None,
        overrides: Overrides = (),
    ) -> "Ensemble":
        folder, changes = Path(folder), parse_overrides(overrides)
        if files.read_manifest(folder).task != FUSION:
            return cls.of(CaptioningRun.load(folder, device, encoder, changes))
        own = {key: changes.pop(key) for key in ("weights",) if key in changes}
        search = {key: value for key, value in changes.items() if key.startswith("search.")}
        config = FusionConfig.resolve(read_whole_config(folder), own | search)
        members = [
            CaptioningRun.load(place, device, encoder_for(place, encoder), changes)
            for place in (member_folder(folder, n) for n in range(len(config.members)))
        ]
        return cls(members, config.weights, config.search)

    @property
    def device(self) -> torch.device:
        return self.members[0].device

    def accept(self, graphs: Sequence[SceneGraph], audit: bool = True) -> list[SceneGraph]:
        """A batch, given once for each member, as that member reads it."""
        return [run.accept(graph, audit) for run, graph in zip(self.members, graphs, strict=True)]

    @torch.no_grad()
    def search_words(self, inputs: Sequence[SceneGraph]) -> torch.Tensor:
        """[graphs, max_words] for accepted batches on the device. No objects give no words."""
        with autocast(self.search.precision, self.device):
            pairs = zip(self.members, inputs, strict=True)
            steppers = [run.model.start(graph) for run, graph in pairs]
            fused = LateFusion(steppers, [weight / sum(self.weights) for weight in self.weights])
            words = beam_search(fused, inputs[0].num_graphs, self.search, self.device)
        has_objects = torch.stack([graph.ptr.diff() > 0 for graph in inputs]).any(0)
        return words.masked_fill(~has_objects[:, None], END)

    def _write(self, inputs: Sequence[SceneGraph]) -> list[str]:
        return list(map(self.members[0].vocabulary.decode, self.search_words(inputs).tolist()))

    def caption(self, graphs: Sequence[SceneGraph]) -> list[str]:
        """Captions a batch, given once for each member."""
        return self._write(to_device(self.accept(graphs), self.device))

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
            return [caption for inputs in shown for caption in self._write(inputs)]

        return map_shared(work, np.arange(len(indices[0])))

    def report_names(self, predicted: bool = False) -> list[str]:
        return [note for run in self.members for note in run.audit.report(predicted)]


def encoder_for(folder: Path, encoder: str | None) -> str | None:
    """Of several encoders separated by commas, the one that this member was trained with."""
    saved = read_whole_config(folder).get("encoder", {}).get("name", "")
    offered = encoder.split(",") if encoder else []
    same = [name for name in offered if name.rpartition(":")[2] == saved.rpartition(":")[2]]
    return saved if saved in offered else next(iter(same), None)

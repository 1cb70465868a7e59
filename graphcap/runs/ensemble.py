"""Captioning with one run, or with the late fusion of several."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from graphcap.data.store import Store
from graphcap.decoders.config import SearchConfig
from graphcap.decoders.search import LateFusion, beam_search
from graphcap.distributed import batches, map_shared
from graphcap.errors import GraphcapError
from graphcap.graph.scene_graph import SceneGraph
from graphcap.presets import read_toml
from graphcap.progress import track
from graphcap.runs import folder as files
from graphcap.runs.base import save_tensors, write_config
from graphcap.runs.captioning import CaptioningRun
from graphcap.runs.config import FusionConfig
from graphcap.settings import Overrides, parse_overrides
from graphcap.text.vocabulary import END

BATCH_SIZE = 128
FUSION_TASK = "late-fusion"


def member_folder(folder: Path, place: int) -> Path:
    return folder / files.MEMBERS_FOLDER / str(place)


def write_fusion(folder: Path, config: FusionConfig) -> None:
    """The members' weights are in their own folders. The fusion's are the mixing weights."""
    files.write_manifest(folder, files.RunManifest(task=FUSION_TASK))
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
    def of(cls, run: CaptioningRun) -> "Ensemble":
        return cls([run], [1.0], run.config.search)

    @classmethod
    def load(
        cls,
        folder: str | Path,
        device: str | torch.device | None = None,
        encoder: str | None = None,
        overrides: Overrides = (),
    ) -> "Ensemble":
        folder, changes = Path(folder), parse_overrides(overrides)
        if files.read_manifest(folder).task != FUSION_TASK:
            return cls.of(CaptioningRun.load(folder, device, encoder, changes))
        own = {key: changes.pop(key) for key in ("weights",) if key in changes}
        search = {key: value for key, value in changes.items() if key.startswith("search.")}
        config = FusionConfig.resolve(read_toml(folder / files.CONFIG_FILE), own | search)
        members = [
            CaptioningRun.load(place, device, encoder_for(place, encoder), changes)
            for place in (member_folder(folder, n) for n in range(len(config.members)))
        ]
        return cls(members, config.weights, config.search)

    @torch.no_grad()
    def search_words(self, inputs: Sequence[SceneGraph]) -> torch.Tensor:
        """[graphs, max_words] for a batch as each member accepted it. No objects give no words."""
        steppers = [run.model.start(graph) for run, graph in zip(self.members, inputs, strict=True)]
        fused = LateFusion(steppers, [weight / sum(self.weights) for weight in self.weights])
        words = beam_search(fused, inputs[0].num_graphs, self.search, self.members[0].device)
        has_objects = torch.stack([graph.ptr.diff() > 0 for graph in inputs]).any(0)
        return words.masked_fill(~has_objects[:, None], END)

    def caption(self, graphs: Sequence[SceneGraph], audit: bool = True) -> list[str]:
        """Captions a batch, given once for each member."""
        inputs = [run.accept(graph, audit) for run, graph in zip(self.members, graphs, strict=True)]
        return list(map(self.members[0].vocabulary.decode, self.search_words(inputs).tolist()))

    def caption_each(self, images: Sequence[Sequence[SceneGraph]]) -> list[str]:
        """Captions images, each given as one graph per member."""
        captions = []
        for start in range(0, len(images), BATCH_SIZE):
            members = zip(*images[start : start + BATCH_SIZE], strict=True)
            captions += self.caption([SceneGraph.collate(graphs) for graphs in members])
        return captions

    def caption_stored(
        self, stores: Sequence[Store], indices: Sequence[np.ndarray], audit: bool = True
    ) -> list[str]:
        """Captions images that each member reads from its own store, at its own indices."""

        def work(share: np.ndarray) -> list[str]:
            captions = []
            for part in track(chunks := batches(share, BATCH_SIZE), "Captioning", len(chunks)):
                inputs = zip(self.members, stores, indices, strict=True)
                captions += self.caption([r.read(s, rows[part]) for r, s, rows in inputs], audit)
            return captions

        return map_shared(work, np.arange(len(indices[0])))

    def report_names(self, predicted: bool = False) -> list[str]:
        return [note for run in self.members for note in run.audit.report(predicted)]


def encoder_for(folder: Path, encoder: str | None) -> str | None:
    """Of several encoders separated by commas, the one that this member was trained with."""
    saved = read_toml(folder / files.CONFIG_FILE).get("encoder", {}).get("name", "")
    offered = encoder.split(",") if encoder else []
    same = [name for name in offered if name.rpartition(":")[2] == saved.rpartition(":")[2]]
    return saved if saved in offered else next(iter(same), None)

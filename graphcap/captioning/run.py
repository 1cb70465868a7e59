"""A captioner with its vocabulary, and all it needs to read graphs from elsewhere."""

from functools import cached_property
from pathlib import Path

import numpy as np

from graphcap.captioning.config import CaptionerConfig, CaptioningConfig
from graphcap.captioning.model import Captioner
from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.encoders.registry import names_code
from graphcap.graph.pruning import prune
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runs.base import Run
from graphcap.runs.names import NameAudit
from graphcap.runtime.errors import GraphcapError
from graphcap.text.tokenizer import get_tokenizer
from graphcap.text.vocabulary import SPECIAL_WORDS, Vocabulary


def uses_relations(config: CaptionerConfig) -> bool:
    """Without an encoder, only edge-as-node lets the relations reach the decoder."""
    if config.encoder.name == "none":
        return "edge-as-node" in (config.view, config.second_view)
    return any(view.uses_relations for view in config.views())


def require_graphs(config: CaptionerConfig, store: Store, indices: np.ndarray) -> None:
    """Refuses images that lack what the model reads. An image never annotated is not empty."""
    again = f"graphcap prepare --graphs {store.root}"
    needs = {"objects": f"`{again} --images PHOTOS --out NEW`, or another --graphs file"}
    if uses_relations(config):
        needs["relations"] = (
            f"`{again} --relations bundled --out NEW` (or a relation run of your own), leave those "
            "images out with `prepare --set keep=relations`, or train with `--set view=spatial`"
        )
    for what, cure in needs.items():
        if lacking := int((~store.column(f"has_{what}")[indices]).sum()):
            raise GraphcapError(
                f"This model reads {what}, which {store.root} lacks for {lacking:,} of these "
                f"{len(indices):,} images. Add them with {cure}."
            )


class CaptioningRun(Run[CaptioningConfig, Captioner]):
    task = "captioning"
    config_type = CaptioningConfig

    def build_model(self) -> Captioner:
        return Captioner(self.config, self.names, self.manifest.feature_width, len(self.words))

    @classmethod
    def check_encoder(cls, config: CaptioningConfig, encoder: str | None, folder: Path) -> None:
        saved = config.encoder.name
        if not names_code(saved):
            if encoder not in (None, saved):
                raise GraphcapError(
                    f"{folder} was trained with the encoder {saved}. Drop --encoder."
                )
        elif encoder is None:
            raise GraphcapError(
                f"{folder} was trained with an encoder from outside graphcap, and loading a run "
                f"never imports code by itself. If you trust it, add: --encoder {saved}"
            )
        else:
            config.encoder.name = encoder

    def keep_commonest_words(self) -> None:
        """Applies `text.commonest`. The vocabulary is in order of frequency."""
        size = len(SPECIAL_WORDS) + (self.config.text.commonest or len(self.words))
        if size >= len(self.words):
            return
        weights = self.model.state_dict()
        for name in ("embedding.weight", "output.weight", "output.bias"):
            weights[f"decoder.{name}"] = weights[f"decoder.{name}"][:size]
        self.words = self.words[:size]
        self.model = self.build_model().to(self.device)
        self.model.load_state_dict(weights)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.words, get_tokenizer(self.config.text.tokenizer))

    @cached_property
    def audit(self) -> NameAudit:
        fields = ["label"] if "labels" in (self.config.nodes.inputs or ()) else []
        fields += ["edge_type"] if uses_relations(self.config) else []
        return NameAudit("The captioner", self.names, fields)

    def check_store(self, store: Store, indices: np.ndarray) -> None:
        require_graphs(self.config, store, indices)
        self.check_features(store, indices)

    def read(self, store: Store, indices: np.ndarray) -> SceneGraph:
        return read_batch(store, indices, features=self.manifest.extractor is not None)

    def accept(self, graph: SceneGraph, audit: bool = False) -> SceneGraph:
        """A batch from any source as the model reads it: pruned, and with this run's labels."""
        graph = prune(graph, self.config.pruning)
        if audit:
            self.audit.add(graph)
        return graph.relabel(self.names)

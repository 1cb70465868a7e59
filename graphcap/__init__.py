"""Photos to scene graphs to captions, on PyTorch Geometric."""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphcap.captioning.encoder_checks import check_encoder as check_encoder
    from graphcap.captioning.model import Captioner as Captioner
    from graphcap.commands.ablate import ablate as ablate
    from graphcap.commands.caption import caption as caption
    from graphcap.commands.caption import detect as detect
    from graphcap.commands.evaluate import evaluate as evaluate
    from graphcap.commands.grid import grid as grid
    from graphcap.commands.listings import list_encoders as list_encoders
    from graphcap.commands.listings import list_presets as list_presets
    from graphcap.commands.listings import read_preset as read_preset
    from graphcap.commands.score import score as score
    from graphcap.commands.show import show as show
    from graphcap.concepts.run import ConceptRun as ConceptRun
    from graphcap.data.dataset import SceneGraphDataset as SceneGraphDataset
    from graphcap.decoders.registry import register_decoder as register_decoder
    from graphcap.encoders.contract import Encoded as Encoded
    from graphcap.encoders.registry import register_encoder as register_encoder
    from graphcap.experiments.training import train as train
    from graphcap.experiments.tuning import fuse as fuse
    from graphcap.experiments.tuning import tune as tune
    from graphcap.graph.labels import Labels as Labels
    from graphcap.graph.scene_graph import SceneGraph as SceneGraph
    from graphcap.graph.transforms import register_transform as register_transform
    from graphcap.graph.transforms import register_view as register_view
    from graphcap.metrics import register_metric as register_metric
    from graphcap.parsing.parser import Parser as Parser
    from graphcap.parsing.parser import parse as parse
    from graphcap.pipeline import Pipeline as Pipeline
    from graphcap.preparation.prepare import prepare as prepare
    from graphcap.preparation.relink import relink as relink
    from graphcap.report.attention import draw_attention as draw_attention
    from graphcap.report.picture import draw as draw
    from graphcap.runs.export import export as export
    from graphcap.runtime.errors import GraphcapError as GraphcapError

__version__ = "0.1.0"

# Importing PyG sets this off, and there is nothing that a user could do about it.
warnings.filterwarnings("ignore", "`torch.jit.script` is (deprecated|not supported)")

# Loaded on first use, so that `import graphcap` does not wait for torch.
_HOMES = {
    "Captioner": "captioning.model",
    "ConceptRun": "concepts.run",
    "Encoded": "encoders.contract",
    "GraphcapError": "runtime.errors",
    "Labels": "graph.labels",
    "Parser": "parsing.parser",
    "Pipeline": "pipeline",
    "SceneGraph": "graph.scene_graph",
    "SceneGraphDataset": "data.dataset",
    "ablate": "commands.ablate",
    "caption": "commands.caption",
    "check_encoder": "captioning.encoder_checks",
    "detect": "commands.caption",
    "draw": "report.picture",
    "draw_attention": "report.attention",
    "evaluate": "commands.evaluate",
    "export": "runs.export",
    "fuse": "experiments.tuning",
    "list_encoders": "commands.listings",
    "list_presets": "commands.listings",
    "parse": "parsing.parser",
    "prepare": "preparation.prepare",
    "read_preset": "commands.listings",
    "register_decoder": "decoders.registry",
    "register_encoder": "encoders.registry",
    "register_metric": "metrics",
    "register_transform": "graph.transforms",
    "register_view": "graph.transforms",
    "relink": "preparation.relink",
    "score": "commands.score",
    "grid": "commands.grid",
    "show": "commands.show",
    "train": "experiments.training",
    "tune": "experiments.tuning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'graphcap' has no attribute {name!r}")
    return getattr(import_module(f"graphcap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})

"""Photos to scene graphs to captions, on PyTorch Geometric."""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphcap.captioning.model import Captioner as Captioner
    from graphcap.data.dataset import SceneGraphDataset as SceneGraphDataset
    from graphcap.encoders.checks import check_encoder as check_encoder
    from graphcap.encoders.contract import Encoded as Encoded
    from graphcap.encoders.registry import register_encoder as register_encoder
    from graphcap.experiments.evaluation import evaluate as evaluate
    from graphcap.experiments.training import train as train
    from graphcap.graph.labels import Labels as Labels
    from graphcap.graph.scene_graph import SceneGraph as SceneGraph
    from graphcap.metrics.results import score as score
    from graphcap.pipeline import Pipeline as Pipeline
    from graphcap.preparation.prepare import prepare as prepare
    from graphcap.report.ablation import ablate as ablate
    from graphcap.report.attention import draw_attention as draw_attention
    from graphcap.report.picture import draw as draw
    from graphcap.report.picture import show as show
    from graphcap.runtime.errors import GraphcapError as GraphcapError

__version__ = "0.1.0"

# Importing PyG sets this off, and there is nothing that a user could do about it.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")

# Loaded on first use, so that `import graphcap` does not wait for torch.
_HOMES = {
    "Captioner": "captioning.model",
    "Encoded": "encoders.contract",
    "GraphcapError": "runtime.errors",
    "Labels": "graph.labels",
    "Pipeline": "pipeline",
    "SceneGraph": "graph.scene_graph",
    "SceneGraphDataset": "data.dataset",
    "ablate": "report.ablation",
    "check_encoder": "encoders.checks",
    "draw": "report.picture",
    "draw_attention": "report.attention",
    "evaluate": "experiments.evaluation",
    "prepare": "preparation.prepare",
    "register_encoder": "encoders.registry",
    "score": "metrics.results",
    "show": "report.picture",
    "train": "experiments.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'graphcap' has no attribute {name!r}")
    return getattr(import_module(f"graphcap.{_HOMES[name]}"), name)

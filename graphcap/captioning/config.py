"""The config of a captioner, and of the late fusion of several."""

from typing import Literal

from pydantic import Field

from graphcap.captioning.embedding import NodeConfig
from graphcap.decoders.config import DecoderConfig, SearchConfig
from graphcap.encoders.registry import EncoderConfig
from graphcap.graph.controls import Control
from graphcap.graph.pruning import Pruning
from graphcap.graph.views import View, ViewName, make_view
from graphcap.runs.config import RunConfig
from graphcap.runtime.settings import Settings
from graphcap.text.tokenizer import TokenizerName


class CaptionerConfig(Settings):
    view: ViewName | None = None
    """By default `scene` where the data has relations, and otherwise `spatial`."""
    second_view: ViewName | None = None
    """Adds a second branch, for early fusion."""
    fusion: Literal["before-attention", "after-attention"] = "before-attention"
    control: Control | None = None
    """Destroys the view's edges, in training and after."""
    nodes: NodeConfig = Field(default_factory=NodeConfig)
    encoder: EncoderConfig = Field(default_factory=EncoderConfig)
    decoder: DecoderConfig = Field(default_factory=DecoderConfig)

    def views(self) -> list[View]:
        names = filter(None, (self.view, self.second_view))
        return [make_view(name, self.nodes.attributes) for name in names]


class TextConfig(Settings):
    tokenizer: TokenizerName = "unicode"
    """`latin` folds accents, so that "café" is "cafe", and suits only the Latin alphabet."""
    min_count: int = Field(default=5, ge=1)
    """Rarer words become the unknown word. Data under 1,000 captions keeps all its words."""
    commonest: int | None = Field(default=None, ge=1)
    """Keep only this many words, of an `--init` run's too. Fewer words make each step faster."""
    max_words: int = Field(default=20, ge=1)
    """Longer training captions are cut. If not given, it and `search.max_words` grow to fit
    captions of which over 5% are longer."""


class LossConfig(Settings):
    name: Literal["cross-entropy", "self-critical"] = "cross-entropy"
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    scheduled_sampling: float = Field(default=0.0, ge=0, le=1)
    """The probability of feeding the model its own word, reached linearly by the last epoch."""
    baseline: Literal["greedy", "leave-one-out"] = "leave-one-out"
    samples: int = Field(default=5, ge=1)
    temperature: float = Field(default=1.0, gt=0)
    """Under 1, self-critical samples stay nearer to the captions that search would find."""


class CaptioningConfig(CaptionerConfig, RunConfig):
    task: Literal["captioning"] = "captioning"
    text: TextConfig = Field(default_factory=TextConfig)
    loss: LossConfig = Field(default_factory=LossConfig)
    search: SearchConfig = Field(default_factory=SearchConfig)
    pruning: Pruning = Field(default_factory=Pruning)


class FusionConfig(Settings):
    """Late fusion. `train` trains each member as a run of its own, and passes all other keys on."""

    task: Literal["late-fusion"] = "late-fusion"
    members: list[str] = Field(default_factory=list)
    weights: list[float] = Field(default_factory=list)
    search: SearchConfig = Field(default_factory=SearchConfig)

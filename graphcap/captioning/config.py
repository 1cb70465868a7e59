"""The config of a captioner, and of the late fusion of several."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from graphcap.captioning.embedding import NodeConfig
from graphcap.decoders.registry import DecoderConfig
from graphcap.encoders.registry import EncoderConfig
from graphcap.graph.controls import Control
from graphcap.graph.pruning import Pruning
from graphcap.graph.transforms import VIEWS
from graphcap.metrics.table import table_name
from graphcap.runs.config import RunConfig, TrainConfig
from graphcap.runs.folder import run_folder
from graphcap.runtime.registry import PartName
from graphcap.runtime.settings import LISTED, Precision, Settings
from graphcap.text.tokenizer import TokenizerName

MetricName = Annotated[PartName, AfterValidator(table_name)]


class CaptionTrainConfig(TrainConfig):
    metric: MetricName | None = None
    """The validation metric that picks a captioner's best weights. By default `cider`, and in
    self-critical training the reward."""


class SearchConfig(Settings):
    beam_size: int = Field(default=3, ge=1)
    """1 is greedy search."""
    max_words: int = Field(default=20, ge=1)
    """The longest caption. Unless set, training raises it as it does `text.max_words`."""
    no_repeat: int = Field(default=0, ge=0)
    """Never write a run of this many words twice. 0 allows any."""
    length_penalty: float = Field(default=0.0, ge=0)
    """Finished captions are ranked by log-probability / length ** length_penalty."""
    precision: Precision = "fp32"
    """bf16 is faster, but its rounding lets a graph's neighbours in a batch change its caption."""


class TextConfig(Settings):
    tokenizer: TokenizerName = "unicode"
    """`latin` folds accents, so that "café" is "cafe", and suits only the Latin alphabet."""
    min_count: int = Field(default=5, ge=1)
    """Rarer words become the unknown word. Data under 1,000 captions keeps all its words."""
    pieces: bool | None = None
    """Spell rarer words in pieces, so that none is unknown. By default, as `text.copying`."""
    copying: bool | None = None
    """The decoder can copy the words of a node's label, even one that it never saw. By default a
    built-in decoder does, unless the graphs are a detector's: boxes of at most 200 classes."""
    commonest: int | None = Field(default=None, ge=1)
    """Keep only this many words, of an `--init` run's too. Fewer words make each step faster."""
    max_words: int = Field(default=20, ge=1)
    """Longer training captions are cut. If not given, it and `search.max_words` grow to fit
    captions of which over 5% are longer."""


class LossConfig(Settings):
    name: Literal["cross-entropy", "self-critical"] = "cross-entropy"
    """Self-critical training needs `--init`."""
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    """For cross-entropy."""
    sampled_words: int = Field(default=0, ge=0)
    """In training, a built-in decoder's softmax sums over the batch's words, this many of the
    commonest and a sample of as many others. It sums over all words at 0, with label smoothing, and
    in a vocabulary of under four times as many."""
    renaming: float = Field(default=0.1, ge=0, le=1)
    """With `text.copying`, the share of labels that get another name in graph and captions."""
    chaining: float = Field(default=0.0, ge=0, le=1)
    """The share of pairs of short training graphs that are joined, with their English captions."""
    scheduled_sampling: float = Field(default=0.0, ge=0, le=1)
    """The probability of feeding the model its own word, reached linearly by the last epoch."""
    reward: MetricName = "cider"
    """What self-critical training maximises: a metric that needs no Java, a sum such as
    `cider+0.5*faithfulness`, or a plug-in metric."""
    baseline: Literal["greedy", "leave-one-out"] = "leave-one-out"
    """For self-critical training."""
    samples: int = Field(default=5, ge=1)
    """Captions drawn per image in self-critical training."""
    temperature: float = Field(default=1.0, gt=0)
    """Under 1, self-critical samples stay nearer to the captions that search would find."""


class Lesson(Settings):
    graphs: Literal["given", "predicted", "sparse", "edited", "parsed", "doubted", "merged"] = (
        "given"
    )
    """The store's own; the concept model's, whole, cut to a few objects or with a user's edits;
    each caption's, as written or with a prediction's scores; or an image's captions' together."""
    share: float = Field(default=1.0, ge=0)
    """Of the steps, relative to the other lessons'."""
    reward: MetricName | None = None
    """As `loss.reward`. Without one, the lesson keeps cross-entropy in self-critical training."""
    renaming: float = Field(default=0.0, ge=0, le=1)
    """As `loss.renaming`, for this lesson alone."""
    chaining: float = Field(default=0.0, ge=0, le=1)
    """Likewise."""
    damage: float = Field(default=0.0, ge=0, le=1)
    """The share of relations and attributes that the graph loses, so that `faithfulness` has
    plausible facts to punish. A third of those relations get another's predicate instead."""


def _has_a_share(lessons: dict[str, Lesson]) -> dict[str, Lesson]:
    if not any(lesson.share for lesson in lessons.values()):
        raise ValueError("give a lesson with a share above 0")
    return lessons


class MixConfig(Settings):
    concepts: str = "bundled"
    """The concept run that predicts graphs. The captioner carries it, and uses it on photos. Unless
    set, one that the `--init` run carries is kept."""
    lessons: Annotated[dict[str, Lesson], AfterValidator(_has_a_share)]
    """Under any names."""

    @property
    def concept_run(self) -> Path:
        return run_folder(self.concepts, "concepts").resolve()


class CaptioningConfig(RunConfig):
    task: Literal["captioning"] = "captioning"
    view: PartName | None = None
    """`semantic`, `spatial`, `scene`, `edge-as-node` or a plug-in. By default `edge-as-node` where
    most images have no boxes, `scene` where most have relations too, and otherwise `spatial`."""
    second_view: PartName | None = None
    """Adds a second branch, for early fusion."""
    fusion: Literal["before-attention", "after-attention"] = "before-attention"
    """How two branches join."""
    control: Control | None = None
    """Destroys the view's edges, in training and after. `reversed` turns them around only after."""
    boxes: Literal["all", "some", "none"] | None = None
    """Which objects have a box in training. With `all`, one without is taken to be large and
    central. With `none`, boxes are ignored."""
    transforms: Annotated[list[PartName], LISTED] = Field(default_factory=list)
    """Applied to each graph after the view, such as `pyg:AddRandomWalkPE[walk_length=8]`, or
    `spatial-edges`, which adds Yao's between the objects that have a box."""
    edge_attr: bool = True
    """Embed the edges' labels for a plug-in encoder, as `graph.edge_attr`."""
    allow_missing: bool = False
    """Read an image that lacks relations or region features as having none, and count it. `train`
    turns it on where it chooses an input that a few images lack."""
    needs_relations: bool | None = None
    """False takes boxes without relations as they are. Otherwise a model that reads relations
    predicts them, or refuses."""
    mix: MixConfig | None = None
    """Train on several kinds of graph, made from the store's boxes, captions and photos. `--init`
    does not inherit it."""
    train: CaptionTrainConfig = Field(default_factory=CaptionTrainConfig)
    nodes: NodeConfig = Field(default_factory=NodeConfig)
    encoder: EncoderConfig = Field(default_factory=EncoderConfig)
    decoder: DecoderConfig = Field(default_factory=DecoderConfig)
    text: TextConfig = Field(default_factory=TextConfig)
    loss: LossConfig = Field(default_factory=LossConfig)
    search: SearchConfig = Field(default_factory=SearchConfig)
    pruning: Pruning = Field(default_factory=Pruning)

    @property
    def views(self) -> list[str]:
        return [view for view in (self.view, self.second_view) if view]

    def uses_relations(self, has_any: bool = True) -> bool:
        """A view of the user's own is taken to use them, if the training data `has_any`."""
        reads_edges = self.encoder.name != "none" or bool(self.transforms)
        return any(
            VIEWS.find(view).uses_relations and (reads_edges or view.startswith("edge-as-node"))
            if VIEWS.is_built_in(view)
            else has_any
            for view in self.views
        )

    def requires_relations(self, has_any: bool) -> bool:
        """Whether graphs that were never given relations are refused."""
        return self.needs_relations is not False and self.uses_relations(has_any)

    @property
    def reads_attributes(self) -> bool:
        as_nodes = self.nodes.attributes and "edge-as-node" in self.views
        return as_nodes or "attributes" in (self.nodes.inputs or ())

    @property
    def reads_boxes(self) -> bool:
        if self.boxes == "none":
            return False
        built_in = [VIEWS.find(view) for view in self.views if VIEWS.is_built_in(view)]
        if "geometry" in (self.nodes.inputs or ()) or self.encoder.name == "graph-transformer":
            return True
        return self.encoder.name != "none" and any(view.uses_boxes for view in built_in)


class FusionConfig(Settings):
    """Late fusion. `train` trains each member as a run of its own, and passes all other keys on."""

    task: Literal["late-fusion"] = "late-fusion"
    members: Annotated[list[str], LISTED] = Field(default_factory=list)
    """Presets, or the runs that were fused."""
    weights: list[float] = Field(default_factory=list)
    """One for each member."""
    search: SearchConfig = Field(default_factory=SearchConfig)

"""What the verbs return. A result has only the scores that were asked for and could be had."""

from collections.abc import Mapping
from typing import Any

from graphcap.runtime.results import AttributeDict


class TrainResult(AttributeDict):
    run: str
    """The run's folder."""
    steps: int
    seconds: float
    parameters: int
    best_step: int | None
    """The step whose weights the run keeps."""
    val: dict[str, float] | None
    """The validation scores at that step."""
    graphs_from_captions: bool
    members: list["TrainResult"]
    """In a late fusion, in place of `best_step` and `val`."""


class ScoreResult(AttributeDict):
    """Caption metrics on the papers' scale. A plug-in's scores are under their own keys."""

    bleu_1: float
    bleu_2: float
    bleu_3: float
    bleu_4: float
    meteor: float
    rouge_l: float
    cider_d: float
    spice: float
    graph_f1: float
    graph_soft: float
    faithfulness: float
    completeness: float
    chair_i: float
    chair_s: float
    object_recall: float
    images: int
    document_frequencies: str | None
    """The images that gave CIDEr-D's word weights."""
    parser: str
    """The name and digest of the graph metrics' parser."""
    graphs_from_captions: bool
    """Whether the input graphs were written or parsed from the references."""
    notes: list[str]
    version: str


class RecallResult(AttributeDict):
    """Recall of triplets in percent, with one predicate for each pair.

    Each score is also there without that constraint, as in `unconstrained_recall_50`.
    """

    recall_20: float
    recall_50: float
    recall_100: float
    mean_recall_20: float
    mean_recall_50: float
    mean_recall_100: float
    images: int


class EvaluationResult(ScoreResult, RecallResult):
    """A captioner's metrics, a relation model's PredCls recall, or another task's scores."""

    split: str
    training_overlap: dict[str, int | None]
    """By model, how many of the scored images it was trained on, or None if that is unknown."""

    distinct: float
    left_out: int
    """The split's captioned images that were not scored."""
    stored_graphs: dict[str, float]
    """With `from_photos`: the stored graphs' `cider_d`, and the share of it that photos keep."""

    sgcls: RecallResult
    sgdet: RecallResult
    repeated_triplets: str
    """How a repeated gold triplet was counted: "each" time, or "once"."""

    map_50: float

    set_match: float
    tuple_f1: float


class TuneResult(AttributeDict):
    """A sweep of one setting on the validation split."""

    setting: str
    metric: str
    scores: Mapping[float, float]
    """By the value tried."""
    current: float
    """The value that the run had."""
    best: float
    """The value that it has afterwards."""
    saved: bool
    """Whether the run was written."""
    weights: list[float]
    """A fused run's, one for each member."""
    graphs_from_captions: bool
    images: int
    training_overlap: dict[str, int | None]
    notes: list[str]


class AblationResult(AttributeDict):
    """What results.json holds."""

    systems: list[dict[str, Any]]
    """Each one's `name`, `seeds`, `scores` and costs, and its test `versus_baseline`."""
    metric: str
    baseline: str
    level: float
    """Of significance, for all `comparisons` together."""
    comparisons: int
    failed: list[dict[str, Any]]
    """Cells, each with its `system`, `seed` and `error`."""
    pending: list[dict[str, Any]]
    """Cells that are still to run."""
    page: str
    """The name of its HTML page."""
    split: str
    graphs_from_captions: bool
    images: int
    training_overlap: dict[str, int | None]
    notes: list[str]

"""Several caption metrics at once, from raw text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphcap import __version__
from graphcap.metrics.cider import Frequencies
from graphcap.metrics.corpus import Corpus, Unavailable
from graphcap.metrics.registry import Metrics, find_metrics
from graphcap.runtime.errors import GraphcapError
from graphcap.text.tokenizer import DEFAULT_TOKENIZER, Tokenizer

DEFAULT_METRICS = ("bleu", "meteor", "rouge", "cider")
FROM_CAPTIONS = (
    "The graphs come from the reference captions, so scores on them cannot be compared with "
    "scores from photos."
)

# What results, rows and training logs hold beside the metrics' scores.
_RESERVED_KEYS = {
    *("images", "document_frequencies", "notes", "version", "left_out", "split", "stored_graphs"),
    *("training_overlap", "chair_i", "chair_s", "object_recall", "distinct"),
    *("step", "seconds", "loss", "graphs_from_captions", "parser", "outputs", "system", "seed"),
    *("image_id", "file_name", "coco_id", "caption", "references", "invented_objects"),
}


@dataclass
class CaptionScores:
    """Scores by key, and for paired tests each image's share of them."""

    images: int
    scores: dict[str, float] = field(default_factory=dict)
    per_image: dict[str, np.ndarray] = field(default_factory=dict)
    sentences: dict[str, list[float]] = field(default_factory=dict)
    """Each caption's own scores. BLEU's and METEOR's do not average to the corpus's."""
    document_frequencies: str | None = None
    parser: str | None = None
    """The signature of the graph metrics' parser."""
    notes: list[str] = field(default_factory=list)
    keys: dict[str, list[str]] = field(default_factory=dict)
    """By a metric's name, the keys of the scores that it gave."""

    def as_dict(self) -> dict[str, Any]:
        return self.scores | {
            "images": self.images,
            "document_frequencies": self.document_frequencies,
            **({"parser": self.parser} if self.parser else {}),
            "notes": self.notes,
            "version": __version__,
        }


def with_graph_origin(result: dict[str, Any], *, from_captions: bool) -> dict[str, Any]:
    """Says, in a field and a note, whether the input graphs were made from the references."""
    notes = [*result.get("notes", ()), *[FROM_CAPTIONS] * from_captions]
    return result | {"graphs_from_captions": from_captions, "notes": notes}


def score_captions(
    captions: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Metrics = DEFAULT_METRICS,
    frequencies: Frequencies | None = None,
    *,
    tokenizer: Tokenizer = DEFAULT_TOKENIZER,
    graphs: Sequence[Any] | None = None,
) -> CaptionScores:
    """One caption per image. CIDEr-D's frequencies are by default those of `references`."""
    corpus = Corpus(captions, references, graphs, tokenizer, frequencies)
    result = CaptionScores(len(captions), notes=corpus.notes)
    for metric in find_metrics(metrics):
        try:
            scores = metric.scores(corpus)
        except Unavailable as reason:
            result.notes.append(f"No {metric.title}: {reason}.")
            continue
        result.keys[metric.name] = list(scores)
        for key, (value, per_image, sentences) in scores.items():
            if key in result.scores or key in _RESERVED_KEYS:
                raise GraphcapError(
                    f"The metric {metric.name} gives a score named '{key}', and that name is "
                    "already taken. Rename it, or return a dict with another key."
                )
            result.scores[key] = value
            if per_image is not None:
                result.per_image[key] = per_image
            if sentences is not None:
                result.sentences[key] = sentences.tolist()
    result.document_frequencies = corpus.frequencies_used
    result.parser = ", ".join(corpus.parsers) or None
    return result

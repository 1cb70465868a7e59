"""The built-in metrics as functions of raw text, on the papers' scale.

Each takes a caption per image, and a list of references per image.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from graphcap.metrics.cider import Frequencies
from graphcap.metrics.corpus import Corpus, Score
from graphcap.metrics.registry import METRICS, find_metric
from graphcap.runtime.errors import GraphcapError

References = Sequence[Sequence[str]]

register_metric = METRICS.register


def _score(name: str, corpus: Corpus, **options: Any) -> Score:
    metric = find_metric(name)
    (score,) = metric.checked(
        partial(metric.function, **options)(corpus), corpus, scale=100
    ).values()
    return score


def bleu(captions: Sequence[str], references: References) -> dict[str, float]:
    """The corpus's `bleu_1` to `bleu_4`."""
    scores = find_metric("bleu").scores(Corpus(captions, references))
    return {key: score.value for key, score in scores.items()}


def cider_d(
    captions: Sequence[str], references: References, *, corpus: References | None = None
) -> Any:
    """[captions]: each one's CIDEr-D. The document frequencies are by default the references'."""
    frequencies = None if corpus is None else Frequencies.of("the corpus", corpus)
    return _score("cider", Corpus(captions, references, frequencies=frequencies)).per_image


def rouge_l(captions: Sequence[str], references: References) -> Any:
    """[captions]: each one's ROUGE-L."""
    return _score("rouge", Corpus(captions, references)).per_image


def meteor(captions: Sequence[str], references: References) -> float:
    """The corpus's METEOR. It needs Java."""
    return _score("meteor", Corpus(captions, references)).value


def spice(
    captions: Sequence[str], references: References, *, jars: str | Path | None = None
) -> Any:
    """[captions]: each one's SPICE. It needs Java, and downloads the jars that `jars` lacks."""
    return _score("spice", Corpus(captions, references), jars=jars).per_image


def graph_f1(
    captions: Sequence[str], references: References, *, parser: str | Path = "bundled"
) -> Any:
    """[captions]: the F1 of each one's parsed facts against its references', with synonyms."""
    return _score("graph_f1", Corpus(captions, references), parser=parser).per_image


def graph_soft(
    captions: Sequence[str], references: References, *, parser: str | Path = "bundled"
) -> Any:
    """[captions]: as `graph_f1`, with facts that match as far as their embeddings do."""
    return _score("graph_soft", Corpus(captions, references), parser=parser).per_image


def faithfulness(
    captions: Sequence[str], graphs: Sequence[Any], *, parser: str | Path = "bundled"
) -> Any:
    """[captions]: the share of each one's facts that its graph holds. A graph may be text."""
    return _against_graphs("faithfulness", captions, graphs, parser)


def completeness(
    captions: Sequence[str], graphs: Sequence[Any], *, parser: str | Path = "bundled"
) -> Any:
    """[captions]: the share of its graph's facts that each one says."""
    return _against_graphs("completeness", captions, graphs, parser)


def _against_graphs(
    name: str, captions: Sequence[str], graphs: Sequence[Any], parser: str | Path
) -> Any:
    from graphcap.graph.conversion import as_scene_graph  # It imports torch.

    if isinstance(captions, str) or isinstance(graphs, str) or len(captions) != len(graphs):
        raise GraphcapError("Give a list of captions, and a list with a graph for each.")
    inputs = [as_scene_graph(graphs[place]) for place in range(len(graphs))]
    corpus = Corpus(captions, [[""]] * len(captions), inputs)
    return _score(name, corpus, parser=parser).per_image

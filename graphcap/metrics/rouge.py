"""ROUGE-L (Lin 2004), as the COCO evaluation computes it."""

from collections.abc import Sequence

from graphcap.metrics.corpus import Corpus
from graphcap.metrics.ngrams import Sentence

_BETA = 1.2


def rouge_l(corpus: Corpus) -> list[float]:
    return list(map(_f_measure, corpus.words, corpus.reference_words))


def _f_measure(candidate: Sentence, references: Sequence[Sentence]) -> float:
    """The F-measure of the best precision and the best recall of a longest common subsequence."""
    occurrences: dict[str, int] = {}
    for position, word in enumerate(candidate):
        occurrences[word] = occurrences.get(word, 0) | 1 << position
    everywhere = (1 << len(candidate)) - 1
    longest, recall = 0, 0.0
    for reference in references:
        # A row of the usual table as one integer: its zero bits are where the length grows.
        row = everywhere
        for word in reference:
            if word in occurrences:
                matches = row & occurrences[word]
                row = (row + matches) | (row - matches)
        if common := len(candidate) - (row & everywhere).bit_count():
            longest, recall = max(longest, common), max(recall, common / len(reference))
    if not longest:
        return 0.0
    precision = longest / len(candidate)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)

"""Whether a run's vocabulary and length limits fit the captions that it is to learn."""

import logging
from collections import Counter

import numpy as np

from graphcap.runtime.errors import GraphcapError, some
from graphcap.text.vocabulary import Vocabulary, WordCounts

log = logging.getLogger(__name__)

_MOST, _NEARLY_ALL = 0.5, 0.9


def fitting_limit(counts: WordCounts, limit: int) -> int:
    """`limit`, unless it cuts over 5% of the captions. Then, a limit that cuts at most 1%."""
    lengths = np.arange(len(counts.lengths)).repeat(counts.lengths)
    usual, long = np.quantile(lengths, [0.95, 0.99], method="higher")
    return limit if usual <= limit else int(long)


def check_vocabulary(vocabulary: Vocabulary, counts: WordCounts, *, cure: str) -> None:
    """Warns if most words are unknown, and refuses if nearly all are."""
    if not counts.words:
        raise GraphcapError("The training captions hold no words. Check the --captions file.")
    unknown = Counter({word: n for word, n in counts.words.items() if word not in vocabulary})
    share = unknown.total() / sum(counts.words.values())
    examples = some((word for word, _ in unknown.most_common(3)), most=3)
    message = (
        f"{share:.0%} of the training captions' words are unknown to the model, which can never "
        f"write them (such as {examples}). {cure}"
    )
    if share >= _NEARLY_ALL:
        raise GraphcapError(message)
    if share > _MOST:
        log.warning(message)


def check_limits(counts: WordCounts, limits: dict[str, int]) -> None:
    """Warns if the limit under any of these config keys cuts most captions."""

    def cut(limit: int) -> float:
        return sum(counts.lengths[limit + 1 :]) / sum(counts.lengths)

    if short := [key for key, limit in limits.items() if cut(limit) > _MOST]:
        limit = min(limits.values())
        cure = " ".join(f"--set {key}={fitting_limit(counts, limit)}" for key in short)
        log.warning(
            f"{cut(limit):.0%} of the training captions have over {limit} words, so "
            f"the model's captions will be cut short. Train with {cure}."
        )

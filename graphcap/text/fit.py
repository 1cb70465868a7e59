"""Whether a run's vocabulary and length limits fit the captions that it is to learn."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from graphcap.runtime.errors import GraphcapError, some
from graphcap.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

Captions = Sequence[Sequence[str]]

_MOST, _NEARLY_ALL = 0.5, 0.9


def fitting_limit(captions: Captions, limit: int) -> int:
    """`limit`, unless it cuts over 5% of the captions. Then, a limit that cuts at most 1%."""
    usual, long = np.quantile(list(map(len, captions)), [0.95, 0.99], method="higher")
    return limit if usual <= limit else int(long)


def check_vocabulary(vocabulary: Vocabulary, captions: Captions, *, cure: str) -> None:
    """Warns if most words are unknown, and refuses if nearly all are."""
    counts = Counter(chain.from_iterable(captions))
    if not counts:
        raise GraphcapError("The training captions hold no words. Check the --captions file.")
    unknown = Counter({word: counts[word] for word in counts if word not in vocabulary})
    share = unknown.total() / counts.total()
    examples = some((word for word, _ in unknown.most_common(3)), most=3)
    message = (
        f"{share:.0%} of the training captions' words are unknown to the model, which can never "
        f"write them (such as {examples}). {cure}"
    )
    if share >= _NEARLY_ALL:
        raise GraphcapError(message)
    if share > _MOST:
        log.warning(message)


def check_limits(captions: Captions, limits: dict[str, int]) -> None:
    """Warns if the limit under any of these config keys cuts most captions."""
    lengths = np.array(list(map(len, captions)))
    if short := [key for key, limit in limits.items() if (lengths > limit).mean() > _MOST]:
        limit = min(limits.values())
        cure = " ".join(f"--set {key}={fitting_limit(captions, limit)}" for key in short)
        log.warning(
            f"{(lengths > limit).mean():.0%} of the training captions have over {limit} words, so "
            f"the model's captions will be cut short. Train with {cure}."
        )

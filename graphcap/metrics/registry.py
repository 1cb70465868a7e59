"""Finds a metric, built in or a plug-in, and checks what it returns."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from graphcap.metrics.corpus import Corpus, Score, Scorer
from graphcap.metrics.table import TABLE, table_name
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.registry import Reference, Registry, split_options
from graphcap.runtime.settings import split_list

METRICS = Registry(
    "metric", {name: (f"{__package__}.{row.function}", row.title) for name, row in TABLE.items()}
)
Metrics = str | Callable[..., Any] | Iterable[Any]
"""Names as `--metrics` takes them, functions or objects: one, or a list."""


@dataclass(frozen=True)
class Metric:
    """A row of the table or a plug-in, ready to be called. `name` finds it again."""

    name: str
    key: str
    title: str
    function: Scorer
    reward: Scorer | None
    needs_graphs: bool

    @property
    def is_built_in(self) -> bool:
        return self.name in TABLE

    def scores(self, corpus: Corpus) -> dict[str, Score]:
        """By key. Built-in ones are on the papers' scale, and a plug-in's as it gives them."""
        return self.checked(self.function(corpus), corpus, scale=100 if self.is_built_in else 1)

    def main_key(self, keys: Iterable[str]) -> str:
        """Of its scores, the one that is tested or maximised: a plug-in's first."""
        return self.key if self.is_built_in else next(iter(keys))

    def checked(self, result: object, corpus: Corpus, *, scale: int = 1) -> dict[str, Score]:
        named = result if isinstance(result, Mapping) and result else {self.key: result}
        return {str(key): self._score(values, corpus, scale) for key, values in named.items()}

    def _score(self, result: Any, corpus: Corpus, scale: int) -> Score:
        if isinstance(result, Score):
            arrays = (None if values is None else scale * values for values in result[1:])
            return Score(scale * float(result.value), *arrays)
        gave, count = f"The metric {self.name} gave", len(corpus.captions)
        cure = "Return a number for each caption, or a dict of such lists."
        result = list(result) if isinstance(result, Iterator) else result
        try:  # `tolist` reads a tensor on any device.
            values = np.array(result.tolist() if hasattr(result, "tolist") else result, float)
        except (TypeError, ValueError):
            values = None
        if values is None or result is None:
            raise GraphcapError(f"{gave} {result!r:.60}. {cure}")
        if values.shape not in ((), (count,)):
            shape = " × ".join(map(str, values.shape))
            raise GraphcapError(f"{gave} {shape} numbers for {count} captions. {cure}")
        for place in np.flatnonzero(~np.isfinite(values)).tolist():
            where = f" for the caption {corpus.captions[place]!r}" if values.ndim else ""
            value = "NaN" if np.isnan(values.flat[place]) else "infinity"
            raise GraphcapError(f"{gave} {value}{where}. Return finite numbers.")
        each = scale * values if values.ndim else None
        return Score(scale * float(values.mean()), each, each)


def find_metrics(metrics: Metrics) -> list[Metric]:
    """Each once: those of the table in its order, and then the plug-ins."""
    if isinstance(metrics, str) and not isinstance(metrics, Reference):
        metrics = split_list(metrics)
    elif callable(metrics) or isinstance(metrics, Metric | Reference):
        metrics = [metrics]
    # Two objects of one class have one name, and are still two metrics.
    found = {(m.name, id(getattr(m.name, "target", None))): m for m in map(find_metric, metrics)}
    places = {name: place for place, name in enumerate(TABLE)}
    return sorted(found.values(), key=lambda metric: places.get(metric.name, len(places)))


def find_metric(metric: Any) -> Metric:
    """From a name, `file.py:name[option=1]`, a function, a class or an object."""
    if isinstance(metric, Metric):
        return metric
    if not (isinstance(metric, str) or callable(metric)):
        raise GraphcapError(f"{metric!r} is no metric. Give a name or a function.")
    if row := TABLE.get(name := table_name(Reference.to(metric))):
        reward = resolve_name(f"{__package__}.{row.reward}") if row.reward else None
        return Metric(name, row.key, row.title, METRICS.find(name), reward, row.needs_graphs)
    if METRICS.is_built_in(name):
        raise GraphcapError(f"The metric {name} takes no options. Drop them.")
    return _plug_in(name)


def short_name(name: str) -> str:
    """`mine.py:score` as `score`."""
    return name.rpartition(":")[2].rpartition(".")[2]


def _plug_in(name: str) -> Metric:
    plain = split_options(name)[0]
    key = (short_name(plain) if ":" in plain else plain) + name[len(plain) :]
    if isinstance(target := getattr(name, "target", None), partial):
        function, key = target, short_name(Reference.to(target.func))
    else:
        function = METRICS.function(name)
    try:
        signature = inspect.signature(getattr(function, "forward", function))
        graphs = signature.parameters.get("graphs")
        options = function.keywords if isinstance(function, partial) else {}
        signature.bind([], [], **options, **({"graphs": []} if graphs else {}))
    except (TypeError, ValueError) as error:
        raise GraphcapError(
            f"The metric {name} cannot be called as score(captions, references) or "
            f"score(captions, references, graphs): {error}. See docs/metrics.md."
        ) from None

    def score(corpus: Corpus) -> object:
        call = function
        if graphs and corpus.graphs is not None:
            call = partial(function, graphs=list(corpus.graphs))
        elif graphs:
            problem = f"The metric {name} reads graphs, and captions from a file have none"
            if graphs.default is graphs.empty:
                raise GraphcapError(f"{problem}. Use it with `graphcap evaluate`.")
            corpus.notes.append(f"{problem}, so it ran without.")
        return call(list(corpus.captions), [list(own) for own in corpus.references])

    return Metric(name, key, key, score, score, graphs is not None)

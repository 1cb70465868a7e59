"""Finds a metric, built in or a plug-in, and checks what it returns."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from graphcap.metrics.corpus import Corpus, Score, Scorer
from graphcap.metrics.table import GROUPS, TABLE, Term, built_in_terms
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.registry import Reference, Registry, split_options
from graphcap.runtime.settings import split_list

_BUILT_IN = TABLE | {name: TABLE[members[0]] for name, members in GROUPS.items()}
METRICS = Registry(
    "metric", {name: (f"graphcap.{r.function}", r.title) for name, r in _BUILT_IN.items()}
)
Metrics = str | Callable[..., Any] | Iterable[Any]
"""Names as `--metrics` takes them, functions or objects: one, or a list."""


@dataclass(frozen=True)
class Metric:
    """A row of the table, a sum of rows or a plug-in, ready to be called. `name` finds it again."""

    name: str
    key: str
    title: str
    function: Scorer
    reward: Scorer | None
    needs_graphs: bool
    rows: tuple[str, ...] = ()
    """The names in the table of what it is made of: one, or several for a weighted sum."""

    @property
    def is_built_in(self) -> bool:
        return bool(self.rows)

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
    each = [find_metric(member) for metric in metrics for member in _members(metric)]
    # Two objects of one class have one name, and are still two metrics.
    found = {(m.name, id(getattr(m.name, "target", None))): m for m in each}
    places = {name: place for place, name in enumerate(TABLE)}
    return sorted(found.values(), key=lambda metric: places.get("+".join(metric.rows), len(TABLE)))


def _members(metric: Any) -> list[Any]:
    match built_in_terms(metric) if isinstance(metric, str) else []:
        case [Term(1, name, options)] if name in GROUPS:
            return [member + options for member in GROUPS[name]]
    return [metric]


def find_metric(metric: Any) -> Metric:
    """From a name, `cider+0.5*rouge`, `file.py:name[option=1]`, a function, class or object."""
    if isinstance(metric, Metric):
        return metric
    if not (isinstance(metric, str) or callable(metric)):
        raise GraphcapError(f"{metric!r} is no metric. Give a name or a function.")
    name = Reference.to(metric)
    match built_in_terms(name):
        case [Term(1) as term]:
            return _built_in(term)
        case [] if "+" in name and any(map(built_in_terms, name.split("+"))):
            raise GraphcapError(
                f"The sum {name} may hold only {', '.join(TABLE)}, as in cider+0.5*rouge. To add "
                "a metric of your own, call those of graphcap.metrics in it."
            )
        case []:
            return _plug_in(name)
        case terms:
            return _weighted_sum(terms)


def _built_in(term: Term) -> Metric:
    name = GROUPS.get(term.name, [term.name])[0]
    row, (plain, options) = TABLE[name], split_options(name + term.options)
    known = list(inspect.signature(function := METRICS.find(name)).parameters)[1:]
    if term.options and (plain != name or not known):
        cure = f"Write {name}[{known[0]}=...]." if known else "Drop them."
        raise GraphcapError(f"The metric {name} takes no options {term.options}. {cure}")
    for key in options.keys() - known:
        raise unknown_name(f"option of {name}:", key, known)
    function = partial(function, **options)
    reward = partial(resolve_name(f"graphcap.{row.reward}"), **options) if row.reward else None
    name += term.options
    return Metric(name, row.key, row.title, function, reward, row.needs_graphs, (plain,))


def _weighted_sum(terms: list[Term]) -> Metric:
    parts = [(term.weight, _built_in(term)) for term in terms]

    def total(corpus: Corpus, kind: str) -> Score:
        scores = [part.checked(getattr(part, kind)(corpus), corpus)[part.key] for _, part in parts]
        weights = [weight for weight, _ in parts]
        sums: list[Any] = [np.dot(weights, field) for field in zip(*scores, strict=True)]
        return Score(*sums)

    name = "+".join(f"{weight}*" * (weight != 1) + part.name for weight, part in parts)
    reward = partial(total, kind="reward") if all(part.reward for _, part in parts) else None
    needs_graphs = any(part.needs_graphs for _, part in parts)
    rows = tuple(part.rows[0] for _, part in parts)
    return Metric(name, name, name, partial(total, kind="function"), reward, needs_graphs, rows)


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
                raise GraphcapError(
                    f"{problem}. Give them as --graphs, or use `graphcap evaluate`."
                )
            corpus.notes.append(f"{problem}, so it ran without.")
        return call(list(corpus.captions), [list(own) for own in corpus.references])

    return Metric(name, key, key, score, score, graphs is not None)

"""The caption metrics that stand on a parser, against references or against input graphs."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from graphcap.encoders.text_model import TextModel
from graphcap.graph.notation import PlainGraph
from graphcap.metrics.corpus import Corpus, Unavailable
from graphcap.metrics.graph_overlap import Fact, fact_f1, facts_of, phrases_of, soft_f1
from graphcap.metrics.graph_support import Scene, share_held
from graphcap.parsing.parser import Parser
from graphcap.runs.folder import WEIGHTS_FILE, read_manifest, run_folder
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated

_IMAGES_AT_ONCE = 1000
_DECODER = msgspec.msgpack.Decoder(PlainGraph)


class Memo[T]:
    """A function of many texts that computes each once, and starts afresh beyond `limit` texts."""

    def __init__(self, compute: Callable[[list[str]], Iterable[T]], limit: int) -> None:
        self.compute, self.limit, self.known = compute, limit, dict[str, T]()

    def __call__(self, texts: Iterable[str]) -> dict[str, T]:
        if len(self.known) > self.limit:
            self.known = {}
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            self.known.update(zip(new, self.compute(new), strict=True))
        return self.known


class Reader:
    """Parses and embeds. References are kept apart, so that samples never crowd them out."""

    def __init__(self, folder: Path, device: str) -> None:
        self.parser = Parser.load(folder, device)
        self._captions = Memo(self.parser.facts, 1 << 14)
        # Packed, all of COCO's references take a fifth of the memory.
        self._references = Memo(
            lambda texts: map(msgspec.msgpack.encode, self.parser.facts(texts)), 1 << 20
        )
        self.embeddings = Memo(self._embed, 1 << 16)

    def captions(self, texts: Sequence[str]) -> list[PlainGraph]:
        return list(map(self._captions(texts).__getitem__, texts))

    def references[T](
        self, images: Sequence[Sequence[str]], read: Callable[[list[PlainGraph]], T]
    ) -> list[T]:
        """What `read` makes of each image's graphs. An image's samples share it."""
        known, keys = self._references(chain(*images)), list(map(tuple, images))
        each = {key: read([_DECODER.decode(known[text]) for text in key]) for key in set(keys)}
        return [each[key] for key in keys]

    @cached_property
    def _text_model(self) -> TextModel:
        return TextModel(self.parser.config.model.text_model).to(self.parser.device)

    @isolated()
    def _embed(self, phrases: list[str]) -> np.ndarray:
        return self._text_model.embed(phrases).numpy(force=True)


def parser_signature(parser: str | Path = "bundled") -> str:
    """Its name and the digest of its weights. Scores are comparable only under the same."""
    if (task := read_manifest(folder := run_folder(parser, "parsing")).task) != "parsing":
        raise GraphcapError(f"{parser} is a {task} run. Give the graph metrics a parsing run.")
    weights = folder / WEIGHTS_FILE
    return f"{parser} ({_digest(weights, weights.stat().st_mtime_ns)})"


@lru_cache
def _digest(weights: Path, modified: int) -> str:
    return hashlib.sha256(weights.read_bytes()).hexdigest()[:8]


@lru_cache(maxsize=1)
def _load(parser: str, signature: str, device: str) -> Reader:
    with isolated():
        return Reader(run_folder(parser, "parsing"), device)


def _reader(corpus: Corpus, parser: str | Path) -> Reader:
    corpus.parsers[signature := parser_signature(str(parser))] = None
    return _load(str(parser), signature, corpus.device)


def graph_f1(corpus: Corpus, *, parser: str | Path = "bundled") -> list[float]:
    def merged(graphs: list[PlainGraph]) -> set[Fact]:
        return set().union(*map(facts_of, graphs))

    reader = _reader(corpus, parser)
    said = map(facts_of, reader.captions(corpus.captions))
    return list(map(fact_f1, said, reader.references(corpus.references, merged)))


def graph_soft(corpus: Corpus, *, parser: str | Path = "bundled") -> list[float]:
    reader, scores = _reader(corpus, parser), []
    said = map(phrases_of, reader.captions(corpus.captions))
    true = reader.references(corpus.references, lambda own: [*chain(*map(phrases_of, own))])
    pairs = list(zip(said, true, strict=True))
    for first in range(0, len(pairs), _IMAGES_AT_ONCE):
        part = pairs[first : first + _IMAGES_AT_ONCE]
        vectors = reader.embeddings(phrase for pair in part for phrase in chain(*pair))
        for pair in part:
            scores.append(soft_f1(*(np.array([vectors[text] for text in side]) for side in pair)))
    return scores


def faithfulness(corpus: Corpus, *, parser: str | Path = "bundled") -> list[float]:
    return [share_held(said, scene) for said, scene in _beside_inputs(corpus, parser, Scene)]


def completeness(corpus: Corpus, *, parser: str | Path = "bundled") -> list[float]:
    """Faithfulness the other way round: the share of the graph's facts that its caption holds."""
    pairs = _beside_inputs(corpus, parser, lambda graph: graph)
    return [share_held(graph, Scene(said)) for said, graph in pairs]


def _beside_inputs[T](
    corpus: Corpus, parser: str | Path, read: Callable[[PlainGraph], T]
) -> Iterator[tuple[PlainGraph, T]]:
    """Each caption's facts, and what `read` makes of its input graph."""
    if corpus.graphs is None:
        raise Unavailable("it compares captions with their input graphs. Give those as --graphs")
    said, previous = _reader(corpus, parser).captions(corpus.captions), None
    for caption, graph in zip(said, corpus.graphs, strict=True):
        if graph is not previous:  # An image's samples follow each other.
            given, previous = read(graph.to_plain()), graph
        yield caption, given

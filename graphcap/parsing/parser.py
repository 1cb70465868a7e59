"""A trained parser, and `parse`."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import torch

from graphcap.encoders.text_model import batches_by_length
from graphcap.graph.notation import PlainGraph
from graphcap.graph.scene_graph import SceneGraph
from graphcap.parsing.config import ParsingConfig
from graphcap.parsing.model import Tagger
from graphcap.parsing.tagging import Tagging, to_graph
from graphcap.parsing.words import base_form, split_sentences
from graphcap.runs.base import Run
from graphcap.runtime.devices import autocast
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.progress import progress_bar
from graphcap.runtime.settings import Overrides

_TEXTS_AT_ONCE = 20_000


class Parser(Run[ParsingConfig, Tagger]):
    """Its `words` are what its model chooses among, as "edit two>2" and "template {} on"."""

    task = "parsing"
    config_type = ParsingConfig

    def build(self) -> None:
        classes = [word.partition(" ") for word in self.words]
        edits, templates = (
            [name for kind, _, name in classes if kind == wanted] for wanted in ("edit", "template")
        )
        labels = {*self.names.objects, *self.names.attributes}
        self.model = Tagger(self.config.model, edits, templates, labels)
        verbs = {predicate.partition(" ")[0] for predicate in self.names.predicates}
        self._base_form = cache(partial(base_form, lexicons=(verbs, self.model.text)))

    def load_weights(self, folder: Path) -> None:
        super().load_weights(folder)
        if not self.model.fingerprint.allclose(self.model.text.fingerprint(), 1e-2, 1e-4):
            raise GraphcapError(
                f"{folder} was trained on another text model than {self.config.model.text_model}. "
                "Name that one with --set model.text_model=NAME."
            )

    def facts(self, texts: Sequence[str]) -> list[PlainGraph]:
        """Each text's graph as plain tuples. Repeated texts are parsed once, and share theirs."""
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise GraphcapError('Give a list of texts, as in parse(["a dog on a bench"]).')
        graphs, distinct = dict[str, PlainGraph](), sorted(dict.fromkeys(texts), key=len)
        with isolated(), progress_bar("Parsing", len(distinct)) as advance:
            for first in range(0, len(distinct), _TEXTS_AT_ONCE):
                part = distinct[first : first + _TEXTS_AT_ONCE]
                graphs.update(zip(part, self._parse(part), strict=True))
                advance(len(part))
        return [graphs[text] for text in texts]

    def graphs(self, texts: Sequence[str]) -> list[SceneGraph]:
        return [
            SceneGraph.from_names(objects, relations, attributes=attributes)
            for objects, relations, attributes in self.facts(texts)
        ]

    def _parse(self, texts: Sequence[str]) -> list[PlainGraph]:
        sentences = [list(split_sentences(text)) for text in texts]
        taggings: dict[tuple[str, ...], Tagging] = {}
        distinct = dict.fromkeys(sentence for own in sentences for sentence in own)
        with autocast(self.config.model.precision, self.device):
            for batch in batches_by_length(distinct, self.model.length):
                taggings.update(zip(batch, self.model.tag(batch), strict=True))
        return [to_graph(map(taggings.__getitem__, own), self._base_form) for own in sentences]


@isolated()
def parse(
    texts: Sequence[str],
    *,
    model: str | Path = "bundled",
    overrides: Overrides = (),
    device: str | torch.device | None = None,
) -> list[SceneGraph]:
    """A graph for each text. To parse again and again, keep a `Parser`.

    Args:
        texts: English phrases, sentences or paragraphs.
        model: A parsing run's folder or hub id, or "bundled".
        overrides: Config keys, as a dict or as `--set` takes them.
    """
    return Parser.load(model, device, overrides=overrides).graphs(texts)

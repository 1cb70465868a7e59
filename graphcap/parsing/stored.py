"""The graphs of a store's captions. COCO's take minutes to parse, so they are cached."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np
import torch

from graphcap.data.store import Store
from graphcap.graph.notation import PlainGraph
from graphcap.parsing.caption_scores import parser_signature
from graphcap.parsing.parser import Parser
from graphcap.runtime.cache import cached, code_of
from graphcap.runtime.progress import progress_bar

IMAGES_AT_ONCE = 4096
PARSER_CODE = "words", "tagging", "model"


def parsed_captions(
    store: Store, indices: np.ndarray, parser: str, device: torch.device
) -> Iterator[list[PlainGraph]]:
    """For each of these images, a graph for each of its captions. `indices` ascend."""
    load = cache(partial(Parser.load, parser, device))
    method = parser_signature(parser), code_of(Path(__file__).parent, *PARSER_CODE)

    def parse(images: list[list[str]]) -> list[list[PlainGraph]]:
        graphs = iter(load().facts([*chain(*images)]))
        return [list(islice(graphs, len(own))) for own in images]

    with progress_bar("Parsing captions", len(indices)) as advance:
        # Whole blocks of the store, so that any choice of its images finds them again.
        for block, own in groupby(indices.tolist(), key=lambda index: index // IMAGES_AT_ONCE):
            first = block * IMAGES_AT_ONCE
            images = store.captions(range(first, min(first + IMAGES_AT_ONCE, len(store))))
            shape = list[list[PlainGraph]]
            graphs = cached("parses", (method, images), shape, partial(parse, images))
            for index in own:
                yield graphs[index - first]
                advance(1)

"""What each caption of an image says, and of which boxes."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch

from graphcap.data.store import Store
from graphcap.formats.records import NO_BOX, Object
from graphcap.graph.notation import PlainGraph
from graphcap.parsing.caption_scores import parser_signature
from graphcap.parsing.stored import IMAGES_AT_ONCE, PARSER_CODE, parsed_captions
from graphcap.parsing.things import Nouns, find_things
from graphcap.parsing.tying import tie
from graphcap.runtime.cache import cached, code_of
from graphcap.runtime.progress import progress_bar
from graphcap.vision.config import SURE


class Account(NamedTuple):
    """An image's nodes are its boxes, and then each kind of thing that is named and has none.

    Attributes:
        kinds: Each node's.
        boxes: For the first nodes, their positions among the image's objects.
        parses: Each caption's graph.
        nodes: For each object of each of those graphs, its node, or all those of a group.
    """

    kinds: list[str]
    boxes: list[int]
    parses: list[PlainGraph]
    nodes: list[list[list[int]]]


def account_of(objects: Sequence[Object], parses: list[PlainGraph], nouns: Nouns) -> Account:
    places = [n for n, item in enumerate(objects) if item.box != NO_BOX and item.score >= SURE]
    boxes, (things, facts) = [objects[place] for place in places], find_things(parses, nouns)
    kinds, unboxed = [nouns[item.label].sort for item in boxes], dict[str, int]()
    nodes: list[list[list[int]]] = [[[] for _ in parse.objects] for parse in parses]
    for thing, own in tie(things, facts, boxes, nouns).items():
        own = own or [unboxed.setdefault(thing.noun.sort, len(boxes) + len(unboxed))]
        for caption, place in thing.mentions.items():
            nodes[caption][place] = own
    return Account([*kinds, *unboxed], places, parses, nodes)


class Accounts:
    """Those of some of a store's images, by index. They are kept packed, to save memory."""

    def __init__(
        self, store: Store, indices: np.ndarray, parser: str, device: torch.device
    ) -> None:
        self.store, self.nouns = store, Nouns(store.names.objects)
        self._packed, self._decoder = dict[int, bytes](), msgspec.msgpack.Decoder(Account)
        code = code_of(Path(__file__).parent, *PARSER_CODE, "accounts", "things", "tying")
        method = store.manifest.digest, parser_signature(parser), code
        with progress_bar("Reading captions", len(indices)) as advance:
            for _, block in groupby(np.unique(indices).tolist(), lambda n: n // IMAGES_AT_ONCE):
                own = list(block)
                read = partial(self._read, own, parser, device)
                packed = cached("accounts", (method, own), list[bytes], read)
                self._packed.update(zip(own, packed, strict=True))
                advance(len(own))

    def __getitem__(self, index: int) -> Account:
        return self._decoder.decode(self._packed[index])

    def _read(self, indices: list[int], parser: str, device: torch.device) -> list[bytes]:
        names, packed = self.store.names.objects, []
        columns = self.store.gather(["label", "box", "score"], indices).values()
        parses = parsed_captions(self.store, np.array(indices), parser, device)
        for labels, boxes, scores, own in zip(*columns, parses, strict=True):
            rows = zip(labels, boxes.reshape(-1, 4).tolist(), scores.tolist(), strict=True)
            objects = [Object(names[label], tuple(box), score=score) for label, box, score in rows]
            packed.append(msgspec.msgpack.encode(account_of(objects, own, self.nouns)))
        return packed

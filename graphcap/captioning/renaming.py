"""Renames labels in graphs and their captions together, so that a model learns to read the graph.

Left alone, it would learn that men ride horses whatever the graph says, and would never meet a
word that it has to copy.
"""

import random
from collections.abc import Sequence

from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import NAMED_FIELDS, SceneGraph
from graphcap.graph.unseen import Unseen
from graphcap.runtime.modes import random_from_torch
from graphcap.text.forms import PREPOSITIONS, attribute_forms, noun_forms, predicate_forms

_INVENTED_SHARE, _RARE_SHARE = 0.4, 0.05
_RARE_LETTERS = "0123456789çéñöłșяλ"
_TRIES = 4
_FORMS = {"objects": noun_forms, "predicates": predicate_forms, "attributes": attribute_forms}


def renamed(
    graph: SceneGraph, captions: list[list[str]], rate: float
) -> tuple[SceneGraph, list[list[str]]]:
    """Gives this share of a batch's labels another name, where all their captions say them.

    The graph is as `with_unseen` returns it. A new name is invented, or is another label.
    """
    draw, captions = random_from_torch(), list(captions)
    owners = {
        "label": graph.batch,
        "edge_type": graph.batch[graph.edge_index[0]],
        "attribute_type": graph.batch[graph.attribute_node],
    }
    fields, lists = {}, []
    for field, kind in NAMED_FIELDS.items():
        known, indices = getattr(graph.names, kind), graph[field].tolist()
        names, keys, new = list(known), list(zip(owners[field].tolist(), indices, strict=True)), {}
        forms = _FORMS[kind]
        for owner, index in [key for key in dict.fromkeys(keys) if draw.random() < rate]:
            # Common labels and rare ones alike.
            others = (draw.choice(draw.choice([indices, range(len(known))])) for _ in range(_TRIES))
            other = next((own for own in others if _shape(known[own]) == _shape(known[index])), 0)
            if not other:
                continue
            if draw.random() < _INVENTED_SHARE and (name := _invented(known[other], known, draw)):
                other = len(names)
                names.append(Unseen(name))
            changes = dict(zip(forms(known[index]), forms(names[other]), strict=False))
            if (rewritten := _rewritten(captions[owner], changes)) is not None:
                captions[owner], new[owner, index] = rewritten, other
        fields[field] = graph[field].new_tensor([new.get(key, key[1]) for key in keys])
        lists.append(tuple(names))
    return graph.replace(Labels(lists[0], lists[1], lists[2]), **fields), captions


def _shape(label: str) -> tuple[bool, ...]:
    """What the words around it depend on, in English: its kind, "a" or "an", and "is" or "are"."""
    if label.partition(" ")[0] in PREPOSITIONS:
        return ()
    return label[:1] in "aeiou", label.endswith("s"), label.isdigit(), label.endswith(" of")


def _invented(label: str, labels: Sequence[str], draw: random.Random) -> str | None:
    """The label with other letters after its first, so that its shape and its ending stay."""
    if not (_shape(label) and label[:3].isalpha()):
        return None
    letters = [letter for letter in draw.choice(labels) if letter.isalpha()]
    start = draw.randrange(len(letters) or 1)
    letters = letters[start : start + draw.randint(1, 4)]
    if draw.random() < _RARE_SHARE:
        letters.append(draw.choice(_RARE_LETTERS))
    return "".join([label[0], *letters, label[1:]]) if letters else None


def _rewritten(captions: Sequence[str], changes: dict[str, str]) -> list[str] | None:
    """None unless each caption says one of these phrases, and not yet its new form."""
    results = []
    for caption in captions:
        padded = f" {caption.lower().rstrip('. ')} "
        if (old := next((old for old in changes if f" {old} " in padded), None)) is None:
            return None
        if f" {changes[old]} " in padded:
            return None
        results.append(padded.replace(f" {old} ", f" {changes[old]} ").strip())
    return results

"""Does a caption say an edit? `python -m benchmarks.edits GRAPHS [--model RUN]`

GRAPHS is a file that `graphcap detect` wrote. Each graph gets one edit, as a user would make it in
that file, and the edit counts as said if its word is in the caption, in any regular form.
"""

import argparse
import json
import re
from collections.abc import Callable
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from graphcap import Pipeline
from graphcap.text.forms import noun_forms, predicate_forms

Entry = dict[str, Any]
NOUNS = ["giraffe", "robot", "teapot", "astronaut", "piano", "wombat", "toddler", "tractor"]
ATTRIBUTES = ["purple", "tiny", "golden", "wet", "broken", "striped", "mauve", "enormous"]
PREDICATES = ["under", "behind", "chase", "lick", "paint", "jump over", "look at", "tickle"]


class Editor:
    """Each edit changes one image's most confident object or relation, and gives its words."""

    def __init__(self, file: Path) -> None:
        self.document, self.random = json.loads(file.read_bytes()), Random(0)

    def _best(self, table: str, image: Any) -> Entry | None:
        own = (entry for entry in self.document[table] if entry["image_id"] == image)
        return max(own, key=lambda entry: entry["score"], default=None)

    def _add(self, table: str, **entry: Any) -> int:
        self.document[table].append(entry | {"id": len(self.document[table]) + 1, "score": 1})
        return len(self.document[table])

    def rename(self, image: Any, item: Entry) -> tuple[str, ...]:
        item["category_id"] = self._add("categories", name=(name := self.random.choice(NOUNS)))
        return noun_forms(name)

    def describe(self, image: Any, item: Entry) -> tuple[str, ...]:
        item.setdefault("attributes", []).append(name := self.random.choice(ATTRIBUTES))
        return (name,)

    def change_predicate(self, image: Any, item: Entry) -> tuple[str, ...]:
        if not (relation := self._best("rel_annotations", image)):
            return ()
        name = self.random.choice(PREDICATES)
        relation["predicate_id"] = self._add("rel_categories", name=name)
        return predicate_forms(name)

    def add_object(self, image: Any, item: Entry) -> tuple[str, ...]:
        label = self._add("categories", name=(name := self.random.choice(NOUNS)))
        new = self._add("annotations", image_id=image, category_id=label)
        ends = {"subject_id": item["id"], "object_id": new}
        near = self._add("rel_categories", name="next to")
        self._add("rel_annotations", image_id=image, predicate_id=near, **ends)
        return noun_forms(name)


EDITS = Editor.rename, Editor.describe, Editor.change_predicate, Editor.add_object


def said(pipeline: Pipeline, file: Path, edit: Callable[..., tuple[str, ...]]) -> dict[str, bool]:
    """For each edited image, by its new caption with its name, whether that has the edit."""
    editor, words = Editor(file), {}
    for image in editor.document["images"]:
        if item := editor._best("annotations", image["id"]):
            words[image["file_name"]] = "|".join(edit(editor, image["id"], item))
    with TemporaryDirectory() as folder:
        (edited := Path(folder) / "edited.json").write_text(json.dumps(editor.document))
        captions = {result.record.file_name: result.caption for result in pipeline.caption(edited)}
    return {
        f"{name} [{own}]: {captions[name]}": bool(re.search(rf"\b(?:{own})\b", captions[name]))
        for name, own in words.items()
        if own
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    pipeline = Pipeline(arguments.model)
    for edit in EDITS:
        verdicts = list(said(pipeline, arguments.graphs, edit).values())
        print(f"{edit.__name__}: {sum(verdicts)} of {len(verdicts)}")


if __name__ == "__main__":
    main()

"""The README.md of an exported run, which the Hugging Face hub shows as its model card."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphcap.runs import folder as files
from graphcap.runs.plug_ins import flag
from graphcap.runs.tasks import CONCEPTS, DETECTION, RELATIONS
from graphcap.runtime.outputs import CARD_FILE, CARD_MARK, CODE_FOLDER

_CAPTIONER = "captioner", "image-to-text", "caption photo.jpg --model"
_KINDS = {
    RELATIONS: ("relation model", "graph-ml", "detect photo.jpg --relations"),
    DETECTION: ("detector", "object-detection", "detect photo.jpg --detector"),
    CONCEPTS: ("concept model", "image-to-text", "detect photo.jpg --concepts"),
    "parsing": ("parser", "graph-ml", 'parse "a dog on a sofa" --model'),
}
_CARD = """\
---
{mark}
pipeline_tag: {tag}
tags: [scene-graph, pytorch-geometric]
---

# {name}

A {kind}, trained with graphcap {version}. `config.toml` has its settings.

```sh
{command}
```
"""
_PLUG_INS = f"""
## Code

It was trained with code from outside graphcap, which runs only if you name it, as above. Read it
first. What is not in `{CODE_FOLDER}/` must be installed.
"""


def write_card(folder: Path, name: str, plug_ins: Mapping[str, Any]) -> None:
    """`plug_ins` are the settings that a user must repeat to load the run."""
    manifest = files.read_manifest(folder)
    kind, tag, usage = _KINDS.get(manifest.task, _CAPTIONER)
    command = f"graphcap {usage} OWNER/{name}"
    if plug_ins:
        flags = " ".join(flag(key, value) for key, value in plug_ins.items())
        command = f"hf download OWNER/{name} --local-dir {name}\ngraphcap {usage} {name} {flags}"
    version = manifest.versions.get("graphcap")
    text = _CARD.format(
        mark=CARD_MARK, tag=tag, name=name, kind=kind, version=version, command=command
    )
    text += _scores(folder) + (_PLUG_INS if plug_ins else "")
    (folder / CARD_FILE).write_text(text, encoding="utf-8")


def _scores(folder: Path) -> str:
    """The best value that each validation score reached."""
    log, best = folder / files.LOG_FILE, dict[str, float]()
    try:
        entries = list(map(json.loads, log.read_bytes().splitlines()))
    except (OSError, ValueError):  # A run works without its log.
        return ""
    for entry in (entry for entry in entries if "loss" not in entry):
        for key in entry.keys() - {"step", "seconds"}:
            best[key] = max(best.get(key, entry[key]), entry[key])
    rows = "".join(f"| `{key}` | {best[key]:.4g} |\n" for key in sorted(best))
    return rows and f"\n| On the validation split | Highest in training |\n|---|--:|\n{rows}"

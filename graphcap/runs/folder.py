"""The files of a run. Reading them never imports or unpickles anything that they name."""

import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from graphcap import __version__
from graphcap.data.store import read_versioned
from graphcap.errors import GraphcapError
from graphcap.formats.source import Source
from graphcap.outputs import write_json
from graphcap.runs.recipe import DETECTOR_FOLDER, RELATIONS_FOLDER, Recipe

FORMAT_VERSION = 2
MANIFEST_FILE = "run.json"
CONFIG_FILE = "config.toml"
VOCABULARY_FILE = "vocabulary.json"
WEIGHTS_FILE = "model.safetensors"
CHECKPOINT_FILE = "last.safetensors"
LOG_FILE = "log.jsonl"
TRAINED_ON_FILE = "trained_on.json"
MEMBERS_FOLDER = "members"

BUNDLED = Path(__file__).parents[1] / "pretrained" / "coco"


def _versions() -> dict[str, str]:
    return {"graphcap": __version__} | {
        name: version(name) for name in ("torch", "torch-geometric")
    }


class RunManifest(Struct, kw_only=True):
    """`data` is the store's digest, and `extractor` names what made the features that it reads."""

    format_version: int = FORMAT_VERSION
    task: str
    data: str | None = None
    extractor: str | None = None
    feature_width: int = 0
    recipe: dict[str, Any] | None = None
    versions: dict[str, str] = msgspec.field(default_factory=_versions)


def is_run(path: Path) -> bool:
    return (path / MANIFEST_FILE).is_file()


def read_manifest(folder: Path) -> RunManifest:
    if not is_run(folder):
        raise GraphcapError(f"{folder} is not a run. Give a folder that `graphcap train` wrote.")
    file = folder / MANIFEST_FILE
    return Source(file).convert(read_versioned(file, FORMAT_VERSION), RunManifest)


def write_manifest(folder: Path, manifest: RunManifest) -> None:
    write_json(folder / MANIFEST_FILE, msgspec.to_builtins(manifest), indent=2)


def copy_run(source: Path, target: Path) -> None:
    """Copies what it takes to use a run, which leaves out its checkpoint."""
    shutil.copytree(
        source,
        target,
        ignore=shutil.ignore_patterns(CHECKPOINT_FILE, ".*"),
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )


def carry(recipe: Recipe, folder: Path) -> dict[str, Any]:
    """Copies the recipe's runs into `folder`, which then needs no other, and returns its record."""
    recipe = recipe.model_copy(deep=True)
    for step, name in ((recipe.detector, DETECTOR_FOLDER), (recipe.relations, RELATIONS_FOLDER)):
        if step.model and is_run(Path(step.model)):
            copy_run(Path(step.model), folder / name)
            step.model = name
    return recipe.model_dump(exclude_none=True)

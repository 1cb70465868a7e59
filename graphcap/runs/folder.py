"""The files of a run. Reading them never imports or unpickles anything that they name."""

import json
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from graphcap import __version__
from graphcap.data.store import read_versioned
from graphcap.runs.hub import NotOnHub, cached_file, download_run, hub_id
from graphcap.runs.recipe import CONCEPTS_FOLDER, RELATIONS_FOLDER, Recipe
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import EVENTS_SUFFIX, RUN, own_files, recover, write_json

FORMAT_VERSION = 2
MANIFEST_FILE = RUN.marker
CONFIG_FILE = "config.toml"
VOCABULARY_FILE = "vocabulary.json"
WEIGHTS_FILE = "model.safetensors"
CHECKPOINT_FILE = "last.safetensors"
LOG_FILE = "log.jsonl"
TRAINED_ON_FILE = "trained_on.json"
MEMBERS_FOLDER = "members"

BUNDLED = Path(__file__).parents[1] / "pretrained" / "coco"
_BUNDLED_BY_TASK: dict[str | None, Path] = {
    "parsing": BUNDLED.with_name("parser"),
    "relations": BUNDLED.with_name("relations"),
}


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


def member_folder(folder: Path, place: int) -> Path:
    return folder / MEMBERS_FOLDER / str(place)


def run_folder(run: str | Path, task: str | None = None) -> Path:
    """The folder that a run's name stands for: a path, "bundled" or an id on the Hugging Face hub.

    With the `task` "relations" or "concepts", a captioner stands for the one that it carries.
    """
    folder = Path(run)
    if str(run) == "bundled" and not is_run(folder):
        folder = _BUNDLED_BY_TASK.get(task, BUNDLED)
    elif named := hub_id(run):
        folder = download_run(*named)
    if task in (RELATIONS_FOLDER, CONCEPTS_FOLDER) and is_run(folder / task):
        return folder / task if _is_captioner(folder) else folder
    return folder


def _is_captioner(folder: Path) -> bool:
    return is_run(folder) and read_manifest(folder).task == "captioning"


def relation_folder(run: str | Path) -> Path:
    return run_folder(run, "relations")


def detector_model(name: str | Path) -> str:
    """A detector as a recipe names it: a run by its folder, or else a Hugging Face model."""
    if str(name) == "bundled" and run_folder(name) is BUNDLED:
        return Recipe.recorded(read_manifest(BUNDLED).recipe, BUNDLED).detector.model
    if (named := hub_id(name)) and not cached_file(*named, "config.json"):
        with suppress(NotOnHub):
            return str(download_run(*named))
    return str(name)


def is_run(path: Path) -> bool:
    return (path / MANIFEST_FILE).is_file()


def damaged(file: Path, reason: object) -> GraphcapError:
    return GraphcapError(f"{file} is damaged ({reason}). Copy the run again, or train it anew.")


def read_json[T](file: Path, shape: type[T]) -> T:
    """One of the JSON files that graphcap keeps."""
    try:
        return msgspec.convert(json.loads(file.read_bytes()), shape)
    except FileNotFoundError:
        raise damaged(file, "it is missing") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise damaged(file, error) from None


def read_manifest(folder: Path) -> RunManifest:
    recover(folder)
    if not is_run(folder):
        if (folder / CONFIG_FILE).exists() and (folder / VOCABULARY_FILE).exists():
            raise damaged(folder / MANIFEST_FILE, "it is missing")
        raise GraphcapError(f"{folder} is not a run. Give a folder that `graphcap train` wrote.")
    file = folder / MANIFEST_FILE
    if not isinstance(read_json(file, dict).get("format_version"), int):
        raise damaged(file, "it has no format version")
    read_versioned(file, FORMAT_VERSION)
    return read_json(file, RunManifest)


def write_manifest(folder: Path, manifest: RunManifest) -> None:
    write_json(folder / MANIFEST_FILE, msgspec.to_builtins(manifest), indent=2)


def copy_run(source: Path, target: Path) -> None:
    """Copies what it takes to use a run: not its checkpoint, nor a user's files or their modes."""
    for file in own_files(source, RUN):
        if file.name != CHECKPOINT_FILE and file.suffix != EVENTS_SUFFIX:
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def carry(recipe: Recipe, folder: Path) -> dict[str, Any]:
    """Copies the recipe's runs into `folder`, which then needs no other, and returns its record."""
    for step, model in recipe.models.items():
        if model and is_run(Path(model)):
            copy_run(Path(model), folder / step)
            recipe = recipe.changed({f"{step}.model": step})
    return recipe.model_dump(exclude_none=True)

"""What every kind of run has: a config, label names and a model, saved in a folder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file, save_model
from torch import Tensor, nn

from graphcap.data.store import Store
from graphcap.graph.labels import Labels
from graphcap.runs import folder as files
from graphcap.runs.folder import RunManifest
from graphcap.runs.plug_ins import plug_ins, require_offered
from graphcap.runs.recipe import Recipe
from graphcap.runs.saved_config import read_whole_config, write_config
from graphcap.runtime.devices import pick_device
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import whole_file, write_json
from graphcap.runtime.settings import Overrides, Settings, parse_overrides
from graphcap.text.vocabulary import SPECIAL_WORDS


@contextmanager
def _writing(path: Path) -> Iterator[str]:
    with whole_file(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            yield str(draft)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None
        draft.chmod(mode)  # safetensors leaves its files readable by their owner alone.


def save_tensors(
    path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    with _writing(path) as draft:
        save_file(tensors, draft, metadata or None)


def save_module(path: Path, module: nn.Module, metadata: dict[str, str] | None = None) -> None:
    """Tied tensors are stored once, and their other names go into the metadata."""
    with _writing(path) as draft, module.register_state_dict_post_hook(_copy_views):
        save_model(module, draft, metadata)


def _copy_views(module: nn.Module, state: dict[str, Tensor], *_: Any) -> None:
    """`save_model` refuses a part of a storage, such as a weight of an RNN that cuDNN flattened."""
    for key, tensor in state.items():
        if nn.parameter.is_lazy(tensor):
            raise GraphcapError(
                f"{key} has no size, as its lazy layer never ran. Use or remove it."
            )
        if not tensor.is_contiguous() or tensor.nbytes != tensor.untyped_storage().nbytes():
            state[key] = tensor.clone(memory_format=torch.contiguous_format)


def load_tensors(path: Path) -> dict[str, Tensor]:
    """With tied tensors under all their names.

    Unlike `load_model`, this suits a model whose RNNs are flattened, and a file of format 1, which
    has a copy under each name.
    """
    if not path.exists():
        raise GraphcapError(
            f"{path.parent} has no {path.name}. If its training was stopped early, "
            "continue it with --resume. Otherwise copy the run again."
        )
    try:
        tensors, aliases = load_file(path), read_metadata(path)
    except SafetensorError as error:
        raise files.damaged(path, error) from None
    return tensors | {alias: tensors[key] for alias, key in aliases.items() if key in tensors}


def read_metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return file.metadata() or {}


class SavedNames(msgspec.Struct):
    """vocabulary.json."""

    objects: tuple[str, ...]
    predicates: tuple[str, ...]
    attributes: tuple[str, ...]
    words: tuple[str, ...]


def read_names(folder: Path) -> tuple[Labels, tuple[str, ...]]:
    """A run's labels and words."""
    file, task = folder / files.VOCABULARY_FILE, files.read_manifest(folder).task
    saved = files.read_json(file, SavedNames)
    if task == "captioning" and saved.words[: len(SPECIAL_WORDS)] != tuple(SPECIAL_WORDS):
        raise files.damaged(file, "its first words are missing")
    if not saved.objects or (task == "relations" and not saved.predicates):
        raise files.damaged(file, "its labels are missing")
    return Labels(saved.objects, saved.predicates, saved.attributes), saved.words


class Run[C: Settings, M: nn.Module](ABC):
    task: ClassVar[str]
    config_type: ClassVar[type[Settings]]
    model: M

    def __init__(
        self,
        config: C,
        manifest: RunManifest,
        names: Labels,
        words: Sequence[str] = (),
        folder: Path | None = None,
    ) -> None:
        """A run with new weights. `folder` is where its recipe's runs are carried."""
        self.config, self.manifest, self.names = config, manifest, names
        self.words, self.folder = tuple(words), folder
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Makes `model`."""

    @classmethod
    def load(
        cls,
        folder: str | Path,
        device: str | torch.device | None = None,
        encoder: Any = None,
        overrides: Overrides = (),
        *,
        decoder: Any = None,
        weights: bool = True,
    ) -> Self:
        """The run with its best weights, in eval mode.

        Args:
            folder: A run's folder, "bundled", or an id on the Hugging Face hub.
            device: By default CUDA, if there is one.
            encoder: The plug-in that it was trained with, if any. No code is imported unasked.
            overrides: Config keys. They name its views and transforms too, if those are plug-ins.
            decoder: As `encoder`.
        """
        folder = files.run_folder(folder, cls.task)
        saved, changes = read_whole_config(folder), parse_overrides(overrides)
        cls._check_task(folder)
        for kind, part in (("encoder", encoder), ("decoder", decoder)):
            if f"{kind}.name" in plug_ins(saved):
                changes |= {f"{kind}.name": part} if part is not None else {}
            elif kind in saved and part not in (None, name := saved[kind]["name"]):
                raise GraphcapError(f"{folder} was trained with the {kind} {name}. Drop --{kind}.")
        require_offered(saved, changes, folder)
        config: Any = cls.config_type.resolve(saved, changes)
        run = cls.restore(folder, config, weights=weights)
        run.model.eval().to(pick_device(device))
        return run

    @classmethod
    def restore(cls, folder: Path, config: C, *, weights: bool = True) -> Self:
        """The run's names and weights under another config."""
        cls._check_task(folder)
        names, words = read_names(folder)
        with torch.random.fork_rng(devices=[]):
            run = cls(config, files.read_manifest(folder), names, words, folder)
        if weights:
            run.load_weights(folder)
        return run

    @classmethod
    def _check_task(cls, folder: Path) -> None:
        if (task := files.read_manifest(folder).task) != cls.task:
            raise GraphcapError(f"{folder} is a {task} run. Give a {cls.task} run here.")

    def save_weights(self, folder: Path) -> None:
        save_module(folder / files.WEIGHTS_FILE, self.model)

    def load_weights(self, folder: Path) -> None:
        try:
            self.model.load_state_dict(load_tensors(folder / files.WEIGHTS_FILE))
        except RuntimeError as error:
            detail = str(error).partition("\n")[2].strip().partition("\n")[0][:200]
            raise GraphcapError(
                f"The weights in {folder} do not fit this model ({detail}). "
                "Keep the sizes and the encoder that they were trained with. If you have, the "
                f"run's {files.WEIGHTS_FILE} or {files.VOCABULARY_FILE} is damaged: copy it again."
            ) from None

    @property
    def device(self) -> torch.device:
        return next(chain(self.model.parameters(), self.model.buffers())).device

    @property
    def recipe(self) -> Recipe:
        recipe = Recipe.resolve(self.manifest.recipe or {})
        return recipe.within(self.folder) if self.folder else recipe

    def describe_in(self, folder: Path) -> None:
        """Writes all but the weights."""
        if self.manifest.recipe is not None:
            self.manifest.recipe = files.carry(self.recipe, folder)
        files.write_manifest(folder, self.manifest)
        write_config(folder, self.config)
        lists = {
            kind: getattr(self.names, kind) for kind in ("objects", "predicates", "attributes")
        }
        write_json(folder / files.VOCABULARY_FILE, lists | {"words": self.words})

    def check_features(self, store: Store, indices: Any, allowed: bool = False) -> list[str]:
        """Refuses a store that lacks this run's region features for some of these images."""
        wanted, held = self.manifest.extractor, store.manifest.extractor
        if wanted is None:
            return []
        if held is not None and (held, store.features.shape) != (
            wanted,
            (self.manifest.feature_width,),
        ):
            raise GraphcapError(
                f"This run reads features of the kind '{wanted}', and {store.root} holds '{held}'. "
                "Prepare the data with the same `features.*` settings as the run's training data."
            )
        return require_features(store, indices, allowed)


def require_features(store: Store, indices: Any, allowed: bool = False) -> list[str]:
    cure = (
        f"`graphcap prepare --graphs {store.root} --images PHOTOS --out NEW`, and "
        "`--set keep=photos` to leave out those without one"
    )
    return require("region features", store, store.has_features()[indices], cure, allowed)


def require(what: str, store: Store, has: np.ndarray, cure: str, allowed: bool) -> list[str]:
    """Refuses images that lack `what`. If that is `allowed` and some have it, counts them."""
    if has.all():
        return []
    lack = f"{what}, which {store.root} lacks for {(~has).sum():,} of these {len(has):,} images"
    if allowed and has.any():
        return [f"The model reads {lack}. Those are read as having none."]
    raise GraphcapError(f"This model reads {lack}. Add them with {cure}.")

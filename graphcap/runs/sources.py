"""The source code behind a part, for an export, and so that an ablation notices a change."""

import ast
import dis
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch
import torch_geometric

from graphcap.encoders.registry import ENCODERS, is_own
from graphcap.runs.plug_ins import part_names
from graphcap.runtime.registry import Reference, Registry, names_code, split_options
from graphcap.runtime.settings import split_list

# What Python writes into a class, even after it is defined.
_BOOKKEEPING = {"__slotnames__", "__annotations__", "__firstlineno__", "_abc_impl"}


def files_digest(files: Iterable[Path]) -> str:
    return blake2b(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def library_digest(name: str) -> str:
    """Covers what an encoder takes from this package and from PyG. A plug-in may take anything."""
    folder = Path(__file__).parents[1] / "encoders"
    if is_own(name):
        encoder = ENCODERS.find(name)
        parts = [encoder.func, *encoder.args] if isinstance(encoder, partial) else [encoder]
        files = [Path(inspect.getfile(part)) for part in parts]
    else:
        files = list(folder.glob("*.py"))
    # The modules of that package that those import.
    text = b"".join(file.read_bytes() for file in files)
    files += [f for f in folder.glob("*.py") if f"encoders.{f.stem} ".encode() in text]
    shared = folder / "registry.py", folder / "contract.py"
    return files_digest({*files, *shared}) + torch_geometric.__version__


def plug_in_files(*values: Any) -> set[Path]:
    """The files that values such as `a.py:A,b.py:B` read, found without running them."""
    found: set[Path] = set()
    for name in (name for value in values for name in part_names(value or [])):
        for part in split_list(name):
            if (file := Path(split_options(part)[0].rpartition(":")[0])).is_file():
                with suppress(SyntaxError):  # Importing it will say so.
                    _with_neighbours(file, found)
    return found


def plug_in_source(name: str) -> dict[Path, bytes]:
    """The files that make `file.py:Name` or `module:Name` work anywhere, read without running them.

    Paths are relative. An installed library has none, nor has a script or a notebook.
    """
    place, _, attribute = split_options(name)[0].rpartition(":")
    if not place.endswith(".py"):
        spec = PathFinder.find_spec(top := place.partition(".")[0], [str(Path.cwd()), *sys.path])
        origin = Path(spec.origin or "") if spec and top not in ("__main__", "graphcap") else Path()
        if origin.suffix != ".py" or {"site-packages", "dist-packages"} & set(origin.parts):
            return {}
        if origin.name == "__init__.py":  # A file beside the package lets it be named as a file.
            files = origin.parent.rglob("*.py")
            package = {file.relative_to(origin.parents[1]): file.read_bytes() for file in files}
            return package | {Path(f"{place}.py"): f"from {place} import {attribute}\n".encode()}
        place = str(origin)
    folder = Path(place).parent
    return {file.relative_to(folder): file.read_bytes() for file in plug_in_files(f"{place}:")}


def source_digest(registry: Registry, name: str) -> str:
    """Covers a plug-in's whole package, or its file and the neighbours that this imports."""
    if registry.is_built_in(name) or name.startswith(("pyg:", "hf:")):
        return ""
    module = getattr(registry.find(name), "__module__", None) or "builtins"
    file, package = _file_of(module), sys.modules.get(module.partition(".")[0])
    # A namespace package's other folders depend on `sys.path`, which differs in a worker.
    for folder in map(Path, getattr(package, "__path__", ())):
        if file is None or file.is_relative_to(folder):
            return files_digest(folder.rglob("*.py"))
    return files_digest(_with_neighbours(file, set())) if file else ""


def state_digest(registry: Registry, name: str) -> str:
    """Covers what no file tells of a part that lives in this process: an object's attributes
    and weights, a function's closure, and code from a notebook.
    """
    if registry.is_built_in(name) or name.startswith(("pyg:", "hf:")):
        return ""
    if names_code(name) and not isinstance(name, Reference) and not name.startswith("__main__:"):
        return ""
    digest = blake2b()
    for piece in _state(registry.find(name), {}):
        digest.update(piece if isinstance(piece, bytes) else piece.encode(errors="replace"))
    return digest.hexdigest()


def _file_of(module: str | None) -> Path | None:
    file = Path(getattr(sys.modules.get(module or ""), "__file__", None) or "")
    return file if file.suffix == ".py" and file.is_file() else None


def _state(value: Any, seen: dict[int, Any]) -> Iterator[str | bytes]:
    """Pieces that are the same for equal values in every process, as a pickle is not."""
    if isinstance(value, str | bytes | int | float | Path | ModuleType | None):
        yield repr(value)
        return
    if id(value) in seen:
        return
    seen[id(value)] = value  # Kept, so that no later value takes its id.
    yield type(value).__name__
    if isinstance(value, torch.Tensor):
        value = None if torch.nn.parameter.is_lazy(value) else value.double().numpy(force=True)
    if isinstance(value, np.ndarray):
        yield repr(value.tolist()) if value.dtype == object else value.tobytes()
    elif isinstance(value, set | frozenset):
        yield from sorted(repr(list(_state(item, {}))) for item in value)
    else:
        for item in _contents(value):
            yield from _state(item, seen)


def _contents(value: Any) -> Iterable[Any]:
    match value:
        case Mapping():
            return [*value, *value.values()]
        case list() | tuple():
            return value
        case partial():
            return value.func, value.args, value.keywords
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
        case property():
            return [value.fget]
        case staticmethod() | classmethod():
            return [value.__func__]
    if inspect.ismethod(value):
        return value.__self__, value.__func__
    file = _file_of(getattr(value, "__module__", None))
    if inspect.isclass(value):
        own = {key: item for key, item in vars(value).items() if key not in _BOOKKEEPING}
        return [file.read_bytes()] if file else [value.__name__, value.__bases__, own]
    if inspect.isfunction(value):
        code, closure = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
        used = file.read_bytes() if file else list(map(value.__globals__.get, _global_names(code)))
        return code, value.__defaults__, value.__kwdefaults__, closure, used
    return type(value), getattr(value, "__dict__", None) or re.sub(r"0x\w+", "", repr(value))


def _global_names(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return names + [name for own in inner for name in _global_names(own)]


def _with_neighbours(file: Path, found: set[Path]) -> set[Path]:
    found.add(file)
    for node in ast.walk(ast.parse(file.read_bytes())):
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        modules += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
        for name in (module.partition(".")[0] for module in modules):
            if (file.parent / name / "__init__.py").is_file():
                found.update((file.parent / name).rglob("*.py"))
            if (neighbour := file.parent / f"{name}.py").is_file() and neighbour not in found:
                _with_neighbours(neighbour, found)
    return found

"""The source code behind a part, so that an ablation notices when it has changed."""

import ast
import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

import torch_geometric

from graphcap.encoders.registry import ENCODERS, is_own
from graphcap.runs.plug_ins import part_names
from graphcap.runtime.registry import Registry, split_options
from graphcap.runtime.settings import split_list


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


def source_digest(registry: Registry, name: str) -> str:
    """Covers a plug-in's whole package, or its file and the neighbours that this imports."""
    if registry.is_built_in(name) or name.startswith(("pyg:", "hf:")):
        return ""
    factory = registry.find(name)
    package = sys.modules[factory.__module__.partition(".")[0]]
    if hasattr(package, "__path__"):
        files = {file for folder in package.__path__ for file in Path(folder).rglob("*.py")}
    elif getattr(package, "__file__", None):
        files = _with_neighbours(Path(str(package.__file__)), set())
    else:  # Defined in a notebook.
        code = (
            inspect.getsource(part) for part in vars(factory).values() if inspect.isfunction(part)
        )
        return blake2b("".join(code).encode()).hexdigest()
    return files_digest(files)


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

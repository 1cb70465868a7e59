"""The source code behind an encoder, so that an ablation notices when it has changed."""

import ast
import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import torch_geometric

from graphcap.encoders.registry import find_encoder, is_built_in


def files_digest(files: Iterable[Path]) -> str:
    return blake2b(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def library_digest(name: str) -> str:
    """Covers what an encoder takes from this package and from PyG. A plug-in may take anything."""
    if name.startswith("pyg:"):
        from graphcap.encoders import pyg

        layer = pyg.find_layer(name.removeprefix("pyg:"))
        files = [Path(inspect.getfile(part)) for part in (pyg, layer)]
    elif is_built_in(name):
        files = [Path(inspect.getfile(find_encoder(name)))]
    else:
        files = list(Path(__file__).parent.glob("*.py"))
    # The modules of this package that those import.
    text = b"".join(file.read_bytes() for file in files)
    files += [
        f for f in Path(__file__).parent.glob("*.py") if f"encoders.{f.stem} ".encode() in text
    ]
    return files_digest({*files, Path(inspect.getfile(find_encoder))}) + torch_geometric.__version__


def plug_in_files(names: str | None) -> set[Path]:
    """The files that `--encoder a.py:A,b.py:B` reads, found without running them."""
    found: set[Path] = set()
    for name in (names or "").split(","):
        if (file := Path(name.rpartition(":")[0])).is_file():
            with suppress(SyntaxError):  # Importing it will say so.
                _with_neighbours(file, found)
    return found


def source_digest(name: str) -> str:
    """Covers a plug-in's whole package, or its file and the neighbours that this imports."""
    if is_built_in(name):
        return ""
    factory = find_encoder(name)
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

"""The source code behind a plug-in, so that an ablation notices when it has changed."""

import ast
import inspect
import sys
from hashlib import blake2b
from pathlib import Path

from graphcap.encoders.registry import find_encoder, is_built_in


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
    return blake2b(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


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

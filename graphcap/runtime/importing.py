"""Imports a plug-in's file. Its folder is on `sys.path` only while the file imports something."""

import builtins
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from graphcap.runtime.errors import GraphcapError


def import_file(path: Path, name: str) -> ModuleType:
    """Runs the file as the module `name`. It may import its neighbours, inside functions too."""
    spec, target = spec_from_file_location(name, path), path.resolve()
    # In the hub's cache, a file is a link to a blob, and its neighbours lie beside the link.
    folder = target.parent if target.suffix == ".py" else path.parent.resolve()
    if not path.is_file() or spec is None:
        raise GraphcapError(f"{path}: no such file. Check the path.")
    module = sys.modules[name] = module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": partial(_import_from, folder)}
    try:
        with _on_path(folder):
            # Compiled afresh: cached bytecode misses an edit made within the same second.
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _import_from(folder: Path, name: str, *arguments: Any, **options: Any) -> ModuleType:
    """A plug-in's `import`. Neighbours get it too, since they may have late imports as well."""
    with _on_path(folder):
        is_new = name not in sys.modules and (file := folder / f"{name}.py").is_file()
        if is_new and (spec := find_spec(name)) and spec.origin == str(file):
            import_file(file, name)
        return __import__(name, *arguments, **options)


@contextmanager
def _on_path(folder: Path) -> Iterator[None]:
    if missing := str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        yield
    finally:
        if missing:
            sys.path.remove(str(folder))

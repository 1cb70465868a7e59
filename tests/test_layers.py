"""Imports point down the list in docs/architecture.md."""

import ast
from pathlib import Path

import graphcap

LAYERS = (
    "report experiments preparation pipeline builder training runs models encoders decoders "
    "relations vision metrics data formats graph text presets samples distributed devices "
    "settings progress outputs limits errors"
).split()


def test_imports_point_down():
    root, upward = Path(graphcap.__file__).parent, []
    for file in set(root.rglob("*.py")) - {root / "__init__.py"}:
        own = file.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("graphcap."):
                if LAYERS.index(node.module.split(".")[1]) < LAYERS.index(own):
                    upward.append(f"{file.relative_to(root)} imports {node.module}")
    assert not upward

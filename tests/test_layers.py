"""Imports point down the list in docs/architecture.md."""

import re
from pathlib import Path

import graphcap

LAYERS = """
    commands report experiments preparation pipeline captioning concepts relations detection parsing
    runs encoders decoders vision metrics data formats graph presets samples text ops runtime
"""


def test_imports_point_down():
    root, layers, upward = Path(graphcap.__file__).parent, LAYERS.split(), []
    for file in set(root.rglob("*.py")) - {root / "__init__.py"}:
        above = layers[: layers.index(file.relative_to(root).parts[0].removesuffix(".py"))]
        imported = re.findall(r"(?:from|import) graphcap\.(\w+)", file.read_text(encoding="utf-8"))
        upward += [f"{file.relative_to(root)} imports {name}" for name in imported if name in above]
    assert not upward

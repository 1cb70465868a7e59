"""Two CC0 photos that ship with scikit-image (the `samples` extra).

`coffee` is by Rachel Michetti, courtesy of Pikolo Espresso Bar; `chelsea` is by Stefan van der
Walt.
"""

from importlib.resources import files
from pathlib import Path

from graphcap.runtime.errors import GraphcapError


def sample_photo(name: str = "coffee") -> Path:
    """The path of `coffee` (a cup on a table) or `chelsea` (a cat)."""
    try:
        return Path(str(files("skimage") / "data" / f"{name}.png"))
    except ModuleNotFoundError:
        raise GraphcapError("The sample photos need `pip install scikit-image`.") from None

"""Two CC0 photos that ship with scikit-image (the `samples` extra).

`coffee` is by Rachel Michetti, courtesy of Pikolo Espresso Bar; `chelsea` is by Stefan van der
Walt. `python -m graphcap.samples coffee` prints a path.
"""

import sys
from importlib.resources import files
from pathlib import Path


def sample_photo(name: str = "coffee") -> Path:
    """The path of `coffee` (a cup on a table) or `chelsea` (a cat)."""
    return Path(str(files("skimage") / "data" / f"{name}.png"))


if __name__ == "__main__":
    print(sample_photo(*sys.argv[1:]))

"""Results that take long to compute, kept in the user's cache folder."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec
from platformdirs import user_cache_path

from graphcap.runtime.outputs import whole_file


def code_of(package: Path, *modules: str) -> list[bytes]:
    """For a key, so that no result outlives the code that made it."""
    return [(package / f"{module}.py").read_bytes() for module in modules]


def cached[T](kind: str, key: Any, shape: type[T], compute: Callable[[], T]) -> T:
    """What `compute` gives, or gave before. `key` holds all that it depends on."""
    return cached_each(kind, [key], shape, lambda places: [compute()])[0]


def cached_each[T](
    kind: str, keys: Sequence[Any], shape: type[T], compute: Callable[[list[int]], Iterable[T]]
) -> list[T]:
    """As `cached`, for results that are computed together, from the places of their keys."""
    digests = (blake2b(msgspec.msgpack.encode(key), digest_size=16).hexdigest() for key in keys)
    files, results = [user_cache_path("graphcap") / kind / f"{d}.msgpack" for d in digests], {}
    for place, file in enumerate(files):
        with suppress(OSError, msgspec.DecodeError):
            results[place] = msgspec.msgpack.decode(file.read_bytes(), type=shape)
    if missing := [place for place in range(len(files)) if place not in results]:
        for place, result in zip(missing, compute(missing), strict=True):
            results[place] = result
            with suppress(OSError), whole_file(files[place]) as draft:  # A home may be read-only.
                draft.write_bytes(msgspec.msgpack.encode(result))
    return [results[place] for place in range(len(files))]

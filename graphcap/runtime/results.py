"""The base of what the commands return."""

from typing import TYPE_CHECKING, Any


class AttributeDict(dict[str, Any]):
    """A dict whose keys are attributes too. Each subclass declares and documents its own."""

    __setattr__ = dict.__setitem__

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    if not TYPE_CHECKING:  # So that type checkers catch a misspelt attribute.

        def __getattr__(self, name: str) -> Any:
            if name not in self:
                raise AttributeError(f"This result has no '{name}'. It has: {', '.join(self)}.")
            return self[name]

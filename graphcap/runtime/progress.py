"""Progress bars on stderr, shown only in a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
_ONE_BAR = Lock()


@contextmanager
def progress_bar(
    description: str, total: int | None, completed: int = 0
) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar."""
    # A step of longer work shows no bar of its own. A notebook cannot redraw a line.
    shown = sys.stderr.isatty() and _ONE_BAR.acquire(blocking=False)
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not shown,
    )
    with ExitStack() as stack:
        if shown:
            stack.callback(_ONE_BAR.release)
        stack.enter_context(progress)
        task = progress.add_task(description, total=total, completed=completed)
        yield lambda count: progress.advance(task, count)


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    if not sys.stderr.isatty():  # A hidden bar would still cost microseconds an item.
        yield from items
        return
    with progress_bar(description, total) as advance:
        for item in items:
            yield item
            advance(1)

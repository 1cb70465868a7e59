"""Work that is done in the background, before its turn."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def ahead[S, T](
    work: Callable[[S], T], items: Iterable[S], count: int, threads: int = 1
) -> Iterator[T]:
    """`map(work, items)`, with up to `count` results made early, by other threads."""
    pool, pending = ThreadPoolExecutor(threads), deque[Future[T]]()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

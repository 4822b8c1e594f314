"""Ordered work on threads, with bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

import cv2

CORES: int = min(cv2.getNumberOfCPUs(), 32)  # OpenCV's count respects a container's quota


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T], workers: int = CORES) -> Generator[R]:
    """Like `map`, but only a few items ahead: `Executor.map` would swallow a whole video first."""

    def futures() -> Iterator[Future[R]]:
        try:
            for item in items:
                yield pool.submit(copy_context().run, function, item)
        except Exception as error:  # it waits its turn, or a damaged video would lose the frames read ahead
            failed: Future[R] = Future()
            failed.set_exception(error)
            yield failed

    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[R]] = deque()
        for future in futures():
            pending.append(future)
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

"""Ordered work on threads, with bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import cv2

T = TypeVar("T")
R = TypeVar("R")

CORES: int = min(cv2.getNumberOfCPUs(), 32)  # OpenCV's count respects a container's quota


def parallel_map(function: Callable[[T], R], items: Iterable[T], workers: int = CORES) -> Generator[R]:
    """Like `map`, but only a few items ahead: `Executor.map` would swallow a whole video first."""
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

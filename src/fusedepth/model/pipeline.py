"""Many images through a model, with reading and writing on other threads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice, repeat
from typing import TypeVar

import numpy as np

from fusedepth.errors import UserError
from fusedepth.model.model import Input, Model
from fusedepth.parallel import parallel_map

T = TypeVar("T")
R = TypeVar("R")


def predict_stream(
    model: Model,
    items: Iterable[T],
    prepare: Callable[[T], Input],
    finish: Callable[[T, Input, np.ndarray], R],
) -> Iterator[tuple[T, R | UserError]]:
    """Each item, in order, with what `finish` made of its depth, or with what was wrong with it."""

    def prepared(item: T) -> tuple[T, Input | UserError]:
        try:
            return item, prepare(item)
        except UserError as error:
            return item, error

    def batches() -> Iterator[list[tuple[T, Input | UserError]]]:
        ready = parallel_map(prepared, items)
        for _, group in groupby(ready, key=lambda job: isinstance(job[1], Input) and job[1].pixels.shape):
            while batch := list(islice(group, model.batch_size)):
                yield batch

    def outputs(batch: list[tuple[T, Input | UserError]]) -> list[tuple[T, Input | UserError, np.ndarray | None]]:
        inputs = [given for _, given in batch if isinstance(given, Input)]
        return [(job[0], job[1], output) for job, output in zip(batch, model.run(inputs) if inputs else repeat(None))]

    def finished(job: tuple[T, Input | UserError, np.ndarray | None]) -> tuple[T, R | UserError]:
        item, given, output = job
        if isinstance(given, UserError):
            return item, given
        assert output is not None
        try:
            return item, finish(item, given, model.depth_from(given, output))
        except UserError as error:
            return item, error

    with model.lanes() as lanes:
        results = parallel_map(outputs, batches(), lanes) if lanes > 1 else map(outputs, batches())
        yield from parallel_map(finished, chain.from_iterable(results))

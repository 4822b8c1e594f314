"""Many images through a model, with reading and writing on other threads."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import batched, chain, groupby
from typing import TYPE_CHECKING

from fusedepth.errors import UserError
from fusedepth.model.estimate import Estimate
from fusedepth.parallel import parallel_map

if TYPE_CHECKING:
    from fusedepth.model.model import Input, Model, Outputs


def predict_stream[T, R](
    model: "Model",
    items: Iterable[T],
    prepare: "Callable[[T], Input]",
    finish: "Callable[[T, Input, Estimate], R]",
) -> Generator[tuple[T, R | UserError]]:
    """Each item, in order, with what `finish` made of its estimate, or with what was wrong with it.

    Close it if you leave it early: until then it holds the model's lanes.
    """

    def prepared(item: T) -> "tuple[T, Input | UserError]":
        try:
            return item, prepare(item)
        except UserError as error:
            return item, UserError(error.for_commands)  # without the traceback, which holds the frame

    def batches() -> "Iterator[Sequence[tuple[T, Input | UserError]]]":
        ready = parallel_map(prepared, items)
        for _, group in groupby(ready, key=lambda job: isinstance(job[1], UserError) or job[1].pixels.shape):
            yield from batched(group, model.batch_size)

    def outputs(batch: "Sequence[tuple[T, Input | UserError]]") -> "list[tuple[T, Input | UserError, Outputs]]":
        inputs = [given for _, given in batch if not isinstance(given, UserError)]
        return [(*job, maps) for job, maps in zip(batch, model.run(inputs) if inputs else [{}] * len(batch))]

    def finished(job: "tuple[T, Input | UserError, Outputs]") -> tuple[T, R | UserError]:
        item, given, maps = job
        if isinstance(given, UserError):
            return item, given
        try:
            return item, finish(item, given, model.estimate_from(given, maps))
        except UserError as error:
            return item, error

    with model.lanes() as lanes:
        results = parallel_map(outputs, batches(), lanes) if lanes > 1 else map(outputs, batches())
        yield from parallel_map(finished, chain.from_iterable(results))

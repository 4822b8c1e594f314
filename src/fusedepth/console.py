"""Messages and progress bars. They go to standard error, which leaves standard output to results."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

T = TypeVar("T")

# No markup: a file called "[red]" stays a name.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
say = console.print


def warn(message: str) -> None:
    say(message, style="yellow")


def say_some(messages: list[str], most: int = 20) -> None:
    for message in messages[:most]:
        warn(message)
    if len(messages) > most:
        warn(f"... and {len(messages) - most} more.")


def progress_bar() -> Progress:
    return Progress(
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


def track(items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    with progress_bar() as bar:
        task = bar.add_task(description, total=total)
        for item in items:
            yield item
            bar.advance(task)

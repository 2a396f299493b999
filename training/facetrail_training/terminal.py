"""Progress and warnings of the training commands, on standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from facetrail.cli.terminal import say


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}")


@contextmanager
def showing_warnings() -> Iterator[None]:
    logger, handler = logging.getLogger(__package__), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def showing_progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar for the current step, with the time since the first. A log file gets a line for each step."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def show(step: str, done: int, total: int) -> None:
            if bar.disable and step != bar.tasks[0].description:
                say(step)
            # Never quite complete, since that would stop the clock.
            bar.update(task, description=step, completed=done, total=total + 1e-6)

        yield show

"""What the person at the terminal sees. It goes to standard error, since standard output is for data."""

import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from facetrail.stages.batch.job import Outcome

_NAMED_OUTPUTS = 5


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name can neither break the line nor steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


class BatchDisplay:
    def __init__(self, total: int) -> None:
        self._total = total
        self._outcomes: list[Outcome] = []
        self._started = time.monotonic()
        self._tasks: dict[Path | None, TaskID] = {}
        self._bars = _make_bars() if sys.stderr.isatty() else None
        if self._bars is not None and total > 1:
            self._tasks[None] = self._bars.add_task("all", total=total, unit="clips")

    def __enter__(self) -> Self:
        if self._bars is not None:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars is not None:
            self._bars.stop()

    def advance(self, source: Path, done: int, expected: int | None) -> None:
        if self._bars is not None:
            if source not in self._tasks:
                self._tasks[source] = self._bars.add_task(printable(source.name), total=expected, unit="frames")
            elif done == 1:  # the second pass over its frames
                self._bars.reset(self._tasks[source], unit="frames of the overlay")
            self._bars.update(self._tasks[source], completed=done, total=expected and max(done, expected))

    def finish(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        if self._bars is not None:
            if outcome.source in self._tasks:
                self._bars.remove_task(self._tasks.pop(outcome.source))
            if None in self._tasks:
                self._bars.advance(self._tasks[None])
        count = f"[{len(self._outcomes)}/{self._total}] " if self._total > 1 else ""
        outputs = ", ".join(map(str, outcome.outputs[:_NAMED_OUTPUTS]))
        if len(outcome.outputs) > _NAMED_OUTPUTS:
            outputs += f" and {len(outcome.outputs) - _NAMED_OUTPUTS} more"
        if outcome.status == "tracked":
            found = f"a face in {outcome.frames_with_face:,} of {_counted(outcome.frames, 'frame')}"
            say(f"{count}{outcome.source}: {found} -> {outputs}")
            if outcome.note:
                say(outcome.note)
        elif self._total > 1 and outcome.status == "failed":
            say(f"{count}{outcome.source}: failed")
        elif self._total == 1 and outcome.status == "skipped":
            say(f"{outcome.source}: skipped, as it is finished already -> {outputs}")

    def summarise(self) -> bool:
        """Print the problems, last of all so that they are not lost among the successes. True if there are none."""
        problems = [outcome.problem for outcome in self._outcomes if outcome.problem]
        for problem in problems:
            say(f"facetrail: {problem}")
        if self._total > 1:
            counts = Counter(o.status if o.status == "failed" or not o.problem else "damaged" for o in self._outcomes)
            counts["not finished"] = self._total - len(self._outcomes)
            parts = ", ".join(f"{count:,} {status}" for status, count in counts.most_common() if count)
            frames = sum(outcome.frames for outcome in self._outcomes if outcome.status == "tracked")
            seconds = time.monotonic() - self._started
            say(f"{self._total:,} clips: {parts}. {_counted(frames, 'frame')} in {seconds:.1f} s.")
        return not problems


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _make_bars() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[unit]}"),
        TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        refresh_per_second=4,  # drawing holds the GIL
        transient=True,
    )

"""From a file's timestamps, which may be missing, repeated or out of order, to times that always advance."""

import math
from collections import deque
from collections.abc import Iterable, Iterator

LOOK_AHEAD = 4  # frames; enough to sort the stamps of B-frames that were stamped in decoding order
NEAR = 1.0  # seconds within which stamps count as shuffled, not as broken
CATCH_UP = 0.001  # seconds between frames while made-up times are ahead of the file's
LONGEST_PAUSE = 4 * 3600.0  # seconds; a longer jump is a broken clock, and more than an MP4's frame can last


class Clock:
    """Gives each frame its stamp if that is usable, and otherwise the time one frame's duration after the last."""

    def __init__(self) -> None:
        self._time: float | None = None
        self._stamp: float | None = None
        self._duration = 0.0
        self._offset = 0.0

    def tick(self, stamp: float | None, duration: float, room: float = math.inf) -> float:
        """`room` is the longest step that leaves the coming frames their own stamps."""
        if self._time is None:
            time = max(stamp or 0.0, 0.0)
        elif stamp is None or stamp == self._stamp:
            time = self._time + min(self._duration, room)
        elif self._stamp is not None and not 0 < stamp - self._stamp <= LONGEST_PAUSE:
            # The stamps start again, as in joined recordings.
            time = self._time + self._duration
            self._offset = time - stamp
        elif (time := stamp + self._offset) < self._time + 1e-5:
            time = self._time + CATCH_UP  # whole durations would keep the lead for good, and lose the sound
        self._time, self._duration = time, duration
        if stamp is not None:
            self._stamp = stamp
        return time


def timed[T](stamped: Iterable[tuple[T, float | None, float]]) -> Iterator[tuple[T, float]]:
    """Each item, given with its stamp and duration, with its time. Looking ahead mends more than a `Clock` can."""
    clock = Clock()
    items: deque[tuple[T, float]] = deque()
    stamps: deque[float | None] = deque()
    previous, repeats = -math.inf, 0

    def take() -> tuple[T, float]:
        nonlocal previous, repeats
        stamp, room = _next_stamp(stamps, previous), math.inf
        if stamp is not None and stamp != previous:
            previous, repeats = stamp, 0
        else:
            repeats += 1
            for position, later in enumerate(stamps, 1):
                if later is not None and later > previous:
                    room = (later - previous) / (repeats + position)
                    break
        item, duration = items.popleft()
        return item, clock.tick(stamp, duration, room)

    for item, stamp, duration in stamped:
        items.append((item, duration))
        stamps.append(stamp)
        if len(items) > LOOK_AHEAD:
            yield take()
    while items:
        yield take()


def _next_stamp(stamps: deque[float | None], previous: float) -> float | None:
    """Take the first stamp, or swap it for an earlier one just behind it. A lone wild one counts as missing."""
    stamp = stamps.popleft()
    if stamp is None:
        return None
    following = stamps[0] if stamps else None
    if following is not None and following > previous and not previous <= stamp <= following + NEAR:
        return None
    for position in range(len(stamps)):
        later = stamps[position]
        if later is not None and max(previous, stamp - NEAR) < later < stamp:
            stamp, stamps[position] = later, stamp
    return stamp

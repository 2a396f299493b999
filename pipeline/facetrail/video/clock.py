"""From a file's timestamps, which may be missing, repeated or out of order, to times that always advance."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

LOOK_AHEAD = 4  # frames; enough to sort the stamps of B-frames that were stamped in decoding order
NEAR = 1.0  # seconds within which stamps count as shuffled, not as broken
CATCH_UP = 0.001  # seconds between frames while made-up times are ahead of the file's


class Clock:
    """Gives each frame its stamp if that is usable, and otherwise the time one frame's duration after the last."""

    def __init__(self) -> None:
        self._time: float | None = None
        self._stamp: float | None = None
        self._duration = 0.0
        self._offset = 0.0

    def tick(self, stamp: float | None, duration: float) -> float:
        if self._time is None:
            time = max(stamp or 0.0, 0.0)
        elif stamp is None or stamp == self._stamp:
            time = self._time + self._duration
        elif self._stamp is not None and stamp < self._stamp:  # the stamps start again, as in joined recordings
            time = self._time + self._duration
            self._offset = time - stamp
        elif (time := stamp + self._offset) < self._time + 1e-5:
            time = self._time + CATCH_UP  # whole durations would keep the lead for good, and lose the sound
        self._time, self._duration = time, duration
        if stamp is not None:
            self._stamp = stamp
        return time


def in_order(stamped: Iterable[tuple[T, float | None]]) -> Iterator[tuple[T, float | None]]:
    """The same items, with stamps that are shuffled among neighbours sorted, and lone wild ones dropped."""
    items: deque[T] = deque()
    stamps: deque[float | None] = deque()
    previous = float("-inf")

    def take() -> tuple[T, float | None]:
        nonlocal previous
        stamp = stamps.popleft()
        if stamp is None:
            return items.popleft(), None
        following = stamps[0] if stamps else None
        if following is not None and following > previous and not previous <= stamp <= following + NEAR:
            return items.popleft(), None
        for position in range(len(stamps)):
            later = stamps[position]
            if later is not None and max(previous, stamp - NEAR) < later < stamp:
                stamp, stamps[position] = later, stamp
        previous = stamp
        return items.popleft(), stamp

    for item, stamp in stamped:
        items.append(item)
        stamps.append(stamp)
        if len(items) > LOOK_AHEAD:
            yield take()
    while items:
        yield take()

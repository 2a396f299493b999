"""Always the newest frame: a thread reads the source at its own pace, whatever the consumer does."""

import atexit
import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import closing

from facetrail.errors import FacetrailError
from facetrail.video.frame import Frame
from facetrail.video.sources import Source

POLL = 0.05  # seconds between looks at whether to stop
PARTING = 0.3  # seconds to wait for the thread; one that is stuck in a silent source ends by itself


class SourceLost(FacetrailError):
    """A camera or a stream gave no frame for the whole time that it was retried."""


class Feed:
    """`received` and `dropped` count frames; `arrived` is when the one last yielded was decoded, by time.monotonic."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.received = self.dropped = 0
        self.arrived = self._heard = 0.0
        self._ready: deque[tuple[Frame, float]] = deque()
        self._changed = threading.Condition()
        self._waiting = True
        self._stopping = self._finished = False
        self._failure: Exception | None = None

    def stop(self) -> None:
        """Make `frames` end. It takes no lock, so any thread or a signal handler may call it."""
        self._stopping = True

    def frames(self) -> Generator[Frame]:
        stop = threading.Event()
        thread = threading.Thread(target=self._read, args=(stop,), name="facetrail-feed", daemon=True)

        def part() -> None:
            stop.set()
            if thread is not threading.current_thread():
                thread.join(PARTING)

        self._heard = time.monotonic()
        atexit.register(part)  # a script may end with this generator open, and the thread inside the decoder
        thread.start()
        try:
            while frame := self._take():
                yield frame
        finally:
            part()
            atexit.unregister(part)

    def _take(self) -> Frame | None:
        with self._changed:
            self._waiting = self._waiting or not self._ready
            while not (self._ready or self._finished or self._stopping):
                if time.monotonic() - self._heard > self.source.patience:
                    source = self.source
                    raise SourceLost(f"{source.name}: no frame for {source.patience:g} s: {source.advice}")
                self._changed.wait(POLL)
            self._waiting = False
            if self._ready and not self._stopping:
                frame, self.arrived = self._ready.popleft()
                return frame
        if self._failure and not self._stopping:
            raise self._failure
        return None

    def _read(self, stop: threading.Event) -> None:
        try:
            with closing(self.source.frames(stop)) as frames:
                for frame in frames:
                    with self._changed:
                        # A frame that came to a waiting consumer is its own, even if the next comes before it wakes.
                        if len(self._ready) > self._waiting:
                            self._ready.pop()
                            self.dropped += 1
                        self._heard = time.monotonic()
                        self._ready.append((frame, self._heard))
                        self.received += 1
                        self._changed.notify()
        except Exception as error:
            self._failure = error
        with self._changed:
            self._finished = True
            self._changed.notify()

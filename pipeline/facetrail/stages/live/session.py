"""From a live source to frames with faces: newest frame -> track -> measure."""

import atexit
import os
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import numpy as np

from facetrail.align.detection import strongest
from facetrail.align.model import Model, load_model
from facetrail.errors import FacetrailError
from facetrail.model.face import box_around, covered_share
from facetrail.model.shape import similarity, transform
from facetrail.stages.pipeline import measure_faces, track_faces
from facetrail.stages.settings import TrackerSettings
from facetrail.tracking.appearance import Appearance
from facetrail.tracking.measures import Gauge
from facetrail.tracking.smoothing import CausalSmoother
from facetrail.tracking.tracker import Observation, Tracker
from facetrail.video.frame import Frame
from facetrail.video.sources import RETRY, Source, find_source

_POLL_SECONDS = 0.05  # between looks at whether to stop
_JOIN_SECONDS = 0.3  # a thread that is stuck in a silent source ends by itself


class Session:
    """An iterator of frames that also tells how the feed is doing. Leaving the loop closes the source."""

    def __init__(self, source: Source, model: Model | str | Path | None, settings: TrackerSettings) -> None:
        self.feed, self.settings = Feed(source), settings
        self.model = model if isinstance(model, Model) else load_model(model)
        self._afresh = threading.Event()
        self._frames = _tracked(self.feed, Tracker(self.model, **settings.for_tracker()), self._afresh)
        _warm_up(self.model)

    def __iter__(self) -> Iterator[Frame]:
        return self._frames

    def __next__(self) -> Frame:
        return next(self._frames)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """For the thread that iterates; others call `stop`."""
        self._frames.close()

    def stop(self) -> None:
        """End the iteration, from any thread."""
        self.feed.stop()

    def search_afresh(self) -> None:
        """Forget the faces being followed, from any thread."""
        self._afresh.set()

    @property
    def dropped(self) -> int:
        """Frames that were replaced by a newer one before they were asked for."""
        return self.feed.dropped

    @property
    def latency(self) -> float:
        """Seconds since the current frame was decoded."""
        return time.monotonic() - self.feed.arrived


def live(
    source: str | int | os.PathLike[str] | None = None,
    model: Model | str | Path | None = None,
    *,
    size: tuple[int, int] | None = None,
    rate: float | None = None,
    retry: float = RETRY,
    **options: Any,
) -> Session:
    """Yield the newest frame of a camera, a stream's URL or a file played at its own pace, with its faces.

    The options are those of `TrackerSettings`. Frames that come while the loop's body runs are dropped, all but the
    last, and show as gaps in `frame.index`. After `retry` seconds without a frame, FacetrailError is raised.
    """
    return Session(find_source(source, size, rate, retry), model, TrackerSettings(**options))


def _tracked(feed: Feed, tracker: Tracker, afresh: threading.Event) -> Generator[Frame]:
    def resetting(frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame in frames:
            if afresh.is_set():
                afresh.clear()
                tracker.reset()
            yield frame

    with closing(feed.frames()) as newest:
        yield from measure_faces(track_faces(resetting(newest), tracker), tracker.model.scheme)


def _warm_up(model: Model) -> None:
    """Run every kernel once, so that neither the first frame nor the first face waits for one to load."""
    noise = np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8)
    noise.flags.writeable = False  # as a decoder's luma is
    face, cached = model.cascade.follow(noise, model.fit(noise, box=(100, 60, 120, 120)).points)
    model.cascade.follow(noise, face.points, cached)
    tracker, smoother = Tracker(model), CausalSmoother()
    for moment in (0.0, 0.1, 0.2):
        tracker.update(noise, moment)
        smoother.update([face], moment)
    # Noise gives the detector nothing to work on, and the tracker no face.
    strongest(np.ones((1, 7)))
    covered_share(box_around(face.points), box_around(face.points))
    transform(similarity(1.0, 0.0, 0.0, 0.0), face.points)
    Observation.of(face, noise)
    appearance = Appearance()
    appearance.describe(noise, appearance.mean)
    Gauge(model.scheme).values(face.points, face.point_confidence)


class SourceLost(FacetrailError):
    """A camera or a stream gave no frame for the whole time that it was retried."""


class Feed:
    """Always the newest frame: a thread reads the source at its own pace, whatever the consumer does.

    `received` and `dropped` count frames; `arrived` is when the one last yielded was decoded, by time.monotonic.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.received = self.dropped = 0
        self.arrived = self._last_received = 0.0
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

        def join() -> None:
            stop.set()
            if thread is not threading.current_thread():
                thread.join(_JOIN_SECONDS)

        self._last_received = time.monotonic()
        atexit.register(join)  # a script may end with this generator open, and the thread inside the decoder
        thread.start()
        try:
            while frame := self._take():
                yield frame
        finally:
            join()
            atexit.unregister(join)

    def _take(self) -> Frame | None:
        with self._changed:
            self._waiting = self._waiting or not self._ready
            while not (self._ready or self._finished or self._stopping):
                if time.monotonic() - self._last_received > self.source.patience:
                    source = self.source
                    raise SourceLost(f"{source.name}: no frame for {source.patience:g} s: {source.advice}")
                self._changed.wait(_POLL_SECONDS)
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
                        self._last_received = time.monotonic()
                        self._ready.append((frame, self._last_received))
                        self.received += 1
                        self._changed.notify()
        except Exception as error:
            self._failure = error
        with self._changed:
            self._finished = True
            self._changed.notify()

"""From a live source to frames with faces: newest frame -> track -> measure."""

import os
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from facetrail.align.detection import strongest
from facetrail.align.model import MIN_FACE, Model, load_model
from facetrail.model.shape import similarity, transform
from facetrail.stages.faces import track_faces
from facetrail.stages.live.feed import Feed
from facetrail.stages.measure import measure_faces
from facetrail.tracking.following import face_descriptor
from facetrail.tracking.measures import Gauge
from facetrail.tracking.smoothing import CausalSmoother
from facetrail.tracking.tracker import Tracker
from facetrail.video.frame import Frame
from facetrail.video.sources import RETRY, Source, find_source


class Session:
    """An iterator of frames that also tells how the feed is doing. Leaving the loop closes the source."""

    def __init__(self, source: Source, model: Model | str | Path | None, **tracking: Any) -> None:
        """`tracking` are the options of `Tracker`."""
        self.feed = Feed(source)
        self.model = model if isinstance(model, Model) else load_model(model)
        self._afresh = threading.Event()
        self._frames = _tracked(self.feed, Tracker(self.model, **tracking), self._afresh)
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
    max_faces: int | None = None,
    min_face: int = MIN_FACE,
    anchors: ArrayLike | None = None,
    smooth: bool = True,
) -> Session:
    """Yield the newest frame of a camera, a stream's URL or a file played at its own pace, with its faces.

    The options are those of `facetrail live`. Frames that come while the loop's body runs are dropped, all but the
    last, and show as gaps in `frame.index`. After `retry` seconds without a frame, FacetrailError is raised.
    """
    found = find_source(source, size, rate, retry)
    return Session(found, model, max_faces=max_faces, min_face=min_face, anchors=anchors, smooth=smooth)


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
    face = model.cascade.follow(noise, model.fit(noise, box=(100, 60, 120, 120)).points)
    tracker, smoother = Tracker(model), CausalSmoother()
    for moment in (0.0, 0.1):
        tracker.update(noise, moment)
        smoother.update([face], moment)
    # Noise gives the detector nothing to work on, and the tracker no face.
    strongest(np.ones((1, 5)))
    transform(similarity(1.0, 0.0, 0.0, 0.0), face.points)
    face_descriptor(noise, face.points)
    Gauge(model.scheme).values(face.points, face.point_confidence)

"""From a video to frames with faces: decode -> track and trace back -> smooth -> measure.

Each stage is a function from an iterator of frames to an iterator of frames.
"""

import atexit
import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from queue import Queue, ShutDown
from typing import Any

import cv2
import numpy as np

from facetrail.align.model import Model, load_model
from facetrail.errors import FacetrailError
from facetrail.model.face import Image
from facetrail.model.scheme import Scheme
from facetrail.stages.settings import Settings
from facetrail.tracking.measures import Gauge
from facetrail.tracking.smoothing import smooth
from facetrail.tracking.tracker import Tracker
from facetrail.video.frame import Frame
from facetrail.video.reader import Video

_DECODED_AHEAD = 8  # frames; half as many where later stages hold pictures too

LOOK_BACK = 1.25  # seconds; a little longer than the tracker takes to search the whole picture
# The pictures that are held, in pixels as they were filmed. Past the first limit they are halved, to save memory.
_WHOLE_PIXELS, _HELD_PIXELS = 40 * 1920 * 1080, 320 * 1920 * 1080
_LARGE = 3e6  # pixels; most such pictures would be halved anyway, so only the newest two are whole


def file_tracker(model: Model, settings: Settings) -> Tracker:
    """The tracker's own filter lags, so it is off: a file's frames are smoothed by a later stage, which looks ahead."""
    return Tracker(model, **settings.for_tracker() | {"smooth": False})


def tracked_frames(
    video: Video, tracker: Tracker, settings: Settings, *, keep_pictures: bool = True, overlap: bool = True
) -> Generator[Frame]:
    """With `overlap`, a thread decodes while the caller's tracks. Close the generator before the video."""
    decoded = (frame for frame in video.frames(settings.start, settings.end))
    depth = _DECODED_AHEAD // 2 if keep_pictures else _DECODED_AHEAD
    with closing(ahead(decoded, depth) if overlap else decoded) as source:
        frames = trace_faces(source, tracker, keep_pictures)
        if settings.smooth:
            frames = smooth_faces(frames)
        yield from measure_faces(frames, settings.scheme_for(tracker.model.scheme), settings.aligned)


def track(path: str | Path, model: Model | str | Path | None = None, **options: Any) -> Generator[Frame]:
    """Yield each frame of a video or photo, with its faces. The options are the fields of `Settings`.

    The faces are the rows of the command's table, but their ids are those known at the time, not the settled ones.
    A file that cannot be opened raises FacetrailError at once; a damaged one, after its last good frame.
    Frames hold their pictures, so keep `frame.faces` rather than the frames of a long video.
    """
    settings = Settings(**options)
    loaded = model if isinstance(model, Model) else load_model(model)
    video = Video(path)

    def frames() -> Generator[Frame]:
        with video:
            yield from tracked_frames(video, file_tracker(loaded, settings), settings, overlap=not video.is_photo)

    return frames()


def track_faces(frames: Iterable[Frame], tracker: Tracker, keep_pictures: bool = True) -> Iterator[Frame]:
    """Yield each frame at once. Without `keep_pictures`, later stages hold no picture."""
    for frame in frames:
        faces = tracker.update(_luma(frame), frame.time)
        yield replace(frame, picture=frame.picture if keep_pictures else None, faces=faces)


def trace_faces(frames: Iterable[Frame], tracker: Tracker, keep_pictures: bool = True) -> Iterator[Frame]:
    """As `track_faces`, but LOOK_BACK late, so that a face that is found can be followed back to where it appeared."""

    def traced(frames: Iterable[Frame]) -> Iterator[Frame]:
        held: deque[_HeldFrame] = deque()
        followed: set[int] = set()
        for frame in frames:
            image = _luma(frame)
            faces = tracker.update(image, frame.time)
            for face in faces:
                if held and face.id not in followed:
                    free = list(itertools.takewhile(lambda h: len(h.frame.faces) < tracker.max_faces, reversed(held)))
                    earlier = ((each.image(), each.frame.time, each.frame.faces) for each in free)
                    for found, each in zip(tracker.trace_back(face, earlier), free, strict=False):
                        each.frame = replace(each.frame, faces=sorted([*each.frame.faces, found], key=attrgetter("id")))
            followed = {face.id for face in faces}

            picture = frame.picture if keep_pictures else None
            held.append(_HeldFrame(replace(frame, picture=picture, faces=faces), image, image.shape))
            if len(held) > (whole := _WHOLE_PIXELS // image.size if image.size < _LARGE else 2):
                held[-1 - whole].halve()
            # No face can be followed back through a frame that is full.
            most = 0 if len(faces) >= tracker.max_faces else _HELD_PIXELS // image.size
            while held and (len(held) > most or abs(frame.time - held[0].frame.time) > LOOK_BACK):
                yield held.popleft().frame
        yield from (each.frame for each in held)

    return _flushing(traced, frames)


@dataclass
class _HeldFrame:
    frame: Frame
    pixels: Image
    shape: tuple[int, ...]

    def halve(self) -> None:
        height, width = self.shape
        half = (width + 1) // 2, (height + 1) // 2
        self.pixels = np.asarray(cv2.resize(self.pixels, half, interpolation=cv2.INTER_LINEAR), np.uint8)

    def image(self) -> Image:
        """At the size at which it was filmed."""
        if self.pixels.shape == self.shape:
            return self.pixels
        return np.asarray(cv2.resize(self.pixels, self.shape[::-1]), np.uint8)


def _luma(frame: Frame) -> Image:
    if frame.picture is None:
        raise FacetrailError(f"frame {frame.index} has no picture to track")
    return frame.picture.luma()


def smooth_faces(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Smooth without lag, by holding a few frames back."""

    def smoothed(frames: Iterable[Frame]) -> Iterator[Frame]:
        return (replace(frame, faces=faces) for frame, faces in smooth(frames, attrgetter("time"), attrgetter("faces")))

    return _flushing(smoothed, frames)


def _flushing(stage: Callable[[Iterable[Frame]], Iterator[Frame]], frames: Iterable[Frame]) -> Iterator[Frame]:
    """Run a stage that holds frames back. If the frames end in an error, those held come out first."""
    failures = []

    def until_failure() -> Iterator[Frame]:
        try:
            yield from frames
        except FacetrailError as error:
            failures.append(error)

    yield from stage(until_failure())
    if failures:
        raise failures.pop()


def measure_faces(frames: Iterable[Frame], scheme: Scheme, aligned: bool = False) -> Iterator[Frame]:
    """Give each face the values of `measure_names(scheme, aligned)`, in place of any that it had."""
    gauge = Gauge(scheme, aligned)
    return (replace(frame, faces=[replace(face, measures=gauge(face)) for face in frame.faces]) for frame in frames)


def with_pictures(
    frames: Iterator[Frame], video: Video, start: float | None, end: float | None, overlap: bool = True
) -> Generator[Frame]:
    """A span of `video`, with the faces of a table's `frames`. Close the generator before the video."""
    decoded = (frame for frame in video.frames(start, end))
    listed = next(frames, None)
    with closing(ahead(decoded) if overlap else decoded) as source:
        for frame in source:
            while listed and listed.index < frame.index:
                listed = next(frames, None)
            yield replace(frame, faces=listed.faces) if listed and listed.index == frame.index else frame


def ahead[Item](items: Iterable[Item], depth: int = 4) -> Generator[Item]:
    """Yield `items`, which a thread of their own produces at most `depth` ahead.

    An error in that thread is raised here, after the items that came before it. Closing this generator
    stops the thread, closes `items` if it is a generator, and waits for both.
    """
    ready, room, failures = Queue[Item](), threading.Semaphore(depth - 1), []
    # Waking the producer takes the GIL from the consumer, so it is given room for half a queue at a time.
    half = max(depth // 2, 1)

    def produce() -> None:
        try:
            with suppress(ShutDown), closing(items) if isinstance(items, Generator) else nullcontext():
                for item in items:
                    ready.put(item)
                    room.acquire()
        except BaseException as error:
            failures.append(error)
        ready.shutdown()

    def stop() -> None:
        ready.shutdown(immediate=True)
        room.release()
        if thread is not threading.current_thread():
            thread.join()

    thread = threading.Thread(target=produce, name="facetrail-stage", daemon=True)
    atexit.register(stop)  # a script may end with this generator still open, and the thread inside the decoder
    thread.start()
    try:
        with suppress(ShutDown):
            for count in itertools.count(1):
                item = ready.get()
                if count % half == 0:
                    room.release(half)
                yield item
        if failures:
            raise failures[0]
    finally:
        stop()
        atexit.unregister(stop)

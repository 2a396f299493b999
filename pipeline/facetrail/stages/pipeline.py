"""From a video to frames with faces: decode -> track -> smooth -> measure.

Each stage is a function from an iterator of frames to an iterator of frames.
"""

import atexit
import itertools
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from queue import Queue, ShutDown
from typing import Any

from facetrail.align.model import Model, load_model
from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail.stages.settings import Settings
from facetrail.tracking.measures import Gauge
from facetrail.tracking.smoothing import smooth
from facetrail.tracking.tracker import Tracker
from facetrail.video.frame import Frame
from facetrail.video.reader import Video

_DECODED_AHEAD = 8  # frames; half as many where later stages hold pictures too


def tracked_frames(
    video: Video, model: Model, settings: Settings, *, keep_pictures: bool = True, overlap: bool = True
) -> Generator[Frame]:
    """With `overlap`, a thread decodes while the caller's tracks. Close the generator before the video."""
    # The tracker's own filter lags, so it is off: a file's frames are smoothed by a later stage, which looks ahead.
    tracker = Tracker(model, **settings.for_tracker() | {"smooth": False})
    decoded = (frame for frame in video.frames(settings.start, settings.end))
    depth = _DECODED_AHEAD // 2 if keep_pictures else _DECODED_AHEAD
    with closing(ahead(decoded, depth) if overlap else decoded) as source:
        frames = track_faces(source, tracker, keep_pictures)
        if settings.smooth:
            frames = smooth_faces(frames)
        yield from measure_faces(frames, settings.scheme_for(model.scheme), settings.aligned)


def track(path: str | Path, model: Model | str | Path | None = None, **options: Any) -> Generator[Frame]:
    """Yield each frame of a video or photo, with its faces. The options are the fields of `Settings`.

    A file that cannot be opened raises FacetrailError at once; a damaged one, after its last good frame.
    Frames hold their pictures, so keep `frame.faces` rather than the frames of a long video.
    """
    settings = Settings(**options)
    loaded = model if isinstance(model, Model) else load_model(model)
    video = Video(path)

    def frames() -> Generator[Frame]:
        with video:
            yield from tracked_frames(video, loaded, settings, overlap=not video.is_photo)

    return frames()


def track_faces(frames: Iterable[Frame], tracker: Tracker, keep_pictures: bool = True) -> Iterator[Frame]:
    """Without `keep_pictures`, the decoder gets each picture back at once, however many frames later stages hold."""
    for frame in frames:
        if frame.picture is None:
            raise FacetrailError(f"frame {frame.index} has no picture to track")
        faces = tracker.update(frame.picture.luma(), frame.time)
        yield replace(frame, picture=frame.picture if keep_pictures else None, faces=faces)


def smooth_faces(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Smooth without lag, by holding a few frames back. If the frames end in an error, those held come out first."""
    failures = []

    def until_failure() -> Iterator[Frame]:
        try:
            yield from frames
        except FacetrailError as error:
            failures.append(error)

    for frame, faces in smooth(until_failure(), attrgetter("time"), attrgetter("faces")):
        yield replace(frame, faces=faces)
    if failures:
        raise failures.pop()


def measure_faces(frames: Iterable[Frame], scheme: Scheme, aligned: bool = False) -> Iterator[Frame]:
    """Give each face the values of `measure_names(scheme, aligned)`, in place of any that it had."""
    gauge = Gauge(scheme, aligned)
    return (replace(frame, faces=[replace(face, measures=gauge(face)) for face in frame.faces]) for frame in frames)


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

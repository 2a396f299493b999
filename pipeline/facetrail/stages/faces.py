"""The stages that put faces into frames. They build each frame directly, as `dataclasses.replace` is slow."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from facetrail.errors import FacetrailError
from facetrail.tracking.smoothing import smooth
from facetrail.tracking.tracker import Tracker
from facetrail.video.frame import Frame


def track_faces(frames: Iterable[Frame], tracker: Tracker, keep_pictures: bool = True) -> Iterator[Frame]:
    """Without `keep_pictures`, the decoder gets each picture back at once, however many frames later stages hold."""
    for frame in frames:
        if frame.picture is None:
            raise FacetrailError(f"frame {frame.index} has no picture to track")
        faces = tracker.update(frame.picture.luma(), frame.time)
        yield Frame(frame.index, frame.time, frame.picture if keep_pictures else None, faces)


def smooth_faces(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Smooth without lag, by holding a few frames back. If the frames end in an error, those held come out first."""
    failures = []

    def until_failure() -> Iterator[Frame]:
        try:
            yield from frames
        except FacetrailError as error:
            failures.append(error)

    for frame, faces in smooth(until_failure(), attrgetter("time"), attrgetter("faces")):
        yield Frame(frame.index, frame.time, frame.picture, faces)
    if failures:
        raise failures.pop()

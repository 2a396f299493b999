"""The stage that fills `Face.measures`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from facetrail.model.scheme import Scheme
from facetrail.tracking.measures import Gauge, measure_names
from facetrail.video.frame import Frame

__all__ = ["measure_faces", "measure_names"]


def measure_faces(frames: Iterable[Frame], scheme: Scheme, aligned: bool = False) -> Iterator[Frame]:
    """Give each face the values of `measure_names(scheme, aligned)`, in place of any that it had."""
    gauge = Gauge(scheme, aligned)

    def measured(frame: Frame) -> Frame:
        faces = [replace(face, measures=gauge(face)) for face in frame.faces]
        return Frame(frame.index, frame.time, frame.picture, faces)

    return map(measured, frames)

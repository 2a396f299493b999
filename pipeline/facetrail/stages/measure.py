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
    return (replace(frame, faces=[replace(face, measures=gauge(face)) for face in frame.faces]) for frame in frames)

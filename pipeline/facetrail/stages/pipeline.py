"""From a video to frames with faces: decode -> track -> smooth -> measure."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from facetrail.align.model import MIN_FACE, Model, load_model
from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme, read_scheme
from facetrail.stages.faces import smooth_faces, track_faces
from facetrail.stages.measure import measure_faces
from facetrail.stages.threads import ahead
from facetrail.tracking.tracker import Tracker
from facetrail.video.frame import Frame
from facetrail.video.reader import Video

_DECODED_AHEAD = 8  # frames; half as many where later stages hold pictures too


@dataclass(frozen=True)
class Settings:
    """All that the rows depend on, besides the video and the model."""

    max_faces: int | None = None
    min_face: int = MIN_FACE
    anchors: ArrayLike | None = None
    smooth: bool = True
    start: float | None = None
    end: float | None = None
    aligned: bool = False
    scheme: Scheme | None = None  # to measure by, in place of the model's

    def __post_init__(self) -> None:
        if self.end is not None and self.end <= (self.start or 0):
            raise FacetrailError(f"the end, {self.end:g} s, must come after the start, {self.start or 0:g} s")

    def scheme_for(self, model: Model) -> Scheme:
        if self.scheme is None:
            return model.scheme
        if self.scheme.points != model.scheme.points:
            raise FacetrailError(f"scheme {self.scheme.name!r}: its points must be the model's, in the same order")
        return replace(self.scheme, normaliser=self.scheme.normaliser or model.scheme.normaliser)

    def tracker(self, model: Model) -> Tracker:
        """Its own filter lags, so it is off: a file's frames are smoothed by a later stage, which looks ahead."""
        anchors = None if self.anchors is None else np.asarray(self.anchors, float)
        return Tracker(model, self.max_faces, min_face=self.min_face, anchors=anchors, smooth=False)


def tracked_frames(
    video: Video, model: Model, settings: Settings, *, keep_pictures: bool = True, overlap: bool = True
) -> Generator[Frame]:
    """With `overlap`, a thread decodes while the caller's tracks. Close the generator before the video."""
    tracker = settings.tracker(model)
    decoded = (frame for frame in video.frames(settings.start, settings.end))
    depth = _DECODED_AHEAD // 2 if keep_pictures else _DECODED_AHEAD
    with closing(ahead(decoded, depth) if overlap else decoded) as source:
        frames = track_faces(source, tracker, keep_pictures)
        if settings.smooth:
            frames = smooth_faces(frames)
        yield from measure_faces(frames, settings.scheme_for(model), settings.aligned)


def track(
    path: str | Path,
    model: Model | str | Path | None = None,
    *,
    max_faces: int | None = None,
    min_face: int = MIN_FACE,
    anchors: ArrayLike | None = None,
    smooth: bool = True,
    start: float | None = None,
    end: float | None = None,
    aligned: bool = False,
    scheme: Scheme | str | Path | None = None,
) -> Generator[Frame]:
    """Yield each frame of a video or photo, with its faces. The options are those of `facetrail track`.

    A file that cannot be opened raises FacetrailError at once; a damaged one, after its last good frame.
    Frames hold their pictures, so keep `frame.faces` rather than the frames of a long video.
    """
    scheme = read_scheme(scheme) if isinstance(scheme, str | Path) else scheme
    settings = Settings(max_faces, min_face, anchors, smooth, start, end, aligned, scheme)
    loaded = model if isinstance(model, Model) else load_model(model)
    video = Video(path)

    def frames() -> Generator[Frame]:
        with video:
            yield from tracked_frames(video, loaded, settings, overlap=not video.is_photo)

    return frames()

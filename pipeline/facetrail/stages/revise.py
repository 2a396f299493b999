"""Running the later stages again on finished tracks, without the video."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from facetrail.errors import FacetrailError
from facetrail.model.face import Face
from facetrail.model.scheme import Scheme
from facetrail.model.scheme_json import ALIGNED
from facetrail.stages.faces import smooth_faces
from facetrail.tracking.measures import Gauge, measure_names
from facetrail.tracks.table import Tracks
from facetrail.video.frame import Frame


def smooth_tracks(tracks: Tracks) -> Tracks:
    """Smooth as `track` does, and measure again. A face with a missing point is left as it is."""
    require_times(tracks)
    whole = np.asarray(np.isfinite(tracks.points).all(axis=(1, 2)))
    points = tracks.points.copy()
    faces = (face for frame in smooth_faces(_frames(tracks, whole)) for face in frame.faces)
    for row, face in zip(np.flatnonzero(whole), faces, strict=True):
        points[row] = face.points
    smoothed = replace(noting(tracks, smooth=True), points=points)
    return measure_tracks(smoothed) if smoothed.scheme else smoothed


def measure_tracks(tracks: Tracks, scheme: Scheme | None = None, aligned: bool = False) -> Tracks:
    """Replace the measures by those of `scheme`, or of the tracks' own. Columns that a user added stay."""
    scheme = _scheme_for(tracks, scheme or tracks.scheme)
    aligned = aligned or any(map(ALIGNED.fullmatch, tracks.measures))
    gauge = Gauge(scheme, aligned)
    values = np.empty((len(tracks), len(gauge.names)))
    for row, confidence in enumerate(tracks.confidence.tolist()):
        values[row] = gauge.values(tracks.points[row], tracks.point_confidence[row], confidence)
    ours = {*gauge.names, *measure_names(tracks.scheme or scheme)}
    theirs = {name: column for name, column in tracks.measures.items() if name not in ours}
    measures = dict(zip(gauge.names, values.T, strict=True)) | theirs
    return replace(noting(tracks, aligned=aligned), measures=measures, scheme=scheme)


def noting(tracks: Tracks, **settings: object) -> Tracks:
    """The tracks, with a record that says what was done to them."""
    return replace(tracks, record=replace(tracks.record, settings=tracks.record.settings | settings))


def require_times(tracks: Tracks) -> None:
    if np.isnan(tracks.times).any() or np.isnan(tracks.time).any():
        raise FacetrailError("has frames without a time: give the frame rate with --fps")
    if len(back := np.flatnonzero(np.diff(tracks.times) <= 0)):
        raise FacetrailError(f"its time does not go forward at frame {tracks.frames[back[0] + 1]}: was it rounded?")


def _scheme_for(tracks: Tracks, scheme: Scheme | None) -> Scheme:
    """Points go by their order. Their names may be new, since other programs' tracks have no useful ones."""
    if scheme is None:
        raise FacetrailError("its scheme is not known: give it with --scheme")
    if len(scheme) != tracks.points.shape[1]:
        raise FacetrailError(f"has {tracks.points.shape[1]} points, but scheme {scheme.name!r} has {len(scheme)}")
    own = tracks.scheme or scheme
    for name, given in zip(own.points, scheme.points, strict=True):
        if name != given and name in scheme.points:
            raise FacetrailError(f"has the point {name!r} where scheme {scheme.name!r} has {given!r}: keep their order")
    return replace(scheme, normaliser=scheme.normaliser or own.normaliser) if own.points == scheme.points else scheme


def _frames(tracks: Tracks, chosen: np.ndarray) -> Iterator[Frame]:
    ends = np.searchsorted(tracks.frame, tracks.frames, "right").tolist()
    for index, time, first, end in zip(tracks.frames.tolist(), tracks.times.tolist(), [0, *ends], ends, strict=False):
        faces = [
            Face(tracks.points[row], tracks.confidence[row], tracks.point_confidence[row], int(tracks.face[row]))
            for row in range(first, end)
            if chosen[row]
        ]
        yield Frame(index, time, None, faces)

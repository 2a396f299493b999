"""Running the later stages again on finished tracks, without tracking again."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail.model.scheme_json import ALIGNED
from facetrail.stages.pipeline import smooth_faces, with_pictures
from facetrail.stages.settings import Settings
from facetrail.stages.summaries import Summaries, refuse_pictures
from facetrail.tracking.measures import Gauge, measure_names
from facetrail.tracks.convert import save_table
from facetrail.tracks.edit import drop_spans, edit_ids, name_ids, next_id, split_ids
from facetrail.tracks.files import read_tracks
from facetrail.tracks.table import Tracks
from facetrail.video.frame import Frame
from facetrail.video.overlay import OverlayWriter
from facetrail.video.reader import DamagedVideo, Video


@dataclass(frozen=True)
class Revision:
    """What `facetrail convert` does to tracks beyond changing their format.

    `edits` are the keywords of `edit_ids`, and may have `split` for `split_ids` and `drop_spans` too.
    """

    edits: dict[str, Any]
    names: dict[int, str]
    smooth: bool
    measure: bool
    settings: Settings
    summaries: Summaries
    overlay: bool

    def convert(
        self, source: Path, path: Path, to: str | None, overwrite: bool, fps: float | None, say: Callable[[str], None]
    ) -> list[Path]:
        tracks = read_tracks(source)
        if self.smooth and tracks.record.settings.get("smooth"):
            say(f"{source}: is smoothed already, so its points stay as they are")
        drawn_as, first_new = tracks.scheme, next_id(tracks)
        try:
            self.summaries.check(self.settings.scheme or tracks.scheme)
            tracks = self._revise(_timed(tracks, fps) if fps else tracks)
        except FacetrailError as error:
            raise FacetrailError(f"{source}: {error}") from error

        # Another video under the same name would put the wrong faces to the ids.
        tracked = tracks.record.source
        at_hand = tracks.source if tracks.source and tracked and tracked.is_at(tracks.source) else None

        def summarise(stem: Path) -> Iterator[Path]:
            if self.summaries.shows_pictures and not at_hand:
                say("The video that was tracked is not at hand, so the report has no thumbnails.")
            if self.summaries.products:
                yield from self.summaries.write(tracks.to_stream(), stem, at_hand)
            if video:
                overlay = stem.with_name(stem.name + video.overlay_suffix)
                try:
                    self._draw(tracks, _scheme_for(tracks, drawn_as or tracks.scheme), video, overlay)
                except DamagedVideo as error:
                    say(str(error))
                yield overlay

        with ExitStack() as stack:
            video = stack.enter_context(_open_video(source, tracks, at_hand)) if self.overlay else None
            suffixes = [*self.summaries.products, *([video.overlay_suffix] if video else [])]
            if self.summaries.hide_picture:
                refuse_pictures(path.with_name(path.stem), [path.stem + each for each in suffixes if overwrite])
            made = save_table(tracks.to_stream(), path, to, overwrite, tracks.source, source, summarise, suffixes)
        for new, (face, frame) in enumerate(self.edits.get("split", ()), first_new):
            say(f"Splitting face {face} at frame {frame} made face {new}.")
        return made

    def _draw(self, tracks: Tracks, scheme: Scheme, video: Video, path: Path) -> None:
        start, end = map(tracks.record.settings.get, ("start", "end"))
        with (
            OverlayWriter(path, video, scheme, self.summaries.hide_picture, names=tracks.names) as writer,
            closing(with_pictures(_frames(tracks), video, start, end)) as frames,
        ):
            for frame in frames:
                writer.write(frame)

    def _revise(self, tracks: Tracks) -> Tracks:
        if any(self.edits.values()):
            edits = dict(self.edits)
            if splits := edits.pop("split", None):
                tracks = split_ids(tracks, splits)
            if spans := edits.pop("drop_spans", None):
                tracks = drop_spans(tracks, spans)
            history = [*tracks.record.settings.get("edits", []), self.edits]
            tracks = _with_settings(edit_ids(tracks, **edits), edits=history)
        tracks = name_ids(tracks, self.names)
        unmeasured = self.summaries.products and tracks.scheme and set(tracks.scheme.measures) - set(tracks.measures)
        if self.measure or self.settings.aligned or self.settings.scheme or unmeasured:
            tracks = measure_tracks(tracks, self.settings.scheme, self.settings.aligned)
        if self.smooth and not tracks.record.settings.get("smooth"):
            tracks = smooth_tracks(tracks)
        if self.summaries.products:
            _require_times(tracks)
        return tracks


def _open_video(source: Path, tracks: Tracks, at_hand: Path | None) -> Video:
    if not tracks.source:
        raise FacetrailError(f"{source}: --overlay needs the record that names its video: keep the .json beside it")
    if not at_hand:
        raise FacetrailError(
            f"{source}: --overlay needs the video that was tracked, but {tracks.source} is gone or has changed: "
            "put it back, or beside the table"
        )
    return Video(at_hand)


def smooth_tracks(tracks: Tracks) -> Tracks:
    """Smooth as `track` does, and measure again. A face with a missing point is left as it is."""
    _require_times(tracks)
    whole = np.asarray(np.isfinite(tracks.points).all(axis=(1, 2)))
    points = tracks.points.copy()
    faces = (face for frame in smooth_faces(_frames(tracks.select(whole))) for face in frame.faces)
    for row, face in zip(np.flatnonzero(whole), faces, strict=True):
        points[row] = face.points
    smoothed = replace(_with_settings(tracks, smooth=True), points=points)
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
    return replace(_with_settings(tracks, aligned=aligned), measures=measures, scheme=scheme)


def _with_settings(tracks: Tracks, **settings: object) -> Tracks:
    """The tracks, with a record that says what was done to them."""
    return replace(tracks, record=replace(tracks.record, settings=tracks.record.settings | settings))


def _timed(tracks: Tracks, fps: float) -> Tracks:
    time = np.where(np.isnan(tracks.time), tracks.frame / fps, tracks.time)
    return replace(tracks, time=time, times=np.where(np.isnan(tracks.times), tracks.frames / fps, tracks.times))


def _require_times(tracks: Tracks) -> None:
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


def _frames(tracks: Tracks) -> Iterator[Frame]:
    for index, time in zip(tracks.frames.tolist(), tracks.times.tolist(), strict=True):
        yield Frame(index, time, faces=tracks.faces_in(index))

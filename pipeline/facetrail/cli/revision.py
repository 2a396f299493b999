"""What `facetrail convert` does to tracks beyond changing their format."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facetrail.cli.messages import say
from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail.stages.revise import measure_tracks, noting, require_times, smooth_tracks
from facetrail.stages.summaries import Summaries
from facetrail.tracks.convert import save_table
from facetrail.tracks.edit import edit_ids
from facetrail.tracks.files import read_tracks
from facetrail.tracks.table import Tracks


@dataclass(frozen=True)
class Revision:
    """`drop`, `merge` and `rename` are as typed."""

    drop: Sequence[str]
    merge: Sequence[str]
    rename: Sequence[str]
    smooth: bool
    measure: bool
    aligned: bool
    scheme: Scheme | None
    summaries: Summaries

    def convert(
        self, source: Path, destination: Path, to: str | None, overwrite: bool, fps: float | None
    ) -> list[Path]:
        edits = self._edits()
        tracks = read_tracks(source)
        try:
            self.summaries.check(self.scheme or tracks.scheme)
            tracks = self._revise(_timed(tracks, fps) if fps else tracks, edits, source)
        except FacetrailError as error:
            raise FacetrailError(f"{source}: {error}") from error

        def summarise(stem: Path) -> Iterable[Path]:
            video = _unchanged_video(tracks) if self.summaries.shows_pictures else None
            return self.summaries.write(tracks.to_stream(), stem, video) if self.summaries.products else ()

        return save_table(tracks.to_stream(), destination, to, overwrite, tracks.source, source, summarise)

    def _edits(self) -> dict:
        texts = [pair for text in self.rename for pair in text.split(",")]
        pairs = [_ids("--rename", text, r"\d+=\d+", "OLD=NEW, as in 3=0") for text in texts]
        rename = {pair[0]: pair[1] for pair in pairs}
        if len(rename) < len(pairs):
            raise FacetrailError("--rename: an id is renamed twice")
        return {
            "drop": [face for text in self.drop for face in _ids("--drop", text, r"\d+(,\d+)*", "ids, as in 2,5")],
            "merge": [_ids("--merge", text, r"\d+(,\d+)+", "two or more ids, as in 0,3") for text in self.merge],
            "rename": rename,
        }

    def _revise(self, tracks: Tracks, edits: dict, source: Path) -> Tracks:
        if any(edits.values()):
            tracks = edit_ids(tracks, **edits)
            tracks = noting(tracks, edits=[*tracks.record.settings.get("edits", []), edits])
        unmeasured = self.summaries.products and tracks.scheme and set(tracks.scheme.measures) - set(tracks.measures)
        if self.measure or self.aligned or self.scheme or unmeasured:
            tracks = measure_tracks(tracks, self.scheme, self.aligned)
        if self.smooth and tracks.record.settings.get("smooth"):
            say(f"{source}: is smoothed already, so its points stay as they are")
        elif self.smooth:
            tracks = smooth_tracks(tracks)
        if self.summaries.products:
            require_times(tracks)
        return tracks


def _ids(option: str, text: str, pattern: str, expected: str) -> list[int]:
    if not re.fullmatch(pattern, re.sub(r"\s*([,=])\s*", r"\1", text.strip())):
        raise FacetrailError(f"{option} {text}: expected {expected}; ids are whole numbers")
    return [int(number) for number in re.findall(r"\d+", text)]


def _timed(tracks: Tracks, fps: float) -> Tracks:
    time = np.where(np.isnan(tracks.time), tracks.frame / fps, tracks.time)
    return replace(tracks, time=time, times=np.where(np.isnan(tracks.times), tracks.frames / fps, tracks.times))


def _unchanged_video(tracks: Tracks) -> Path | None:
    """Another video under the same name would put the wrong faces to the ids."""
    video, tracked = tracks.source, tracks.record.source
    if video and tracked and tracked.is_at(video):
        return video
    say("The video that was tracked is not at hand, so the report has no thumbnails.")
    return None

"""A tracks file beside its video, one frame at a time."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from facetrail.errors import FacetrailError
from facetrail.model.face import DOUBTFUL
from facetrail.model.scheme import Scheme
from facetrail.tracks import read_tracks
from facetrail.video.inputs import MEDIA_SUFFIXES
from facetrail.video.seek import FrameSeeker
from napari_facetrail.editing.pages import frame_pixels

TRACK_SUFFIXES = (".csv", ".parquet")


class VideoNotFound(FacetrailError):
    pass


class Review:
    """`confidence` is per frame of the video: the least confident face's, 0 for none, NaN if it was not tracked."""

    def __init__(self, path: Path, video: Path | None = None) -> None:
        self.path = path
        self._tracks = tracks = read_tracks(path)
        self.scheme = tracks.scheme or Scheme("numbered", tuple(map(str, range(tracks.points.shape[1]))))
        self.video = video or _find_video(path, tracks.source)
        self.seeker = FrameSeeker(self.video)
        if len(tracks.frames) and tracks.frames.max() >= len(self.seeker):
            self.close()
            raise FacetrailError(
                f"{path}: goes up to frame {tracks.frames.max()}, but {self.video} has only {len(self.seeker)} frames"
            )
        self.confidence = np.full(len(self.seeker), np.nan)
        self.confidence[tracks.frames] = 0
        self.confidence[tracks.frame] = 1
        # A half-covered face is surely a face, so its points have a say too.
        np.fmin.at(self.confidence, tracks.frame, np.fmin(tracks.confidence, tracks.point_confidence.mean(axis=1)))
        self.go_to(int(tracks.frames.min()) if len(tracks.frames) else 0)

    def close(self) -> None:
        self.seeker.close()

    def go_to(self, index: int) -> None:
        self.image, self.index = frame_pixels(self.seeker, index), index
        self.faces = [
            replace(face, point_confidence=np.nan_to_num(face.point_confidence, nan=1))
            for face in self._tracks.faces_in(index)
        ]

    def next_doubtful(self) -> None:
        """Go to the start of the next stretch of frames with a doubtful face or none."""
        bad = self.confidence < DOUBTFUL
        starts = np.flatnonzero(np.diff(bad.astype(int), prepend=0) > 0)
        if not len(starts):
            raise FacetrailError("Every frame has a confident face.")
        self.go_to(int(starts[np.searchsorted(starts, self.index, "right") % len(starts)]))


def _find_video(tracks: Path, recorded: Path | None) -> Path:
    """Where the tracks say that it was, or else beside them under the same name."""
    beside = (path for path in tracks.parent.iterdir() if path.stem == tracks.stem)
    candidates = [*([recorded] if recorded else []), *(p for p in beside if p.suffix.lower() in MEDIA_SUFFIXES)]
    if video := next((path for path in candidates if path.is_file()), None):
        return video
    raise VideoNotFound(f"{tracks}: its video{f', {recorded},' if recorded else ''} cannot be found")

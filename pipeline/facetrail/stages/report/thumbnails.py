"""A picture of each id, by which to tell who it is."""

import base64
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from facetrail.model.face import Image
from facetrail.tracks.table import Values
from facetrail.tracks.timelines import Timeline
from facetrail.video.seek import FrameSeeker

SIDE = 144
_MARGIN = 1.5  # the picture's side over the face's


def thumbnails(video: Path, timelines: Sequence[Timeline]) -> dict[int, str]:
    """A JPEG for each id, as a data URL."""
    moments = [(each, row) for each in timelines if (row := _best_row(each)) is not None]
    if not moments:
        return {}
    found = {}
    with FrameSeeker(video) as seeker:
        for timeline, row in sorted(moments, key=lambda moment: moment[0].frame[moment[1]]):
            if timeline.frame[row] < len(seeker) and (picture := seeker[int(timeline.frame[row])].picture):
                _, jpeg = cv2.imencode(".jpg", _crop(picture.rgb(), timeline.bounds[row])[..., ::-1])
                found[timeline.face] = "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
    return found


def _best_row(timeline: Timeline) -> int | None:
    """Confident, and turned to the camera."""
    turn = np.hypot(timeline.measures.get("yaw", 0), timeline.measures.get("pitch", 0))
    score = np.nan_to_num(timeline.confidence) - np.nan_to_num(turn, nan=90) / 90
    placed = np.flatnonzero((timeline.bounds[:, 2:] > timeline.bounds[:, :2]).any(axis=1))
    return int(placed[score[placed].argmax()]) if len(placed) else None


def _crop(rgb: Image, bounds: Values) -> Image:
    low, high = bounds[:2], bounds[2:]
    scale = 4 * SIDE / (_MARGIN * (high - low).max())  # cut larger and then averaged down, which does not alias
    matrix = np.column_stack([scale * np.eye(2), 2 * SIDE - scale * (low + high) / 2])
    large = cv2.warpAffine(rgb, matrix, (4 * SIDE, 4 * SIDE))
    return np.asarray(cv2.resize(large, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)

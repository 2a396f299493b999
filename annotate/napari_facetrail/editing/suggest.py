"""Choosing the frames of a video that are most worth labelling."""

from collections.abc import Sequence
from contextlib import closing

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.model.face import Image, box_around
from facetrail_training.labels.project import AnnotatedFace, Project, frame_annotation
from napari_facetrail.editing.fitter import Fitter
from napari_facetrail.editing.progress import Progress
from napari_facetrail.editing.videos import frame_pixels, open_video

SUGGESTIONS = 20
CANDIDATES = 200
THUMBNAIL = (12, 12)


def suggest_frames(project: Project, video: str, stored: Sequence[int], fitter: Fitter, progress: Progress) -> int:
    """Store more frames, unlike each other and the `stored` ones. Returns how many."""
    with closing(open_video(project, video)) as seeker:
        name = project.videos()[video].name
        spread = np.linspace(0, len(seeker) - 1, CANDIDATES).astype(int).tolist()
        frames = sorted({*spread, *stored[:: len(stored) // CANDIDATES + 1]})
        looks, doubts = [], []
        for done, index in enumerate(frames):
            progress("Looking through the video", done, len(frames))
            image = frame_pixels(seeker, index)
            faces = fitter.predict(image) if fitter.model else ()
            looks.append(_look(image, faces[0] if faces else None, len(project.scheme)))
            doubts.append(max((1 - face.confidence.mean() for face in faces), default=np.nan))
        chosen = choose(np.array(looks), np.array(doubts), np.isin(frames, stored), SUGGESTIONS)
        for done, index in enumerate(sorted(frames[each] for each in chosen)):
            progress("Storing frames", done, len(chosen))
            project.add(frame_annotation(video, name, index), frame_pixels(seeker, index))
    return len(chosen)


def choose(looks: NDArray[np.float64], doubts: NDArray[np.float64], taken: NDArray[np.bool_], count: int) -> list[int]:
    """By turns, the candidate that is most doubtful, and the one least like any taken so far.

    `looks` is (candidates, features), and `doubts` is NaN for a candidate without a face.
    """
    found = ~np.isnan(doubts)
    # No face next to a frame with one is probably a miss; a long stretch without is an empty room.
    missed = ~found & (np.convolve(found, [1, 1, 1])[1:-1] > 0)
    wanted = (found | missed) if found.any() else ~found
    doubts = np.where(missed, 1.0, np.nan_to_num(doubts))
    apart = np.array([np.linalg.norm(looks - look, axis=1) for look in looks])
    taken = taken.copy()
    chosen: list[int] = []
    while len(chosen) < count:
        novelty = apart[:, taken].min(axis=1) if taken.any() else apart.mean(axis=1) + 1
        left = np.flatnonzero(wanted & (novelty > 0))
        if not len(left):
            break
        # Doubt counts for less in a near copy of a taken frame, or one hard second would fill the list.
        score = doubts * np.sqrt(novelty) if len(chosen) % 2 == 0 and found.any() else novelty
        chosen.append(int(left[score[left].argmax()]))
        taken[chosen[-1]] = True
    return chosen


def _look(image: Image, face: AnnotatedFace | None, point_count: int) -> Sequence[float]:
    """A tiny grey picture of the face, or of the frame if there is none, and the face's shape."""
    shape = np.zeros(2 * point_count)
    if face is not None:
        x, y, side, _ = box_around(face.points)
        shape = ((face.points - (x + side / 2, y + side / 2)) / side).ravel()
        image = np.asarray(cv2.getRectSubPix(image, (int(side) + 1,) * 2, (x + side / 2, y + side / 2)))
    thumbnail = cv2.resize(image, THUMBNAIL, interpolation=cv2.INTER_AREA).mean(axis=2) / 255
    return [*(thumbnail.ravel() / 2), *shape]

"""Adding to a project: photos, videos and folders of them, and the frames that are most worth labelling."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.model.face import Image, box_around
from facetrail.video.inputs import MEDIA_SUFFIXES
from facetrail.video.reader import Video
from facetrail_training.labels.project import AnnotatedFace, Project, digest_of, files_under, frame_annotation, make_key
from facetrail_training.work import Progress
from napari_facetrail.editing.edits import Fitter
from napari_facetrail.editing.pages import frame_pixels, open_video

SUGGESTIONS = 20
CANDIDATES = 200
THUMBNAIL = (12, 12)


@dataclass
class Added:
    keys: list[str] = field(default_factory=list)
    repeats: int = 0
    problems: list[str] = field(default_factory=list)

    def summary(self) -> str:
        repeats = f", and left out {self.repeats} that the project already has" if self.repeats else ""
        return f"Added {len(self.keys)}{repeats}."


def add_media(project: Project, paths: Sequence[Path], progress: Progress) -> Added:
    """A file that cannot be read is reported, and does not stop the others."""
    added = Added()
    files = []
    for path in paths:
        found = _media_in(path, project) if path.is_dir() else [path]
        files += found
        if not found:
            added.problems.append(f"{path}: has no photos or videos")
    known = set(map(digest_of, [*project.keys(), *project.videos()]))
    for done, path in enumerate(files):
        progress("Adding", done, len(files))
        try:
            key = _add_file(project, path, known)
        except FacetrailError as error:
            added.problems.append(str(error))
            continue
        if digest_of(key) in known:
            added.repeats += 1
        else:
            added.keys.append(key)
            known.add(digest_of(key))
    return added


def _add_file(project: Project, path: Path, known: set[str]) -> str:
    with Video(path) as video:
        if not video.is_photo:
            return project.add_video(path)
    key = make_key(path.stem, path.read_bytes())
    if digest_of(key) not in known or key in project:  # the second brings back pixels that went missing
        project.add(project.copy_photo(path))
    return key


def _media_in(folder: Path, project: Project) -> list[Path]:
    return [path for path in files_under(folder.resolve(), *MEDIA_SUFFIXES) if not path.is_relative_to(project.folder)]


def suggest_frames(project: Project, video: str, stored: Sequence[int], fitter: Fitter, progress: Progress) -> int:
    """Store more frames, unlike each other and the `stored` ones. Returns how many."""
    with closing(open_video(project, video)) as seeker:
        name = project.videos()[video].name
        spread = np.linspace(0, len(seeker) - 1, CANDIDATES).astype(int).tolist()
        frames = sorted({*spread, *stored[:: len(stored) // CANDIDATES + 1]})
        descriptors, uncertainty = [], []
        for done, index in enumerate(frames):
            progress("Looking through the video", done, len(frames))
            image = frame_pixels(seeker, index)
            faces = fitter.predict(image) if fitter.model else ()
            descriptors.append(_descriptor(image, faces[0] if faces else None, len(project.scheme)))
            uncertainty.append(max((1 - face.confidence.mean() for face in faces), default=np.nan))
        chosen = choose(np.array(descriptors), np.array(uncertainty), np.isin(frames, stored), SUGGESTIONS)
        for done, index in enumerate(sorted(frames[each] for each in chosen)):
            progress("Storing frames", done, len(chosen))
            project.add(frame_annotation(video, name, index), frame_pixels(seeker, index))
    return len(chosen)


def choose(
    descriptors: NDArray[np.float64], uncertainty: NDArray[np.float64], taken: NDArray[np.bool_], count: int
) -> list[int]:
    """By turns, the candidate that is most doubtful, and the one least like any taken so far.

    `descriptors` is (candidates, features), and `uncertainty` is NaN for a candidate without a face.
    """
    found = ~np.isnan(uncertainty)
    # No face next to a frame with one is probably a miss; a long stretch without is an empty room.
    missed = ~found & (np.convolve(found, [1, 1, 1])[1:-1] > 0)
    wanted = (found | missed) if found.any() else ~found
    uncertainty = np.where(missed, 1.0, np.nan_to_num(uncertainty))
    apart = np.array([np.linalg.norm(descriptors - one, axis=1) for one in descriptors])
    taken = taken.copy()
    chosen: list[int] = []
    while len(chosen) < count:
        novelty = apart[:, taken].min(axis=1) if taken.any() else apart.mean(axis=1) + 1
        left = np.flatnonzero(wanted & (novelty > 0))
        if not len(left):
            break
        # Uncertainty counts for less in a near copy of a taken frame, or one hard second would fill the list.
        score = uncertainty * np.sqrt(novelty) if len(chosen) % 2 == 0 and found.any() else novelty
        chosen.append(int(left[score[left].argmax()]))
        taken[chosen[-1]] = True
    return chosen


def _descriptor(image: Image, face: AnnotatedFace | None, point_count: int) -> Sequence[float]:
    """A tiny grey picture of the face, or of the frame if there is none, and the face's shape."""
    shape = np.zeros(2 * point_count)
    if face is not None:
        x, y, side, _ = box_around(face.points)
        shape = ((face.points - (x + side / 2, y + side / 2)) / side).ravel()
        image = np.asarray(cv2.getRectSubPix(image, (int(side) + 1,) * 2, (x + side / 2, y + side / 2)))
    thumbnail = cv2.resize(image, THUMBNAIL, interpolation=cv2.INTER_AREA).mean(axis=2) / 255
    return [*(thumbnail.ravel() / 2), *shape]

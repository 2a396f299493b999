"""Places in the training pictures that are not faces."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.align.detection import overlaps, scan
from facetrail.align.region import Region
from facetrail.model.classifiers import Detector
from facetrail.model.face import Box, Image, box_around
from facetrail.model.similarity import similarity
from facetrail.video.photo import read_photo
from facetrail_training.labels.labelled import LabelledPicture, Labels
from facetrail_training.work import Work

LONGEST_SIDE = 640  # pictures are shrunk to this; small false alarms are the common ones anyway
ROOMY = 0.3  # a picture has background worth scanning if its faces cover less than this share of it


class Scene(NamedTuple):
    image: Image
    faces: NDArray[np.float64]  # (k, 3): centre x, y and side
    ignored: NDArray[np.float64]


def _squares(boxes: Sequence[Box]) -> NDArray[np.float64]:
    return np.array([(x + w / 2, y + h / 2, max(w, h)) for x, y, w, h in boxes]).reshape(-1, 3)


def read_scenes(labels: Labels, most: int, work: Work) -> list[Scene]:
    """Pictures known to have no unlabelled face are preferred, and those that show more than a face."""

    def read(picture: LabelledPicture, _: np.random.Generator) -> Scene:
        image = read_photo(picture.path, grey=True)
        scale = min(LONGEST_SIDE / max(image.shape), 1)
        size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
        faces = _squares([box_around(face.points) for face in picture.faces])
        shrunk = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return Scene(np.asarray(shrunk), faces * scale, _squares(picture.ignore) * scale)

    def roomy(picture: LabelledPicture) -> bool:
        covered = sum(box_around(face.points)[2] ** 2 for face in picture.faces)
        return picture.size is None or covered < ROOMY * picture.size[0] * picture.size[1]

    pictures = [picture for picture in labels.pictures if picture.exhaustive] or list(labels.pictures)
    pictures = [picture for picture in pictures if roomy(picture)] or pictures
    chosen = work.rng("scenes").permutation(len(pictures))[:most]
    return work.map("Reading backgrounds", read, [pictures[index] for index in chosen])


def _beside_faces(scene: Scene, squares: NDArray[np.float64]) -> NDArray[np.float64]:
    for face in scene.faces:
        squares = squares[overlaps(squares, face) < 0.22]
    for region in scene.ignored:  # it may be a crowd, of faces much smaller than itself
        outside = np.abs(squares[:, :2] - region[:2]).max(axis=1) > region[2] / 2
        squares = squares[outside & (overlaps(squares, region) < 0.05)]
    return squares


def _varied(scene: Scene, rng: np.random.Generator) -> Scene:
    """Upside down, on its side or as a negative: more kinds of background than the pictures have."""
    image, faces, ignored = scene
    if rng.random() < 0.4:
        bottom = (0, len(image) - 1, 0)
        image, faces, ignored = image[::-1], faces * (1, -1, 1) + bottom, ignored * (1, -1, 1) + bottom
    if rng.random() < 0.3:
        image, faces, ignored = image.T, faces[:, [1, 0, 2]], ignored[:, [1, 0, 2]]
    return Scene(np.ascontiguousarray(255 - image if rng.random() < 0.25 else image), faces, ignored)


def patch_around(image: Image, x: float, y: float, side: float, angle: float, size: int, canvas: int) -> Image:
    """A square canvas on which the square at x, y is `size` pixels large, with its centre on pixel canvas / 2."""
    a, b = side / size * np.cos(angle), side / size * np.sin(angle)
    to_picture = similarity(a, b, x - (a - b) * canvas / 2, y - (a + b) * canvas / 2)
    reach = side * canvas / size / 2
    return Region(image, (x - reach / 2, y - reach / 2, reach, reach)).warp(to_picture, canvas, canvas)


def find_background(
    step: str, scenes: list[Scene], detector: Detector | None, each: int, work: Work
) -> list[tuple[Image, NDArray[np.float64]]]:
    """Up to `each` squares from each scene, with their picture: the detector's false alarms, or any without one."""

    def search(scene: Scene, rng: np.random.Generator) -> list[tuple[Image, NDArray[np.float64]]]:
        scene = _varied(scene, rng)
        height, width = scene.image.shape
        if detector:
            squares = scan(detector, scene.image, detector.size * rng.uniform(1.1, 1.5))
        else:
            sides = min(height, width) * np.exp(rng.uniform(-2.8, -0.5, 2 * each))
            squares = np.column_stack([rng.random((2 * each, 2)) * (width, height), np.maximum(sides, 8)])
        return [(scene.image, square) for square in rng.permutation(_beside_faces(scene, squares))[:each, :3]]

    return [found for squares in work.map(step, search, scenes) for found in squares]

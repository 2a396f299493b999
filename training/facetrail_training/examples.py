"""The labelled faces, cut out of their pictures and held in memory."""

from collections import Counter
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.align.region import EXTENT, LONGEST_STEP
from facetrail.model.face import Image, Points, box_around
from facetrail.video.photo import read_photo
from facetrail_training.labels.labelled import LabelledPicture, Labels, Quality
from facetrail_training.shape import Shapes, upright
from facetrail_training.work import Work

COMMON_MODES = 6  # for faces: yaw, pitch, width, and the opening of the mouth
LARGE_SET = 1000
FOREHEAD = 0.22  # of the height of a face's box: what lies above the brows
SMALLEST_BOXED = 18  # pixels


class Example(NamedTuple):
    image: Image  # grey
    points: Points  # all of them: those without a label are where they are most likely
    labelled: NDArray[np.bool_]
    visible: NDArray[np.bool_]
    quality: Quality = Quality()


def resized(example: Example, scale_x: float, scale_y: float) -> Example:
    height, width = example.image.shape
    size = max(round(width * scale_x), 1), max(round(height * scale_y), 1)
    method = cv2.INTER_AREA if min(scale_x, scale_y) < 0.6 else cv2.INTER_LINEAR
    points = (example.points + 0.5) * (size[0] / width, size[1] / height) - 0.5
    return example._replace(image=np.asarray(cv2.resize(example.image, size, interpolation=method)), points=points)


def cropped(example: Example, left: float, top: float, right: float, bottom: float) -> Example:
    height, width = example.image.shape
    x, y = min(max(int(left), 0), width - 1), min(max(int(top), 0), height - 1)
    image = example.image[y : max(int(bottom), y + 1), x : max(int(right), x + 1)]
    points = example.points - (x, y)
    inside = ((points >= -0.5) & (points <= np.subtract(image.shape[::-1], 0.5))).all(axis=1)
    return example._replace(image=image, points=points, visible=example.visible & inside)


def remap(image: Image, left: int, top: int, sources: NDArray[np.float32]) -> Image:
    """A copy in which the rectangle from left, top is read from `sources`, (height, width, 2)."""
    image = image.copy()
    if sources.size:
        patch = cv2.remap(image, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        image[top : top + len(patch), left : left + patch.shape[1]] = patch
    return image


def surroundings(image: Image, centre: Points, radius: float) -> tuple[int, int, int, int]:
    (x, y), (height, width) = centre.tolist(), image.shape
    left, top = max(int(x - radius), 0), max(int(y - radius), 0)
    return left, top, max(min(int(x + radius) + 2, width) - left, 0), max(min(int(y + radius) + 2, height) - top, 0)


def cut_examples(labels: Labels, shapes: Shapes, size: int, work: Work) -> tuple[list[Example], NDArray[np.float64]]:
    """An example for each of `shapes`, shrunk to what a level of `size` pixels can use, and its placement:
    its centre and its size as in `ShapeModel.usual_box`, and the most that it spans of the picture's width or height.
    """
    firsts = np.cumsum([0] + [len(picture.faces) for picture in labels.pictures])

    def cut(item: tuple[LabelledPicture, int], _: np.random.Generator) -> list[tuple[Example, list[float]]]:
        picture, first = item
        image, found = read_photo(picture.path, grey=True), []
        height, width = image.shape
        for face, points in zip(picture.faces, shapes[first:], strict=False):
            x, y, side, _side = box_around(points)
            example = cut_out(Example(image, points, face.labelled, ~face.hidden, picture.quality), size)
            span = (np.ptp(points, axis=0) / (width, height)).max()
            found.append(
                (example, [(x + side / 2) / width, (y + side / 2) / height, side / np.hypot(width, height), span])
            )
        return found

    pictures = [(picture, int(first)) for picture, first in zip(labels.pictures, firsts, strict=False) if picture.faces]
    examples, boxes = zip(
        *(pair for found in work.map("Reading pictures", cut, pictures) for pair in found), strict=True
    )
    return list(examples), np.array(boxes)


def boxed_examples(labels: Labels, mean: Points, size: int, work: Work) -> list[Example]:
    """The faces that have a box and no points, each with the mean shape in its place."""
    nowhere, everywhere = np.zeros(len(mean), bool), np.ones(len(mean), bool)

    def cut(picture: LabelledPicture, _: np.random.Generator) -> list[Example]:
        image, found = read_photo(picture.path, grey=True), []
        for left, top, width, height in picture.ignore:
            x, y, side = left + width / 2, top + height * (1 + FOREHEAD) / 2, (width + height * (1 - FOREHEAD)) / 2
            is_whole = min(left, top) >= 0 and left + width <= image.shape[1] and top + height <= image.shape[0]
            if is_whole and side >= SMALLEST_BOXED:
                example = Example(image, mean * side + (x, y), nowhere, everywhere, picture.quality)
                found.append(cut_out(example, size))
        return found

    pictures = [picture for picture in labels.pictures if picture.quality.boxes_faces]
    return [example for found in work.map("Reading boxed faces", cut, pictures) for example in found]


def cut_out(example: Example, size: int) -> Example:
    """What a level of `size` pixels can use of it."""
    x, y, side, _ = box_around(example.points)
    x, y, reach, scale = x + side / 2, y + side / 2, EXTENT * side, min(LONGEST_STEP * size / side, 1)
    return resized(cropped(example, x - reach, y - reach, x + reach, y + reach), scale, scale)


def fills_pictures(placements: NDArray[np.float64]) -> bool:
    """Whether nearly every object spans most of its picture, so that none needs finding."""
    return bool(np.quantile(placements[:, 3], 0.1) > 0.6)


def example_weights(labels: Labels, shapes: Shapes, mean: Points, fineness: float) -> NDArray[np.float64]:
    """How often each face is drawn. Unusual shapes count for more, since they make the failures, and a folder
    counts by the root of its size, up to LARGE_SET, so that a large set does not drown a small one.

    `fineness` goes from 0 for the coarsest level to 1 for the finest.
    """
    offsets = (upright(shapes, mean) - mean).reshape(len(shapes), -1)
    directions = np.linalg.eigh(offsets.T @ offsets)[1][:, -COMMON_MODES:]
    distance = np.linalg.norm(offsets @ directions, axis=1)
    rarity = np.clip(distance / max(np.median(distance), 1e-9), 0.8, 3)
    folders = [picture.path.parent for picture in labels.pictures for _ in picture.faces]
    sizes = Counter(folders)
    qualities = [picture.quality for picture in labels.pictures for _ in picture.faces]
    worth = [each.weight ** (1 - fineness) * each.fine_weight**fineness for each in qualities]
    return rarity * worth * [min(sizes[folder], LARGE_SET) ** 0.5 / sizes[folder] for folder in folders]

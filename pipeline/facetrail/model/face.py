"""One fitted face, the picture that it is in, and the box around it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.jit import kernel

Image = NDArray[np.uint8]  # (height, width) grey or (height, width, 3) RGB
Points = NDArray[np.float64]  # (n, 2) x and y in pixels; the top left pixel's centre is 0, 0
Box = tuple[float, float, float, float]  # x, y, width, height

DOUBTFUL = 0.5  # a point or a face with a confidence below this is more likely wrong than right


@dataclass(frozen=True, eq=False)
class Face:
    """`confidence` is the probability that this is a well-fitted face, and `point_confidence`, (n,),
    that each point is visible and in its place. `measures` is filled by the measure stage; NaN is unknown.
    """

    points: Points
    confidence: float
    point_confidence: NDArray[np.float64]
    id: int = 0
    measures: dict[str, float] = field(default_factory=dict)


def checked_image(image: Image) -> Image:
    image = np.asarray(image)
    if image.dtype != np.uint8 or not image.size or not (image.ndim == 2 or image.shape[2:] == (3,)):
        raise FacetrailError(
            f"expected a uint8 picture, (height, width) or (height, width, 3), not {image.dtype} {image.shape}"
        )
    return image


@kernel
def box_around(points: Points) -> Box:
    """The square on the centre of the points' bounding box whose side is the mean of its width and height.

    That side is what "size" means for a face everywhere. NaN points are ignored.
    """
    left = top = np.inf
    right = bottom = -np.inf
    for i in range(len(points)):
        if not np.isnan(points[i, 0]):
            left, right = min(left, points[i, 0]), max(right, points[i, 0])
            top, bottom = min(top, points[i, 1]), max(bottom, points[i, 1])
    side = (right - left + bottom - top) / 2
    return (left + right - side) / 2, (top + bottom - side) / 2, side, side


def square(x: float, y: float, side: float) -> Box:
    """The square with its centre at x, y."""
    return x - side / 2, y - side / 2, side, side


@kernel
def _shared_area(first: Box, second: Box) -> float:
    width = min(first[0] + first[2], second[0] + second[2]) - max(first[0], second[0])
    height = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    return max(width, 0.0) * max(height, 0.0)


@kernel
def overlaps(boxes: NDArray[np.float64], box: Box) -> NDArray[np.float64]:
    """The intersection over union of `box` with each row of `boxes`, which starts with x, y, width and height."""
    shares = np.empty(len(boxes))
    for i in range(len(boxes)):
        shared = _shared_area((boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]), box)
        shares[i] = shared / (boxes[i, 2] * boxes[i, 3] + box[2] * box[3] - shared)
    return shares


def covered_share(first: Box, second: Box) -> float:
    """How much of the smaller box lies in the other."""
    shared = _shared_area(first, second)
    return shared and shared / min(first[2] * first[3], second[2] * second[3])


def same_place(first: Box, second: Box) -> bool:
    """Whether two boxes are too much on top of each other to hold two faces."""
    return covered_share(first, second) > 0.55

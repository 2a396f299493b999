"""One fitted face."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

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


def same_place(first: Box, second: Box) -> bool:
    """Whether two squares are too much on top of each other to hold two faces."""
    (x, y, side, _), (u, v, other, _) = first, second
    width, height = min(x + side, u + other) - max(x, u), min(y + side, v + other) - max(y, v)
    return min(width, height) > 0 and width * height > 0.55 * min(side, other) ** 2

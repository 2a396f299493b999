"""Deforming an example's picture together with its points, for shapes that labelled photos seldom show."""

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.jit import kernel
from facetrail.model.face import Image, Points
from facetrail_training.examples import Example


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


@kernel
def _push_sources(
    left: int, top: int, width: int, height: int, centre: Points, radius: float, shift: Points
) -> NDArray[np.float32]:
    sources = np.empty((height, width, 2), np.float32)
    centre_x, centre_y, shift_x, shift_y = centre[0], centre[1], shift[0], shift[1]
    for row in range(height):
        for column in range(width):
            x, y = left + column, top + row
            share = max(1 - ((x - centre_x) ** 2 + (y - centre_y) ** 2) / radius**2, 0.0) ** 2
            sources[row, column, 0], sources[row, column, 1] = x - share * shift_x, y - share * shift_y
    return sources


def push(example: Example, centre: Points, radius: float, shift: Points) -> Example:
    """Move what is at `centre` by `shift`, and its surroundings less. A wide push looks like a turn of the head,
    and a narrow one like an expression on one side.
    """
    left, top, width, height = surroundings(example.image, centre, radius)
    sources = _push_sources(left, top, width, height, centre, radius, shift)
    points = example.points
    for _ in range(5):  # the warp is defined backwards; this inverts it
        share = np.maximum(1 - np.square(points - centre).sum(axis=1, keepdims=True) / radius**2, 0) ** 2
        points = example.points + share * shift
    return example._replace(image=remap(example.image, left, top, sources), points=points)

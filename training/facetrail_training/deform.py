"""Deforming an example's picture together with its points, for shapes that labelled photos seldom show."""

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.jit import kernel
from facetrail.model.face import Image, Points
from facetrail.model.scheme import Indices
from facetrail_training.examples import Example

LASHES = 0.1  # of an opening's width: the band along the upper edge that moves with it, unstretched
SKIN = 0.3  # the band above that, which stretches to cover the opening


def _remap(image: Image, left: int, top: int, sources: NDArray[np.float32]) -> Image:
    """A copy in which the rectangle from left, top is read from `sources`, (height, width, 2)."""
    image = image.copy()
    if sources.size:
        patch = cv2.remap(image, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        image[top : top + len(patch), left : left + patch.shape[1]] = patch
    return image


def _surroundings(image: Image, centre: Points, radius: float) -> tuple[int, int, int, int]:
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
    left, top, width, height = _surroundings(example.image, centre, radius)
    sources = _push_sources(left, top, width, height, centre, radius, shift)
    points = example.points
    for _ in range(5):  # the warp is defined backwards; this inverts it
        share = np.maximum(1 - np.square(points - centre).sum(axis=1, keepdims=True) / radius**2, 0) ** 2
        points = example.points + share * shift
    return example._replace(image=_remap(example.image, left, top, sources), points=points)


def shut(example: Example, upper: Indices, lower: Indices, amount: float) -> Example:
    """Draw an upper lid down over its opening, all the way for an `amount` of 1."""
    plane = example.points @ (1, 1j)
    origin, axis = plane[upper[0]], plane[upper[-1]] - plane[upper[0]]
    if abs(axis) < 4:
        return example
    local = (plane - origin) / axis  # the corners are at 0 and 1, and the imaginary part runs downwards
    top_edge, bottom_edge = (np.sort_complex(local[list(edge)]) for edge in (upper, lower))
    if bottom_edge.imag.mean() < top_edge.imag.mean():
        return example

    def lid(along: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        top, bottom = (np.interp(along, edge.real, edge.imag) for edge in (top_edge, bottom_edge))
        return top, amount * np.maximum(bottom - top, 0)

    left, top, width, height = _surroundings(
        example.image, example.points[[upper[0], upper[-1]]].mean(axis=0), 0.8 * abs(axis)
    )
    pixels = np.arange(left, left + width) + 1j * np.arange(top, top + height)[:, None]
    grid = (pixels - origin) / axis
    edge, travel = lid(grid.real)
    below_edge = grid.imag - edge
    stretch = np.clip((below_edge + LASHES + SKIN) / (SKIN + travel), 0, 1)
    # Under the lid the picture stays; the step to it is a pixel wide, so that it does not alias.
    covered = np.clip((travel - below_edge) * abs(axis) + 0.5, 0, 1)
    moved = (pixels - 1j * axis * travel * stretch).astype(np.complex64)
    image = _remap(example.image, left, top, moved.view(np.float32).reshape(height, width, 2))
    window = np.s_[top : top + height, left : left + width]
    image[window] = covered * image[window] + (1 - covered) * example.image[window] + 0.5

    edge, travel = lid(local.real)
    under = (local.imag > edge) & (local.imag < edge + travel)
    under[[*upper, *lower]] = False
    lowered = under.copy()
    lowered[list(upper)] = True
    plane = np.where(lowered, origin + axis * (local.real + 1j * (edge + travel)), plane)
    return Example(image, np.column_stack([plane.real, plane.imag]), example.labelled, example.visible & ~under)

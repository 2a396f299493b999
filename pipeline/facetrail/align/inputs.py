"""Checks on what callers pass in, before it reaches kernels that check nothing."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from facetrail.errors import FacetrailError
from facetrail.model.face import Box, Image, Points

FURTHEST = 1e6  # pixels


def checked_image(image: Image) -> Image:
    image = np.asarray(image)
    if image.dtype != np.uint8 or not image.size or not (image.ndim == 2 or image.shape[2:] == (3,)):
        raise FacetrailError(
            f"expected a uint8 picture, (height, width) or (height, width, 3), not {image.dtype} {image.shape}"
        )
    return image


def checked_numbers(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise FacetrailError(f"{name} must be numbers of shape {shape}") from error
    if array.shape != shape:
        raise FacetrailError(f"{name} must have shape {shape}, not {array.shape}")
    if not np.all(np.abs(array) < FURTHEST):
        raise FacetrailError(f"{name} must be finite, and below {FURTHEST:.0f} pixels")
    return array


def checked_box(box: Box) -> Box:
    x, y, width, height = checked_numbers("box", box, (4,)).tolist()
    if min(width, height) < 1:
        raise FacetrailError(f"box must be x, y, width, height, and at least a pixel large, not {box}")
    return x, y, width, height


def checked_points(name: str, points: ArrayLike, count: int) -> Points:
    array = checked_numbers(name, points, (count, 2))
    if np.ptp(array, axis=0).max() < 1:
        raise FacetrailError(f"{name} must not all lie in one place")
    return array


def checked_pins(pinned: Mapping[int, tuple[float, float]] | None, count: int) -> Points | None:
    """(n, 2), NaN where a point is free."""
    if not pinned:
        return None
    if not all(index in range(count) for index in pinned):
        raise FacetrailError(f"pinned points must be numbered from 0 to {count - 1}")
    pins = np.full((count, 2), np.nan)
    pins[list(pinned)] = checked_numbers("pinned", list(pinned.values()), (len(pinned), 2))
    return pins

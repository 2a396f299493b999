"""What a head's pose is.

Axes are the camera's: x to the right, y down, z away. Angles are in degrees. Yaw is positive as the person turns
to their own left, pitch as they look up, and roll as they tilt towards their left shoulder.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


class Pose(NamedTuple):
    """In weak perspective, a point of the 3-D shape is rotated, multiplied by `scale`, and shifted by `x`, `y`."""

    yaw: float
    pitch: float
    roll: float
    x: float  # pixels
    y: float
    scale: float  # pixels for each unit of the shape


def rotation(yaw: ArrayLike, pitch: ArrayLike, roll: ArrayLike) -> Array:
    """(..., 3, 3) matrices from the head's axes to the camera's: pitch first, then yaw, then roll.

    With roll last, turning the picture changes neither of the others.
    """
    return _about(2, np.radians(roll)) @ _about(1, -np.radians(yaw)) @ _about(0, -np.radians(pitch))


def _about(axis: int, angle: Array) -> Array:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*np.shape(angle), 3, 3))
    matrix[..., axis, axis] = 1
    matrix[..., first, first] = matrix[..., second, second] = np.cos(angle)
    matrix[..., second, first], matrix[..., first, second] = np.sin(angle), -np.sin(angle)
    return matrix

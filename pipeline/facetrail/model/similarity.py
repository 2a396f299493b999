"""Similarity transforms (scale, rotation and shift) as 2x3 matrices."""

import numpy as np
from numpy.typing import NDArray

from facetrail.jit import kernel
from facetrail.model.face import Points

Matrix = NDArray[np.float64]


@kernel
def similarity(a: float, b: float, x: float, y: float) -> Matrix:
    """Multiply by the complex number a + ib, then shift by x, y."""
    matrix = np.empty((2, 3))
    matrix[0, 0], matrix[0, 1], matrix[0, 2] = a, -b, x
    matrix[1, 0], matrix[1, 1], matrix[1, 2] = b, a, y
    return matrix


@kernel
def align_to(source: Points, target: Points) -> Matrix:
    """The similarity that takes `source` nearest to `target`, by least squares. NaN points are ignored."""
    count = sx = sy = tx = ty = dot = cross = norm = 0.0
    for i in range(min(len(source), len(target))):
        x, y, u, v = source[i, 0], source[i, 1], target[i, 0], target[i, 1]
        if not np.isnan(x + y + u + v):
            count, sx, sy, tx, ty = count + 1, sx + x, sy + y, tx + u, ty + v
            dot, cross, norm = dot + x * u + y * v, cross + x * v - y * u, norm + x * x + y * y
    norm -= (sx * sx + sy * sy) / count
    a = (dot - (sx * tx + sy * ty) / count) / norm
    b = (cross - (sx * ty - sy * tx) / count) / norm
    return similarity(a, b, (tx - a * sx + b * sy) / count, (ty - b * sx - a * sy) / count)


@kernel
def invert(matrix: Matrix) -> Matrix:
    norm = matrix[0, 0] * matrix[0, 0] + matrix[1, 0] * matrix[1, 0]
    a, b, x, y = matrix[0, 0] / norm, -matrix[1, 0] / norm, matrix[0, 2], matrix[1, 2]
    return similarity(a, b, b * y - a * x, -b * x - a * y)


@kernel
def transform(matrix: Matrix, points: Points) -> Points:
    moved = np.empty((len(points), 2))
    for i in range(len(points)):
        for axis in range(2):
            moved[i, axis] = matrix[axis, 0] * points[i, 0] + matrix[axis, 1] * points[i, 1] + matrix[axis, 2]
    return moved


def scale_of(matrix: Matrix) -> float:
    return abs(complex(matrix[0, 0], matrix[1, 0]))

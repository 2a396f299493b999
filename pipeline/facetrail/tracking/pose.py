"""Head pose under weak perspective, and points freed of it.

Axes are the camera's: x to the right, y down, z away. Angles are in degrees. Yaw is positive as the person turns
to their own left, pitch as they look up, and roll as they tilt towards their left shoulder.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facetrail.jit import kernel
from facetrail.model.face import Points
from facetrail.model.scheme_json import FLATTEST

Array = NDArray[np.float64]

LEAST_FACING = 0.2  # cosine of the angle to the camera (78 degrees) past which foreshortening cannot be undone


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


@kernel
def fit_pose(points: Points, weights: Array, shape: Array, angles: Array, frontal: Points) -> bool:
    """Fit `shape`, (n, 3), to the points by their `weights`, and say whether that was possible.

    If so, `angles` gets yaw, pitch and roll, and `frontal` each point's x and y in the axes and units of `shape`,
    taking its depth from there. Positions in the picture are complex numbers here.
    """
    # The affine camera that fits best. Unlike a rigid one, it does not take a narrow face for a turned one.
    total = x = y = z = 0.0
    centre = 0j
    for i in range(len(points)):
        if weights[i] > 0:
            w = weights[i]
            total, x, y, z = total + w, x + w * shape[i, 0], y + w * shape[i, 1], z + w * shape[i, 2]
            centre += w * complex(points[i, 0], points[i, 1])
    if total == 0:
        return False
    x, y, z, centre = x / total, y / total, z / total, centre * (1 / total)
    xx = yy = zz = xy = xz = yz = 0.0
    px = py = pz = 0j
    for i in range(len(points)):
        if weights[i] > 0:
            w, a, b, c = weights[i], shape[i, 0] - x, shape[i, 1] - y, shape[i, 2] - z
            p = w * (complex(points[i, 0], points[i, 1]) - centre)
            xx, yy, zz = xx + w * a * a, yy + w * b * b, zz + w * c * c
            xy, xz, yz = xy + w * a * b, xz + w * a * c, yz + w * b * c
            px, py, pz = px + a * p, py + b * p, pz + c * p
    kx, ky, kz = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    kxy, kxz, kyz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    volume, spread = xx * kx + xy * kxy + xz * kxz, (xx + yy + zz) / 3
    if not volume > FLATTEST * spread * spread * spread:
        return False
    ax = (kx * px + kxy * py + kxz * pz) * (1 / volume)
    ay = (kxy * px + ky * py + kyz * pz) * (1 / volume)
    az = (kxz * px + kyz * py + kz * pz) * (1 / volume)

    # The nearest scaled rotation, by the polar decomposition: how each of the head's axes appears in the picture.
    size = ax * ax.conjugate() + ay * ay.conjugate() + az * az.conjugate()
    skew = ax * ax + ay * ay + az * az
    away_x, away_y, away_z = _cross(ay, az), _cross(az, ax), _cross(ax, ay)
    area = math.sqrt(away_x * away_x + away_y * away_y + away_z * away_z)
    if not away_z > LEAST_FACING * area:
        return False
    keep, undo = (size.real + 2 * area) / (4 * area), skew * (1 / (4 * area))
    ax, ay, az = keep * ax - undo * ax.conjugate(), keep * ay - undo * ay.conjugate(), keep * az - undo * az.conjugate()

    angles[0] = math.degrees(math.asin(away_x / area))
    angles[1] = math.degrees(math.atan2(-away_y, away_z))
    angles[2] = math.degrees(math.atan2(ax.imag, ax.real))
    facing = _cross(ax, ay)
    for i in range(len(points)):
        p = complex(points[i, 0], points[i, 1]) - centre - az * (shape[i, 2] - z)
        frontal[i, 0], frontal[i, 1] = x + _cross(p, ay) / facing, y + _cross(ax, p) / facing
    return True


@kernel
def _cross(first: complex, second: complex) -> float:
    return first.real * second.imag - first.imag * second.real

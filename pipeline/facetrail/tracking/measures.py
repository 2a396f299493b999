"""Measuring a face: its pose, the distances, heights and angles that a scheme declares, and its aligned points."""

import math
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.jit import kernel
from facetrail.model.face import DOUBTFUL, Face, Points
from facetrail.model.scheme import Indices, Scheme
from facetrail.model.scheme_json import FLATTEST, PLACES, POSE
from facetrail.tracking.pose import Array, Pose

DISTANCE, HEIGHT, ANGLE = map(list(PLACES).index, ("distance", "height", "angle"))
LEAST_WEIGHT = 0.05  # a rigid point's weight fades to this as it becomes doubtful, so that pose does not jump
LEAST_FACING = 0.2  # cosine of the angle to the camera (78 degrees) past which foreshortening cannot be undone

Table = NDArray[np.int64]


def measure_names(scheme: Scheme, aligned: bool = False) -> list[str]:
    """The table's columns after the points."""
    return [name for group in _column_groups(scheme, aligned) for name in group]


def _column_groups(scheme: Scheme, aligned: bool) -> list[list[str]]:
    """The names that `_pose_columns`, `_declared_columns` and `_aligned_columns` give values to."""
    coordinates = [f"aligned_{axis}_{point}" for point in range(len(scheme) * aligned) for axis in "xy"]
    return [list(POSE if scheme.head.shape_3d else ()), list(scheme.measures), coordinates]


class Gauge:
    """A scheme's measures, laid out for the kernel. Called with a face, it gives their values; NaN is unknown."""

    def __init__(self, scheme: Scheme, aligned: bool = False) -> None:
        unitless = [name for name, each in scheme.measures.items() if each.kind != "angle" and not each.per]
        if not scheme.normaliser and (aligned or unitless):
            raise FacetrailError(f"scheme {scheme.name!r}: give it a normaliser, whose length is the unit of measures")
        self.names = measure_names(scheme, aligned)
        self._count = len(scheme)
        self._unknown = np.full(len(self.names), np.nan)
        self._layout = (
            np.array(scheme.head.shape_3d, float).reshape(-1, 3),
            np.isin(np.arange(len(scheme)), scheme.head.rigid or scheme.normaliser),
            scheme.normaliser or (0, 0),
            np.array([list(PLACES).index(each.kind) for each in scheme.measures.values()], np.int64),
            _tabulate_places(scheme),
            tuple(accumulate(map(len, _column_groups(scheme, aligned)))),
        )

    def __call__(self, face: Face) -> dict[str, float]:
        values = self.values(face.points, face.point_confidence, face.confidence)
        return dict(zip(self.names, values.tolist(), strict=True))

    def values(self, points: Points, confidence: Array, face_confidence: float = 1.0) -> Array:
        """One value for each of `names`."""
        values = self._unknown.copy()
        if face_confidence < DOUBTFUL:
            return values
        points, confidence = np.ascontiguousarray(points, float), np.ascontiguousarray(confidence, float)
        if points.shape != (self._count, 2) or confidence.shape != (self._count,):
            raise FacetrailError(f"a face has {len(points)} points, but the scheme to measure it by has {self._count}")
        _measure(points, confidence, *self._layout, values)
        return values


def _tabulate_places(scheme: Scheme) -> Table:
    """(measures, 4, members), padded with -1: an angle's three places, or a length's two and then its baseline's."""
    baseline = tuple((point,) for point in scheme.normaliser)
    rows = [each.places + (() if each.kind == "angle" else each.per or baseline) for each in scheme.measures.values()]
    table = np.full((len(rows), 4, max((len(place) for row in rows for place in row), default=0)), -1, np.int64)
    for row, places in zip(table, rows, strict=True):
        for cells, place in zip(row, places, strict=False):
            cells[: len(place)] = place
    return table


@kernel
def _measure(
    points: Points,
    confidence: Array,
    shape: Array,
    rigid: NDArray[np.bool_],
    normaliser: Indices,
    kinds: Table,
    places: Table,
    ends: Indices,
    values: Array,
) -> None:
    """Have each group of columns fill its part of `values`, up to its entry in `ends`, or leave it as it is."""
    trust, weights = np.empty(len(points)), np.empty(len(points))
    missing = present = 0
    for i in range(len(points)):
        # A confidence of NaN is one that an imported file did not state.
        sure = not confidence[i] < DOUBTFUL and abs(points[i, 0]) + abs(points[i, 1]) < math.inf
        trust[i] = LEAST_WEIGHT + (confidence[i] if confidence[i] < 1 else 1.0) - DOUBTFUL if sure else 0.0
        weights[i] = trust[i] if rigid[i] else 0.0
        present, missing = present + (rigid[i] and sure), missing + (rigid[i] and not sure)

    frontal = np.empty((len(points), 2))
    if len(shape):
        pose = fit_pose(points, weights, shape, frontal)
        if missing > present or np.isnan(pose.scale):
            return
        _pose_columns(pose, values[: ends[0]])
        points = frontal
    else:
        _align_in_plane(points, weights, rigid, normaliser, frontal)
    _declared_columns(points, trust, kinds, places, values[ends[0] : ends[1]])
    _aligned_columns(frontal, values[ends[1] : ends[2]])


@kernel
def _pose_columns(pose: Pose, values: Array) -> None:
    values[0], values[1], values[2] = pose.yaw, pose.pitch, pose.roll


@kernel
def _declared_columns(points: Points, trust: Array, kinds: Table, places: Table, values: Array) -> None:
    for m in range(len(kinds)):
        a, b = _place(points, trust, places[m, 0]), _place(points, trust, places[m, 1])
        c, d = _place(points, trust, places[m, 2]), _place(points, trust, places[m, 3])
        ratio = (a - b) * _inverse(c - b if kinds[m] == ANGLE else d - c)
        if kinds[m] == DISTANCE:
            values[m] = math.hypot(ratio.real, ratio.imag)
        elif kinds[m] == HEIGHT:
            values[m] = -ratio.imag
        elif a != b:
            values[m] = abs(math.degrees(math.atan2(ratio.imag, ratio.real)))


@kernel
def _aligned_columns(frontal: Points, values: Array) -> None:
    for i in range(len(values) // 2):
        values[2 * i], values[2 * i + 1] = frontal[i, 0], frontal[i, 1]


@kernel
def _align_in_plane(
    points: Points, weights: Array, rigid: NDArray[np.bool_], normaliser: Indices, aligned: Points
) -> None:
    """Without a 3-D shape: centre the rigid points, and make the normaliser level and of length 1."""
    total, count = 0j, 0.0
    for i in range(len(points)):
        if rigid[i]:
            total, count = total + complex(points[i, 0], points[i, 1]), count + (1.0 if weights[i] else np.nan)
    first, second = normaliser
    turn = _inverse(complex(points[second, 0] - points[first, 0], points[second, 1] - points[first, 1]))
    for i in range(len(points)):
        point = (complex(points[i, 0], points[i, 1]) - total * (1 / count)) * turn
        aligned[i, 0], aligned[i, 1] = point.real, point.imag


@kernel
def _place(points: Points, trust: Array, members: Table) -> complex:
    """The members' mean, or NaN if any is doubtful."""
    x = y = count = 0.0
    for i in members:
        if i >= 0:
            x, y, count = x + points[i, 0], y + points[i, 1], count + (1.0 if trust[i] else np.nan)
    return complex(x / count, y / count)


@kernel
def _inverse(number: complex) -> complex:
    """NaN for 0, where a complex division would raise."""
    norm = number.real * number.real + number.imag * number.imag
    return complex(number.real / norm, -number.imag / norm)


@kernel
def fit_pose(points: Points, weights: Array, shape: Array, frontal: Points) -> Pose:
    """Fit `shape`, (n, 3), to the points by their `weights`, or else give a pose of NaN.

    `frontal` gets each point's x and y in the axes and units of `shape`, taking its depth from there.
    Positions in the picture are complex numbers here.
    """
    unknown = Pose(np.nan, np.nan, np.nan, np.nan, np.nan, np.nan)
    # The affine camera that fits best. Unlike a rigid one, it does not take a narrow face for a turned one.
    total = x = y = z = 0.0
    centre = 0j
    for i in range(len(points)):
        if weights[i] > 0:
            w = weights[i]
            total, x, y, z = total + w, x + w * shape[i, 0], y + w * shape[i, 1], z + w * shape[i, 2]
            centre += w * complex(points[i, 0], points[i, 1])
    if total == 0:
        return unknown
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
        return unknown
    ax = (kx * px + kxy * py + kxz * pz) * (1 / volume)
    ay = (kxy * px + ky * py + kyz * pz) * (1 / volume)
    az = (kxz * px + kyz * py + kz * pz) * (1 / volume)

    # The nearest scaled rotation, by the polar decomposition: how each of the head's axes appears in the picture.
    size = ax * ax.conjugate() + ay * ay.conjugate() + az * az.conjugate()
    skew = ax * ax + ay * ay + az * az
    away_x, away_y, away_z = _cross(ay, az), _cross(az, ax), _cross(ax, ay)
    area = math.sqrt(away_x * away_x + away_y * away_y + away_z * away_z)
    if not away_z > LEAST_FACING * area:
        return unknown
    keep, undo = (size.real + 2 * area) / (4 * area), skew * (1 / (4 * area))
    ax, ay, az = keep * ax - undo * ax.conjugate(), keep * ay - undo * ay.conjugate(), keep * az - undo * az.conjugate()

    facing = _cross(ax, ay)
    for i in range(len(points)):
        p = complex(points[i, 0], points[i, 1]) - centre - az * (shape[i, 2] - z)
        frontal[i, 0], frontal[i, 1] = x + _cross(p, ay) / facing, y + _cross(ax, p) / facing
    origin = centre - (ax * x + ay * y + az * z)
    return Pose(
        math.degrees(math.asin(away_x / area)),
        math.degrees(math.atan2(-away_y, away_z)),
        math.degrees(math.atan2(ax.imag, ax.real)),
        origin.real,
        origin.imag,
        math.sqrt(size.real + 2 * area) / 2,
    )


@kernel
def _cross(first: complex, second: complex) -> float:
    return first.real * second.imag - first.imag * second.real

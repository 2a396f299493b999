"""The distances, heights and angles that a scheme declares, with pose and aligned points."""

import math

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.jit import kernel
from facetrail.model.face import DOUBTFUL, Face, Points
from facetrail.model.scheme import Scheme
from facetrail.model.scheme_json import PLACES, POSE
from facetrail.tracking.pose import Array, fit_pose

DISTANCE, HEIGHT, ANGLE = map(list(PLACES).index, ("distance", "height", "angle"))
LEAST_WEIGHT = 0.05  # a rigid point's weight fades to this as it becomes doubtful, so that pose does not jump

Table = NDArray[np.int64]


def measure_names(scheme: Scheme, aligned: bool = False) -> list[str]:
    """The table's columns after the points."""
    coordinates = [f"aligned_{axis}_{point}" for point in range(len(scheme) * aligned) for axis in "xy"]
    return [*(POSE if scheme.head.shape_3d else ()), *scheme.measures, *coordinates]


class Gauge:
    """A scheme's measures, laid out for the kernel. Called with a face, it gives their values; NaN is unknown."""

    def __init__(self, scheme: Scheme, aligned: bool = False) -> None:
        unitless = [name for name, each in scheme.measures.items() if each.kind != "angle" and not each.per]
        if not scheme.normaliser and (aligned or unitless):
            raise FacetrailError(f"scheme {scheme.name!r}: give it a normaliser, whose length is the unit of measures")
        self.names = measure_names(scheme, aligned)
        self._count = len(scheme)
        self._shape = np.array(scheme.head.shape_3d, float).reshape(-1, 3)
        self._rigid = np.isin(np.arange(len(scheme)), scheme.head.rigid or scheme.normaliser)
        self._first, self._second = scheme.normaliser or (0, 0)
        self._kinds = np.array([list(PLACES).index(each.kind) for each in scheme.measures.values()], np.int64)
        self._places = _tabulate_places(scheme)

    def __call__(self, face: Face) -> dict[str, float]:
        values = self.values(face.points, face.point_confidence, face.confidence)
        return dict(zip(self.names, values.tolist(), strict=True))

    def values(self, points: Points, confidence: Array, face_confidence: float = 1.0) -> Array:
        """One value for each of `names`."""
        if face_confidence < DOUBTFUL:
            return np.full(len(self.names), np.nan)
        points, confidence = np.ascontiguousarray(points, float), np.ascontiguousarray(confidence, float)
        if points.shape != (self._count, 2) or confidence.shape != (self._count,):
            raise FacetrailError(f"a face has {len(points)} points, but the scheme to measure it by has {self._count}")
        values = np.empty(len(self.names))
        layout = self._shape, self._rigid, self._first, self._second, self._kinds, self._places
        _measure(points, confidence, *layout, values)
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
    first: int,
    second: int,
    kinds: Table,
    places: Table,
    values: Array,
) -> None:
    """Fill `values` with the pose if there is a `shape`, the measures, and the aligned points if there is room."""
    for i in range(len(values)):
        values[i] = np.nan
    trust, weights = np.empty(len(points)), np.empty(len(points))
    missing = present = 0
    for i in range(len(points)):
        # A confidence of NaN is one that an imported file did not state.
        sure = not confidence[i] < DOUBTFUL and abs(points[i, 0]) + abs(points[i, 1]) < math.inf
        trust[i] = LEAST_WEIGHT + (confidence[i] if confidence[i] < 1 else 1.0) - DOUBTFUL if sure else 0.0
        weights[i] = trust[i] if rigid[i] else 0.0
        present, missing = present + (rigid[i] and sure), missing + (rigid[i] and not sure)

    column, origin, turn = 0, 0j, 1 + 0j
    if len(shape):
        frontal = np.empty((len(points), 2))
        if missing > present or not fit_pose(points, weights, shape, values, frontal):
            return
        points, column = frontal, 3
    else:
        for i in range(len(points)):
            if rigid[i]:
                origin += complex(points[i, 0], points[i, 1]) * (np.nan if missing else 1 / present)
        turn = _inverse(complex(points[second, 0] - points[first, 0], points[second, 1] - points[first, 1]))

    for m in range(len(kinds)):
        a, b = _place(points, trust, places[m, 0]), _place(points, trust, places[m, 1])
        c, d = _place(points, trust, places[m, 2]), _place(points, trust, places[m, 3])
        ratio = (a - b) * _inverse(c - b if kinds[m] == ANGLE else d - c)
        if kinds[m] == DISTANCE:
            values[column + m] = math.hypot(ratio.real, ratio.imag)
        elif kinds[m] == HEIGHT:
            values[column + m] = -ratio.imag
        elif a != b:
            values[column + m] = abs(math.degrees(math.atan2(ratio.imag, ratio.real)))

    column += len(kinds)
    for i in range((len(values) - column) // 2):
        aligned = (complex(points[i, 0], points[i, 1]) - origin) * turn
        values[column + 2 * i], values[column + 2 * i + 1] = aligned.real, aligned.imag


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

"""The point distribution model: similarity transforms, its modes (equation 3.1) and its fit (equation 3.3)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facetrail.jit import kernel
from facetrail.model.component import component, require, require_array
from facetrail.model.face import Box, Points, box_around

Matrix = NDArray[np.float64]  # a similarity transform (scale, rotation and shift), 2x3
Floats = NDArray[np.float32]

POSE = 4  # parameters of a similarity transform

PRIOR_WEIGHT = 2.0  # the paper's alpha; above 1 because neighbouring landmarks make the same mistakes
POSE_DEVIATION = 0.5  # of the face's size: wide enough to be no prior, yet it keeps blank pictures solvable
LANES = 32  # rows are padded to a multiple of this, so that no loop has a slow remainder

# A peak is a row: its position, its 2x2 precision in 1 / pixel^2, its spread in pixels, and its half log-odds.
X, Y, XX, XY, YY, SPREAD_X, SPREAD_Y, STRENGTH, PEAK_FIELDS = range(9)
Peaks = NDArray[np.float32]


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


@component("shape")
@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Shapes are flattened as x0, y0, x1, ..., in the frame of the mean, whose box has side 1 and centre 0, 0."""

    mean: Points
    modes: NDArray[np.float64]  # (k, 2n), orthonormal, and orthogonal to the similarity transforms of the mean
    deviations: NDArray[np.float64]  # (k,), the standard deviation along each mode
    from_anchors: NDArray[np.float64]  # (2 anchors, 2n): the anchors' offsets from the mean give all the offsets
    usual_box: NDArray[np.float64]  # where the object lies in a picture: centre / picture's size, side / its diagonal

    def __post_init__(self) -> None:
        require_array("the mean shape", self.mean, np.float64, (None, 2))
        require(len(self.mean) >= 2 and abs(box_around(self.mean)[2] - 1) < 1e-3, "the mean shape's size must be 1")
        require_array("modes", self.modes, np.float64, (None, self.mean.size))
        require_array("deviations", self.deviations, np.float64, (len(self.modes),))
        require_array("the anchors' regression", self.from_anchors, np.float64, (None, self.mean.size))
        require_array("the usual box", self.usual_box, np.float64, (3,))
        require(self.usual_box[2] > 0, "the usual box is empty")

    def project(self, points: Points, modes: int) -> Points:
        """The nearest shape that the first `modes` modes can make, in the frame of `points`."""
        if points.shape != self.mean.shape:
            raise ValueError(f"expected points of shape {self.mean.shape}, not {points.shape}")
        return _project(self.mean, self.modes[:modes], points)

    def start_in_box(self, box: Box) -> Points:
        x, y, width, height = box
        return self.mean * (width + height) / 2 + (x + width / 2, y + height / 2)

    def start_from_anchors(self, indices: tuple[int, ...], anchors: Points) -> Points:
        mean = self.mean[list(indices)]
        to_picture = align_to(mean, anchors)
        offsets = (transform(invert(to_picture), anchors) - mean).ravel()
        return transform(to_picture, self.mean + (offsets @ self.from_anchors).reshape(-1, 2))

    def start_in_picture(self, width: int, height: int) -> Points:
        x, y, side = self.usual_box
        return self.mean * side * np.hypot(width, height) + (x * width, y * height)


@kernel
def _project(mean: Points, modes: NDArray[np.float64], points: Points) -> Points:
    to_picture = align_to(mean, points)
    upright, projected = transform(invert(to_picture), points), mean.copy()
    for mode in modes:
        weight = 0.0
        for i in range(len(mean)):
            weight += mode[2 * i] * (upright[i, 0] - mean[i, 0]) + mode[2 * i + 1] * (upright[i, 1] - mean[i, 1])
        for i in range(len(mean)):
            projected[i, 0] += weight * mode[2 * i]
            projected[i, 1] += weight * mode[2 * i + 1]
    return transform(to_picture, projected)


def pose_basis(mean: Points) -> NDArray[np.float64]:
    """(POSE, 2n): how the mean moves when it is shifted in x and y, scaled and turned."""
    ones, centred = np.ones_like(mean), mean - mean.mean(axis=0)
    return np.stack([ones * (1, 0), ones * (0, 1), centred, centred[:, ::-1] * (-1, 1)]).reshape(POSE, -1)


def shape_basis(shape: ShapeModel, modes: int, size: int) -> Floats:
    """(POSE + modes, 2n): the pixels that each point moves for one standard deviation of each parameter.

    A face on the canvas is already aligned with the mean, so the similarity transform is linear here,
    and each pass is one Gauss-Newton step.
    """
    deformations = shape.modes[:modes] * shape.deviations[:modes, None]
    return (size * np.vstack([POSE_DEVIATION * pose_basis(shape.mean), deformations])).astype(np.float32)


def searched_columns(basis: Floats, points: NDArray[np.int64]) -> Floats:
    """(parameters, 2, m): the x and y columns of `basis` for `points`, with zeros to fill the last vector."""
    columns = np.zeros((math.ceil(len(basis) / 4) * 4, 2, math.ceil(len(points) / LANES) * LANES), np.float32)
    columns[: len(basis), :, : len(points)] = basis.reshape(len(basis), -1, 2)[:, points].transpose(0, 2, 1)
    return columns


@kernel
def solve_normal(system: Floats, count: int) -> Floats:
    """Gaussian elimination on the upper triangle, with the right-hand side last; numba's own solver needs SciPy."""
    width = system.shape[1]
    pivot_row, solution = np.empty(width, np.float32), np.zeros(count, np.float32)
    for j in range(count):
        system[j, j] = max(system[j, j], np.float32(PRIOR_WEIGHT))  # it is, but for rounding
        for k in range(width):
            pivot_row[k] = system[j, k] / system[j, j]
        for i in range(j + 1, count):
            factor = system[j, i]
            for k in range(width):
                system[np.uint64(i), k] -= factor * pivot_row[k]
    for j in range(count - 1, -1, -1):
        rest = system[j, width - 1]
        for k in range(j + 1, count):
            rest -= system[j, np.uint64(k)] * solution[np.uint64(k)]
        solution[j] = rest / system[j, j]
    return solution


@kernel
def fit_shape(
    mean: Points, basis: Floats, points: NDArray[np.int64], columns: Floats, peaks: Peaks
) -> tuple[Points, Floats]:
    """All the landmarks, and the parameters that give them, from the peaks of the searched `points`.

    `mean` is the mean shape where the face lies on the canvas. `columns` are from `searched_columns`.
    """
    count, searched = len(basis), columns.shape[2]
    pull = np.zeros((5, searched), np.float32)  # as rows, so that the loops below vectorise
    for i in range(len(points)):
        pull[X, i], pull[Y, i] = peaks[i, X] - mean[points[i], 0], peaks[i, Y] - mean[points[i], 1]
        pull[XX, i], pull[XY, i], pull[YY, i] = peaks[i, XX], peaks[i, XY], peaks[i, YY]
    flat, weighted = columns.reshape(len(columns), 2 * searched), np.empty(2 * searched, np.float32)
    system = np.zeros((count, (len(columns) // LANES + 1) * LANES), np.float32)
    for j in range(count):
        total = np.float32(0)
        for i in range(searched):
            x, y = columns[j, 0, i], columns[j, 1, i]
            u, v = pull[XX, i] * x + pull[XY, i] * y, pull[XY, i] * x + pull[YY, i] * y
            weighted[i], weighted[np.uint64(searched + i)] = u, v
            total += u * pull[X, i] + v * pull[Y, i]
        system[j, -1] = total
        for k in range(j // 4 * 4, count, 4):  # four products share each load
            a = b = c = d = np.float32(0)
            first, second, third, fourth = flat[k], flat[k + 1], flat[k + 2], flat[k + 3]
            for i in range(2 * searched):
                w = weighted[i]
                a, b, c, d = a + w * first[i], b + w * second[i], c + w * third[i], d + w * fourth[i]
            system[j, k], system[j, k + 1], system[j, k + 2], system[j, k + 3] = a, b, c, d
        system[j, j] += PRIOR_WEIGHT
    parameters = solve_normal(system, count)
    fitted = mean.copy()
    coordinates = fitted.reshape(fitted.size)
    for j in range(count):
        for i in range(len(coordinates)):
            coordinates[i] += parameters[j] * basis[j, i]
    return fitted, parameters

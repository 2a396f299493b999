"""The most probable shape given the local search (equation 3.3)."""

import math

import numpy as np
from numpy.typing import NDArray

from facetrail.align.peaks import XX, XY, YY, Peaks, X, Y
from facetrail.jit import kernel
from facetrail.model.face import Points
from facetrail.model.hierarchy import POSE
from facetrail.model.shape import ShapeModel

PRIOR_WEIGHT = 2.0  # the paper's alpha; above 1 because neighbouring landmarks make the same mistakes
POSE_DEVIATION = 0.5  # of the face's size: wide enough to be no prior, yet it keeps blank pictures solvable
LANES = 32  # rows are padded to a multiple of this, so that no loop has a slow remainder

Floats = NDArray[np.float32]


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

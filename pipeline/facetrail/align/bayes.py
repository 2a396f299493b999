"""The most probable shape given the local search (equation 3.3)."""

import numpy as np
from numpy.typing import NDArray

from facetrail.align.peaks import XX, XY, YY, Peaks, X, Y
from facetrail.jit import kernel
from facetrail.model.face import Points
from facetrail.model.hierarchy import POSE
from facetrail.model.shape import ShapeModel

PRIOR_WEIGHT = 2.0  # the paper's alpha; above 1 because neighbouring landmarks make the same mistakes
POSE_DEVIATION = 0.5  # of the face's size: wide enough to be no prior, yet it keeps blank pictures solvable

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


@kernel
def solve_symmetric(matrix: Floats, vector: Floats) -> None:
    """Cholesky's method on the lower triangle, in place; numba's own needs SciPy."""
    size = len(vector)
    for j in range(size):
        for i in range(j, size):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[np.uint64(i), k] * matrix[j, k]
            matrix[i, j] = np.sqrt(max(rest, np.float32(1e-3))) if i == j else rest / matrix[j, j]
        for k in range(j):
            vector[j] -= matrix[j, k] * vector[k]
        vector[j] /= matrix[j, j]
    for j in range(size - 1, -1, -1):
        vector[j] /= matrix[j, j]
        for k in range(j):
            vector[k] -= matrix[j, k] * vector[j]


@kernel
def fit_shape(
    mean: Points, basis: Floats, points: NDArray[np.int64], searched_basis: Floats, peaks: Peaks
) -> tuple[Points, Floats]:
    """All the landmarks, and the parameters that give them, from the peaks of the searched `points`.

    `mean` is the mean shape where the face lies on the canvas. `searched_basis` is (parameters, 2, m):
    the x and y columns of `basis` for `points`.
    """
    count, searched = len(basis), len(points)
    pull = np.empty((5, searched), np.float32)  # as rows, so that the loops below vectorise
    for i in range(searched):
        pull[X, i], pull[Y, i] = peaks[i, X] - mean[points[i], 0], peaks[i, Y] - mean[points[i], 1]
        pull[XX, i], pull[XY, i], pull[YY, i] = peaks[i, XX], peaks[i, XY], peaks[i, YY]
    flat, weighted = searched_basis.reshape(count, 2 * searched), np.empty(2 * searched, np.float32)
    normal, parameters = np.empty((count, count), np.float32), np.empty(count, np.float32)
    for j in range(count):
        total = np.float32(0)
        for i in range(searched):
            x, y = searched_basis[j, 0, i], searched_basis[j, 1, i]
            u, v = pull[XX, i] * x + pull[XY, i] * y, pull[XY, i] * x + pull[YY, i] * y
            weighted[i], weighted[np.uint64(searched + i)] = u, v
            total += u * pull[X, i] + v * pull[Y, i]
        parameters[j] = total
        for k in range(j + 1):
            total = np.float32(0)
            for i in range(2 * searched):
                total += weighted[i] * flat[k, i]
            normal[j, k] = total
        normal[j, j] += PRIOR_WEIGHT
    solve_symmetric(normal, parameters)
    fitted = mean.copy()
    coordinates = fitted.reshape(fitted.size)
    for j in range(count):
        for i in range(len(coordinates)):
            coordinates[i] += parameters[j] * basis[j, i]
    return fitted, parameters

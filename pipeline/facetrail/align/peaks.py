"""Local search: from responses to where each landmark probably is."""

import numpy as np
from numpy.typing import NDArray

from facetrail.align.local import Corners, Responses
from facetrail.jit import kernel
from facetrail.model.classifiers import VOTES_PER_UNIT
from facetrail.model.face import Points

# A peak is a row: its position, its 2x2 precision in 1 / pixel^2, its spread in pixels, and its half log-odds.
X, Y, XX, XY, YY, SPREAD_X, SPREAD_Y, STRENGTH, PEAK_FIELDS = range(9)
Peaks = NDArray[np.float32]

SHARPNESS = 1.5  # log-odds would be 2, but neighbouring positions are not independent evidence
LEAST_VARIANCE = 0.25  # pixels^2: labels are no better than this
SOFTMAX = np.exp(-SHARPNESS * np.arange(512) / VOTES_PER_UNIT).astype(np.float32)  # by votes below the best


@kernel
def window_corners(
    shape: Points, points: NDArray[np.int64], window: int, reach: int, width: int, height: int
) -> Corners:
    """Centre a window on each of `points`, but keep all that its classifier reads on the canvas."""
    corners = np.empty((len(points), 2), np.int64)
    for i in range(len(points)):
        for axis in range(2):
            last = (height if axis else width) - window - reach
            corner = shape[points[i], axis] - window / 2 + 1
            corners[i, axis] = min(corner, last) if corner > reach else reach  # NaN too ends up in bounds
    return corners


@kernel
def soft_peaks(responses: Responses, corners: Corners) -> Peaks:
    """The mean and covariance of each response's softmax. A landmark on an edge is held across it, not along it."""
    count, window = responses.shape[:2]
    flat = responses.reshape(count, window * window)
    xs, ys = np.empty(window * window, np.float32), np.empty(window * window, np.float32)
    for i in range(window * window):
        ys[i], xs[i] = divmod(i, window)
    peaks = np.empty((count, PEAK_FIELDS), np.float32)
    for point in range(count):
        best = flat[point, 0]
        for i in range(window * window):
            best = max(best, flat[point, i])
        total = sx = sy = sxx = sxy = syy = np.float32(0)
        for i in range(window * window):
            p = SOFTMAX[np.uint32(min(best - flat[point, i], len(SOFTMAX) - 1))]
            px, py = p * xs[i], p * ys[i]
            total, sx, sy, sxx, sxy, syy = (
                total + p,
                sx + px,
                sy + py,
                sxx + px * xs[i],
                sxy + px * ys[i],
                syy + py * ys[i],
            )
        x, y = sx / total, sy / total
        xx, xy, yy = sxx / total - x * x + LEAST_VARIANCE, sxy / total - x * y, syy / total - y * y + LEAST_VARIANCE
        strength = best / VOTES_PER_UNIT
        trust = 1 / (1 + np.exp(-2 * strength)) / (xx * yy - xy * xy)
        peaks[point, X], peaks[point, Y] = corners[point, 0] + x, corners[point, 1] + y
        peaks[point, XX], peaks[point, XY], peaks[point, YY] = trust * yy, -trust * xy, trust * xx
        peaks[point, SPREAD_X], peaks[point, SPREAD_Y], peaks[point, STRENGTH] = np.sqrt(xx), np.sqrt(yy), strength
    return peaks


def best_positions(responses: Responses, corners: Corners) -> Peaks:
    """The paper's search: each response's maximum, all with equal weight."""
    flat = responses.reshape(len(responses), -1)
    peaks = np.zeros((len(flat), PEAK_FIELDS), np.float32)
    peaks[:, [Y, X]] = np.column_stack(np.divmod(flat.argmax(axis=1), responses.shape[2])) + corners[:, ::-1]
    peaks[:, [XX, YY]] = 1 / 2**2  # a best position is good to the 2 pixels within which positives are taken
    peaks[:, STRENGTH] = flat.max(axis=1) / VOTES_PER_UNIT
    return peaks

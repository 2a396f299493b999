"""The local search: from a grey canvas, through Haar features and boosted classifiers, to each landmark's peak.

The features read five channels: the luma, normalised for local contrast, and its absolute gradient in four directions.
Planes are treated as one long row, which vectorises well; a gradient in the first or last column thus means nothing.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from facetrail.align.vector import PLACED_FIELDS, PLACED_LOW, PLACED_SHIFT, PLACED_WEIGHT, integrate_step, vote_adder
from facetrail.jit import kernel, long_kernel
from facetrail.model.face import Image, Points
from facetrail.model.parameters import (
    BINS,
    BRIGHTEST,
    CANVAS_STEP,
    CHANNEL,
    FIELDS,
    FIRST,
    LOW,
    SHIFT,
    TILE,
    VOTES_PER_UNIT,
    WEIGHT,
    Level,
)
from facetrail.model.shape import PEAK_FIELDS, SPREAD_X, SPREAD_Y, STRENGTH, XX, XY, YY, Peaks, X, Y

Integrals = NDArray[np.uint16]  # (channels, height, width): sums over all pixels up to and including each, wrapped
Placed = NDArray[np.int32]  # (features, PLACED_FIELDS)
Corners = NDArray[np.int64]  # (m, 2): x and y of each search window's first position
Responses = NDArray[np.int16]  # (m, window, window): higher is more like the landmark

NEIGHBOURHOOD = 16  # the side of the box over which contrast is normalised; its sum of bytes just fits 16 bits
AREA = NEIGHBOURHOOD**2
CONTRAST = 22  # the mean absolute deviation after normalising
NOISE = 2  # grey levels: flatter regions than this are not amplified further
SHARPNESS = 1.5  # log-odds would be 2, but neighbouring positions are not independent
LEAST_VARIANCE = 0.25  # pixels^2: labels are no better than this
SOFTMAX = np.exp(-SHARPNESS * np.arange(512) / VOTES_PER_UNIT).astype(np.float32)  # by votes below the best

add_tile_votes = vote_adder(TILE, TILE)


class LocalModel(Protocol):
    def respond(self, canvas: Image, corners: Corners, shape: Points) -> tuple[Responses, NDArray[np.float32]]:
        """The responses of a level's points, and whatever else the correction should see of the canvas.

        `shape` is the current shape on the canvas, for models that look along its normals.
        """


class BoostedLocalModel:
    """The paper's local model: a Real AdaBoost classifier for each landmark."""

    def __init__(self, level: Level) -> None:
        self.level = level
        self.placed = place_features(level.classifiers.features.reshape(-1, FIELDS), level.height, level.width)

    def respond(self, canvas: Image, corners: Corners, shape: Points) -> tuple[Responses, NDArray[np.float32]]:
        level, classifiers = self.level, self.level.classifiers
        grids = level.cells, level.cell, level.quadrant
        return read_canvas(canvas, classifiers.channels, corners, level.window, self.placed, classifiers.tables, *grids)


@kernel
def integrate(plane: NDArray[np.uint8], width: int, integral: NDArray[np.uint16]) -> None:
    for x in range(width):
        integral[x] = 0
    for row in range(0, len(plane), width):
        carry, above = 0, max(row - width, 0)
        for x in range(0, width, CANVAS_STEP):
            carry = integrate_step(plane, row + x, carry, integral, integral, above + x)


@kernel
def neighbourhood_sums(
    plane: NDArray[np.uint8], width: int, scratch: NDArray[np.uint16], sums: NDArray[np.uint16]
) -> None:
    """Near an edge, a pixel takes the sum of the nearest neighbourhood that is whole."""
    integrate(plane, width, scratch)
    half, down = NEIGHBOURHOOD // 2, NEIGHBOURHOOD * width
    inner, right, below, across = (
        sums[half * width + half :],
        scratch[2 * half :],
        scratch[down:],
        scratch[down + 2 * half :],
    )
    for i in range(len(across)):
        inner[i] = across[i] - below[i] - right[i] + scratch[i]
    for start in range(half * width, len(plane) - half * width, width):
        first, last = sums[np.uint64(start + half)], sums[np.uint64(start + width - half - 1)]
        for x in range(half):
            sums[np.uint64(start + x)], sums[np.uint64(start + width - half + x)] = first, last
    top, bottom = sums[half * width :], sums[len(plane) - (half + 1) * width :]
    for y in range(half):
        upper, lower = sums[y * width :], bottom[(y + 1) * width :]
        for x in range(width):
            upper[x], lower[x] = top[x], bottom[x]


@long_kernel
def local_contrast(canvas: Image) -> Image:
    """The luma around 64, with a mean absolute deviation of CONTRAST in each neighbourhood.

    `canvas` is contiguous, more than NEIGHBOURHOOD on each side, and a multiple of CANVAS_STEP wide.
    """
    width, grey, size = canvas.shape[1], canvas.reshape(canvas.size), canvas.size
    means, spreads, scratch = np.empty(size, np.uint16), np.empty(size, np.uint16), np.empty(size, np.uint16)
    plane = np.empty(size, np.uint8)
    neighbourhood_sums(grey, width, scratch, means)
    for i in range(size):
        level = np.uint16(grey[i] * AREA)
        plane[i] = np.uint16(max(level, means[i]) - min(level, means[i])) // AREA
    neighbourhood_sums(plane, width, scratch, spreads)
    for i in range(size):
        offset = np.float32(grey[i]) * np.float32(AREA) - np.float32(means[i])
        value = np.float32(64) + np.float32(CONTRAST) * offset / (np.float32(spreads[i]) + np.float32(NOISE * AREA))
        plane[i] = min(max(np.int32(value), np.int32(0)), np.int32(BRIGHTEST))
    return plane.reshape(canvas.shape)


@long_kernel
def integral_channels(canvas: Image, channels: int) -> Integrals:
    """`canvas` is as for `local_contrast`."""
    (height, width), size = canvas.shape, canvas.size
    luma, plane = local_contrast(canvas).reshape(size), np.empty(size, np.uint8)
    integrals = np.empty((channels, size), np.uint16)
    integrate(luma, width, integrals[0])

    for i in range(width + 1):
        plane[i] = plane[size - 1 - i] = 0
    inner = plane[width + 1 : size - width - 1]
    for channel in range(1, channels):
        step = 1 if channel == 1 else width + channel - 3  # across; then down-left, down and down-right
        before, after = luma[width + 1 - step :], luma[width + 1 + step :]
        for i in range(len(inner)):
            inner[i] = max(before[i], after[i]) - min(before[i], after[i])
        integrate(plane, width, integrals[channel])
    return integrals.reshape(channels, height, width)


@kernel
def cell_means(integrals: Integrals, x: int, y: int, cells: int, side: int, means: NDArray[np.float32]) -> None:
    """Write each channel's means over a grid of cells x cells around x, y to the start of `means`."""
    channels, height, width = integrals.shape
    left, top = x - cells * side // 2 - 1, y - cells * side // 2 - 1
    flat, share, i = integrals.reshape(integrals.size), np.float32(1 / (side * side)), 0
    for channel in range(channels):
        for row in range(cells):
            for column in range(cells):
                above = (channel * height + top + row * side) * width + left + column * side
                below = above + side * width
                total = flat[np.uint64(below + side)] - flat[np.uint64(below)]
                total += flat[np.uint64(above)] - flat[np.uint64(above + side)]
                means[np.uint64(i)] = np.float32(np.uint16(total)) * share
                i += 1


@kernel
def place_features(features: NDArray[np.int16], height: int, width: int) -> Placed:
    """Turn the boxes of (features, FIELDS) into offsets within integral images of this size."""
    placed = np.empty((len(features), PLACED_FIELDS), np.int32)
    for i in range(len(features)):
        for corner in range(8):
            box = FIRST + corner // 4 * 4
            x, y = features[i, box + corner % 2 * 2], features[i, box + 1 + corner // 2 % 2 * 2]
            placed[i, corner] = (features[i, CHANNEL] * height + y) * width + x
        placed[i, PLACED_WEIGHT], placed[i, PLACED_LOW] = features[i, WEIGHT], features[i, LOW]
        placed[i, PLACED_SHIFT] = features[i, SHIFT]
    return placed


@kernel
def feature_value(integrals: NDArray[np.uint16], at: int, placed: Placed, i: int) -> int:
    """One feature at one position of flat integral images: what the vector code computes at many."""
    first = second = 0
    for corner, sign in enumerate((1, -1, -1, 1)):
        first += sign * int(integrals[np.uint64(at + placed[i, corner])])
        second += sign * int(integrals[np.uint64(at + placed[i, 4 + corner])])
    return np.int16(first + second * placed[i, PLACED_WEIGHT] - placed[i, PLACED_LOW])  # type: ignore[return-value]


@kernel
def feature_bin(integrals: NDArray[np.uint16], at: int, placed: Placed, i: int) -> int:
    return min(max(feature_value(integrals, at, placed, i) >> placed[i, PLACED_SHIFT], 0), BINS - 1)


@long_kernel
def read_canvas(
    canvas: Image,
    channels: int,
    corners: Corners,
    window: int,
    placed: Placed,
    tables: NDArray[np.int8],
    cells: int,
    cell: int,
    quadrant: int,
) -> tuple[Responses, NDArray[np.float32]]:
    """The responses, and the channels' means over the face's cells and then over each window's quadrants."""
    integrals = integral_channels(canvas, channels)
    height, width = canvas.shape
    near = 2 if quadrant else 0
    whole, each = channels * cells * cells, channels * near * near
    means = np.empty(whole + each * len(corners), np.float32)
    cell_means(integrals, width // 2, height // 2, cells, cell, means)
    for i in range(len(corners)):
        x, y = corners[i, 0] + window // 2, corners[i, 1] + window // 2
        cell_means(integrals, x, y, near, quadrant, means[whole + each * i :])
    return classify_windows(integrals, corners, window, placed, tables), means


@kernel
def classify_windows(
    integrals: Integrals, corners: Corners, window: int, placed: Placed, tables: NDArray[np.int8]
) -> Responses:
    """Every window lies at least the classifiers' reach inside the canvas."""
    width, length = integrals.shape[2], tables.shape[1]
    responses = np.empty((len(corners), window, window), np.int16)
    votes = np.empty((TILE, TILE), np.int16)
    for point in range(len(corners)):
        for top in range(0, window, TILE):
            for left in range(0, window, TILE):
                at = (corners[point, 1] + top) * width + corners[point, 0] + left
                votes.fill(0)
                for weak in range(point * length, (point + 1) * length):
                    add_tile_votes(integrals, at, width, placed, tables, weak, votes)
                for y in range(TILE):
                    for x in range(TILE):
                        responses[point, np.uint64(top + y), np.uint64(left + x)] = votes[y, x]
    return responses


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

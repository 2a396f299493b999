"""From a grey canvas to the integral images that Haar features read.

The channels are the luma, normalised for local contrast, and its absolute gradient in four directions. Planes are
treated as one long row, which vectorises well; a gradient in the first or last column thus means nothing.
"""

import numpy as np
from numpy.typing import NDArray

from facetrail.align.vector import integrate_step
from facetrail.jit import kernel, long_kernel
from facetrail.model.classifiers import BRIGHTEST
from facetrail.model.face import Image
from facetrail.model.hierarchy import CANVAS_STEP

Integrals = NDArray[np.uint16]  # (channels, height, width): sums over all pixels up to and including each, wrapped

NEIGHBOURHOOD = 16  # the side of the box over which contrast is normalised; its sum of bytes just fits 16 bits
AREA = NEIGHBOURHOOD**2
CONTRAST = 22  # the mean absolute deviation after normalising
NOISE = 2  # grey levels: flatter regions than this are not amplified further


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
def integral_channels(canvas: Image, channels: int) -> Integrals:
    """`canvas` is contiguous, more than NEIGHBOURHOOD on each side, and a multiple of CANVAS_STEP wide."""
    height, width = canvas.shape
    grey, size = canvas.reshape(canvas.size), canvas.size
    integrals = np.empty((channels, size), np.uint16)
    means, spreads = np.empty(size, np.uint16), np.empty(size, np.uint16)
    luma, plane = np.empty(size, np.uint8), np.empty(size, np.uint8)

    neighbourhood_sums(grey, width, integrals[0], means)
    for i in range(size):
        level = np.uint16(grey[i] * AREA)
        plane[i] = np.uint16(max(level, means[i]) - min(level, means[i])) // AREA
    neighbourhood_sums(plane, width, integrals[0], spreads)
    for i in range(size):
        offset = np.float32(grey[i]) * np.float32(AREA) - np.float32(means[i])
        value = np.float32(64) + np.float32(CONTRAST) * offset / (np.float32(spreads[i]) + np.float32(NOISE * AREA))
        luma[i] = min(max(np.int32(value), np.int32(0)), np.int32(BRIGHTEST))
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

"""The appearance descriptor, by which people are told apart within one video.

Gradient histograms and grey levels, taken at the landmarks and on the hair and clothes, go with the face's shape
through a linear projection. `facetrail_training.appearance` learns it, to keep what differs between people and to drop
what pose, expression, light and blur change.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facetrail.align.region import Region
from facetrail.jit import kernel
from facetrail.model.face import Image, Points, box_around
from facetrail.model.shape import Floats, align_to, invert, transform

SHIPPED = Path(__file__).parent.parent / "model" / "appearance.npz"

LANDMARKS = 68  # iBUG's, with which face87 begins
SIDE, WIDTH, HEIGHT, CENTRE = 40, 72, 100, (36, 42)  # in pixels: the face's size, the canvas, and the face's centre
ORIENTATIONS = 8
CHANNELS = ORIENTATIONS + 1  # the last is the grey level
BLOCK = 4 * CHANNELS  # features from a block of 2x2 cells

_FINE = (0, 3, 6, 8, 10, 13, 16, 17, 19, 21, 22, 24, 26, 27, 30, 31, 33, 35, 36, 39, 42, 45, 48, 51, 54, 57)
_COARSE = (8, 27, 29, 31, 35, 37, 44, 48, 51, 54)
_HAIR = ((27, 0, -14), (27, 0, -22), (19, -3, -12), (24, 3, -12), (0, 0, -10), (16, 0, -10), (2, -4, 0), (14, 4, 0))
_CLOTHES = tuple((8, x, y) for x in (-18, 0, 18) for y in (12, 26))
# Each block's landmark, its offset from there in x and y, and the side of its cells.
BLOCKS = np.array(
    [(point, 0, 0, 4) for point in _FINE]
    + [(point, 0, 0, 7) for point in _COARSE]
    + [(*place, 6) for place in _HAIR]
    + [(*place, 9) for place in _CLOTHES]
)


@kernel
def _integral(canvas: Image) -> Floats:
    """(HEIGHT + 1, WIDTH + 1, CHANNELS): the sums over all pixels above and to the left."""
    sums, row = np.zeros((HEIGHT + 1, (WIDTH + 1) * CHANNELS), np.float32), np.zeros((CHANNELS, WIDTH), np.float32)
    zero, half, root = np.float32(0), np.float32(0.5), np.float32(0.5**0.5)
    for y in range(HEIGHT):
        above, here, below = canvas[max(y - 1, 0)], canvas[y], canvas[min(y + 1, HEIGHT - 1)]
        for x in range(WIDTH - 2):
            u, v = np.float32(here[x + 2]) - np.float32(here[x]), np.float32(below[x + 1]) - np.float32(above[x + 1])
            least = half * np.sqrt(u * u + v * v)  # so that a gradient counts for two or three orientations, not four
            for k, along in enumerate((u, root * (u + v), v, root * (v - u))):
                row[k, x + 1], row[k + 4, x + 1] = max(along - least, zero), max(-along - least, zero)
        for x in range(WIDTH):
            row[ORIENTATIONS, x] = here[x]
        for k in range(CHANNELS):
            total = zero
            for x in range(WIDTH):
                total += row[k, x]
                at = np.uint64((x + 1) * CHANNELS + k)
                sums[y + 1, at] = sums[y, at] + total
    return sums.reshape(HEIGHT + 1, WIDTH + 1, CHANNELS)


@kernel
def _features(canvas: Image, points: Points) -> Floats:
    sums, found = _integral(canvas), np.empty(len(BLOCKS) * BLOCK + 2 * LANDMARKS, np.float32)
    for block in range(len(BLOCKS)):
        point, side, cells = BLOCKS[block, 0], BLOCKS[block, 3], found[block * BLOCK : (block + 1) * BLOCK]
        left = int(min(max(points[point, 0] + BLOCKS[block, 1] + 1 - side, 0), WIDTH - 2 * side))
        top = int(min(max(points[point, 1] + BLOCKS[block, 2] + 1 - side, 0), HEIGHT - 2 * side))
        contrast = grey = 0.0
        for cell in range(4):
            x, y = left + cell % 2 * side, top + cell // 2 * side
            for k in range(CHANNELS):
                total = sums[y + side, x + side, k] - sums[y, x + side, k] - sums[y + side, x, k] + sums[y, x, k]
                cells[4 * k + cell] = max(total, 0) / side**2
            grey += cells[4 * ORIENTATIONS + cell]
        for i in range(4 * ORIENTATIONS):
            contrast += cells[i]
        gain = np.float32(4 * ORIENTATIONS / (contrast + 0.04 * grey + 4))  # noise on a plain surface stays small
        for i in range(4 * ORIENTATIONS):
            cells[i] = np.sqrt(cells[i] * gain)
        for i in range(4 * ORIENTATIONS, BLOCK):
            cells[i] = np.log(cells[i] + np.float32(16))
    for i in range(2 * LANDMARKS):
        found[len(BLOCKS) * BLOCK + i] = points[i // 2, i % 2] / 4
    return found


def features(image: Image, points: Points, mean: Points) -> Floats:
    """`mean`, (LANDMARKS, 2), is the mean face on the canvas."""
    to_picture = align_to(mean, points)
    x, y, side, _ = box_around(points)
    region = Region(image, (x - side / 4, y - side / 4, 1.5 * side, 1.5 * side), 2 * SIDE)
    return _features(region.warp(to_picture, WIDTH, HEIGHT), transform(invert(to_picture), points))


@kernel
def _project(found: Floats, centre: Floats, weights: NDArray[np.int8]) -> Floats:
    centred, descriptor, squares = np.empty_like(found), np.empty(len(weights), np.float32), np.float32(1e-9)
    for i in range(len(found)):
        centred[i] = found[i] - centre[i]
    for j in range(len(weights)):
        total = np.float32(0)
        for i in range(len(found)):
            total += np.float32(weights[j, i]) * centred[i]
        descriptor[j], squares = total, squares + total * total
    for j in range(len(weights)):
        descriptor[j] /= np.sqrt(squares)
    return descriptor


class Appearance:
    def __init__(self, path: Path = SHIPPED) -> None:
        with np.load(path) as stored:
            self.mean, self.centre, self.weights = stored["mean"], stored["centre"], stored["weights"]

    def suits(self, mean_shape: Points) -> bool:
        """Whether a model with this mean shape has the landmarks that the descriptor was learned on."""
        if len(mean_shape) < LANDMARKS:
            return False
        aligned = transform(align_to(mean_shape, self.mean), mean_shape)[:LANDMARKS]
        return bool(np.abs(aligned - self.mean).mean() < 0.05 * SIDE)

    def describe(self, image: Image, points: Points) -> Floats:
        """A vector of length 1. The dot product of two is their similarity, which is near 0 for strangers."""
        return _project(features(image, points, self.mean), self.centre, self.weights)

"""The part of a picture around one face, from which canvases are warped."""

import math

import cv2
import numpy as np

from facetrail.jit import kernel, long_kernel
from facetrail.model.face import Box, Image
from facetrail.model.shape import Matrix, scale_of, similarity

EXTENT = 1.05  # of the face's size, each way from its centre: as far as the coarsest classifiers look
LONGEST_STEP = 1.5  # pixels between a warp's samples; further apart they alias, and the points jitter
GRID = 32  # regions start on this grid, so that halving pairs the same pixels in every frame


@long_kernel
def _sample(rgb: Image, step: int) -> Image:
    """Each pixel is the mean of four: two green, a red and a blue, which comes close to the luma."""
    shrunk, half = np.empty((rgb.shape[0] // step, rgb.shape[1] // step), np.uint8), step // 2
    for y in range(len(shrunk)):
        upper, lower = rgb[y * step], rgb[y * step + half]
        for x in range(shrunk.shape[1]):
            left, right = np.uint64(x * step), np.uint64(x * step + half)
            shrunk[y, x] = (upper[left, 1] + upper[right, 0] + lower[left, 2] + lower[right, 1] + 2) >> 2
    return shrunk


def octave_of(image: Image, octave: int) -> tuple[Image, float]:
    """The picture in grey, 2 ** octave times smaller, and where in the picture the centre of its first pixel lies.

    It reads only four pixels for each that it makes, so a large face costs no more than a small one.
    """
    if octave == 0:
        return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 0.0  # type: ignore[return-value]
    if octave == 1 and image.ndim == 2 and min(image.shape) > 1 and image.strides[1] == 1:
        return halve(image), 0.5  # the same, several times faster
    # Grey or RGB, whatever its strides, becomes one type of array, so that the kernel is compiled once.
    channels = np.broadcast_to(np.atleast_3d(image)[..., ::-1], (*image.shape[:2], 3))
    return _sample(channels, 2**octave), 2**octave / 4


def halve(grey: Image) -> Image:
    height, width = max(grey.shape[0] // 2, 1), max(grey.shape[1] // 2, 1)
    return cv2.resize(grey[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)  # type: ignore[return-value]


def _octave_for(scale: float) -> int:
    return max(math.frexp(scale / LONGEST_STEP)[1], 0)


class Region:
    """Only these pixels of a frame are read. Beyond them, and beyond the picture, the edge is repeated.

    `size` is the most pixels that the face will have on a canvas; finer detail is not read.
    """

    def __init__(self, image: Image, box: Box, size: float = math.inf) -> None:
        x, y, side, _ = box
        spans = []
        for middle, length in ((x + side / 2, image.shape[1]), (y + side / 2, image.shape[0])):
            first = min(max(int(middle - EXTENT * side), 0), length - 1) // GRID * GRID
            spans.append(slice(first, max(int(middle + EXTENT * side), first + GRID)))
        part = image[spans[1], spans[0]]
        self.first = min(_octave_for(side / size), min(part.shape[:2]).bit_length() - 1)
        grey, offset = octave_of(part, self.first)
        self.octaves = [grey]
        edge = offset - 2**self.first / 2  # every octave starts at the same edge
        self.left, self.top = spans[0].start + edge, spans[1].start + edge

    def warp(self, to_picture: Matrix, width: int, height: int) -> Image:
        """The canvas whose pixels `to_picture` takes into the picture."""
        octave = max(_octave_for(scale_of(to_picture)), self.first)
        while len(self.octaves) <= octave - self.first:
            self.octaves.append(halve(self.octaves[-1]))
        source, to_source = self.octaves[octave - self.first], _shrunk(to_picture, self.left, self.top, 0.5**octave)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(source, to_source, (width, height), None, flags, cv2.BORDER_REPLICATE)  # type: ignore[return-value]


@kernel
def _shrunk(matrix: Matrix, left: float, top: float, factor: float) -> Matrix:
    x, y = (matrix[0, 2] - left) * factor - 0.5, (matrix[1, 2] - top) * factor - 0.5
    return similarity(matrix[0, 0] * factor, matrix[1, 0] * factor, x, y)

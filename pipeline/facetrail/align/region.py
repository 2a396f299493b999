"""The part of a picture around one face, from which canvases are warped."""

import math

import cv2
import numpy as np

from facetrail.model.face import Box, Image
from facetrail.model.similarity import Matrix, scale_of

EXTENT = 1.05  # of the face's size, each way from its centre: as far as the coarsest classifiers look
LONGEST_STEP = 1.5  # pixels between a warp's samples; further apart they alias, and the points jitter
GRID = 32  # regions start on this grid, so that halving pairs the same pixels in every frame


def to_grey(image: Image) -> Image:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)  # type: ignore[return-value]


def halve(grey: Image) -> Image:
    height, width = max(grey.shape[0] // 2, 1), max(grey.shape[1] // 2, 1)
    return cv2.resize(grey[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)  # type: ignore[return-value]


class Region:
    """Only these pixels of a frame are read. Beyond them, and beyond the picture, the edge is repeated."""

    def __init__(self, image: Image, box: Box) -> None:
        x, y, side, _ = box
        spans = []
        for middle, length in ((x + side / 2, image.shape[1]), (y + side / 2, image.shape[0])):
            first = min(max(int(middle - EXTENT * side), 0), length - 1) // GRID * GRID
            spans.append(slice(first, max(int(middle + EXTENT * side), first + GRID)))
        self.left, self.top = spans[0].start, spans[1].start
        self.octaves = [to_grey(image[spans[1], spans[0]])]

    def warp(self, to_picture: Matrix, width: int, height: int) -> Image:
        """The canvas whose pixels `to_picture` takes into the picture."""
        octave = max(math.ceil(math.log2(scale_of(to_picture) / LONGEST_STEP)), 0)
        while len(self.octaves) <= octave:
            self.octaves.append(halve(self.octaves[-1]))
        shrink = 0.5**octave
        to_octave = to_picture * shrink
        to_octave[0, 2] += (0.5 - self.left) * shrink - 0.5
        to_octave[1, 2] += (0.5 - self.top) * shrink - 0.5
        canvas = np.empty((height, width), np.uint8)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(self.octaves[octave], to_octave, (width, height), canvas, flags, cv2.BORDER_REPLICATE)
        return canvas

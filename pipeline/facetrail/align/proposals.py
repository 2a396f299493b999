"""Shapes to start from, wherever the detector sees something like a face."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from facetrail.align.detection import scan, strongest
from facetrail.align.region import octave_of
from facetrail.model.classifiers import Detector
from facetrail.model.face import Image, Points
from facetrail.model.parameters import Parameters
from facetrail.model.similarity import similarity, transform

TIGHT_CROP, TIGHT_MIDDLE = 0.75, 0.55  # a face's size and height in a picture that is cut around it
TILT = math.radians(38)  # the detector itself copes with about half of this
TILTED_OCTAVE = 2  # tilted faces are sought from 4 times the detector's size, since small ones cost the most


def propose(
    parameters: Parameters, image: Image, smallest: float, largest: float = math.inf, thorough: bool = True
) -> Iterator[Points]:
    """The likeliest first. Many lead to no face."""
    detector, mean = parameters.detector, parameters.shape.mean
    assert detector is not None
    for x, y, side, _ in strongest(scan(detector, image, smallest, largest, thorough)).tolist():
        yield mean * side + (x, y)
    if thorough:
        height, width = image.shape[:2]
        # The detector needs a face's surroundings, which a tight crop lacks.
        if smallest <= (side := TIGHT_CROP * min(height, width)) < largest:
            yield mean * side + (width / 2, TIGHT_MIDDLE * height)
        yield from _tilted(detector, mean, image, smallest, largest)


def _tilted(detector: Detector, mean: Points, image: Image, smallest: float, largest: float) -> Iterator[Points]:
    """From the picture turned each way."""
    shrink = 2**TILTED_OCTAVE
    smallest = max(smallest, shrink * detector.size)
    if smallest >= min(largest, *image.shape[:2]):
        return
    small, offset = octave_of(image, TILTED_OCTAVE)
    middle = (np.array(small.shape[::-1]) - 1) / 2
    for a, b in ((math.cos(TILT), math.sin(TILT)), (math.cos(TILT), -math.sin(TILT))):
        width, height = (np.abs([[a, b], [b, a]]) @ small.shape[::-1]).astype(int).tolist()
        to_small = similarity(a, b, *(middle - np.array([[a, -b], [b, a]]) @ (width / 2, height / 2)))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        turned = np.empty((height, width), np.uint8)
        cv2.warpAffine(small, to_small, (width, height), turned, flags, cv2.BORDER_REPLICATE)
        hits = scan(detector, turned, smallest / shrink, largest / shrink, thorough=False)
        for x, y, side, _ in strongest(hits).tolist():
            yield transform(to_small, mean * side + (x, y)) * shrink + offset

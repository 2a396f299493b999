"""Proposing faces: the detector's soft cascade, slid over a pyramid of the picture."""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.align.channels import Integrals, integral_channels
from facetrail.align.haar import Placed, place_features
from facetrail.align.region import halve, octave_of
from facetrail.align.vector import vote_adder
from facetrail.jit import kernel, long_kernel
from facetrail.model.classifiers import CASCADE_STEP, Detector
from facetrail.model.face import Image

Proposals = NDArray[np.float64]  # (k, 4): a square's centre x and y, its side, and its votes

SCALE_STEP = 2 ** (1 / 3)
RUN = 32  # windows along a row that are classified at once
DENSEST = 16  # windows for each hit; a picture tiled with the smallest faces has several times as many
SPARSEST = 2  # octaves beyond this are made by averaging, or fine texture would alias into false alarms
HASTY_VOTES, HASTY_LEAD = 60, 4  # a scan that is not thorough asks for more votes, and skips rows
OVERHANG = 6  # pixels of a window that may lie outside the picture

add_run_votes = vote_adder(1, RUN)


@long_kernel
def run_cascade(
    integrals: Integrals, reach: int, placed: Placed, tables: NDArray[np.int8], thresholds: NDArray[np.int16], lead: int
) -> NDArray[np.int64]:
    """x, y and votes of the windows that pass. The canvas is a whole number of runs wide, besides the reach.

    Every second row is classified only where the row above or below it passed `lead` steps.
    """
    height, width = integrals.shape[1:]
    hits, count = np.empty((max(height * width // DENSEST, 1024), 3), np.int64), 0
    votes, passed = np.empty(RUN, np.int16), np.zeros((height + 1, width // RUN), np.int16)
    for turn in range(height - 2 * reach + 1):
        y = reach + (turn + 1 if turn % 2 else max(turn - 1, 0))  # rows 0, 2, 1, 4, 3, ...
        for run in range((width - 2 * reach) // RUN if y < height - reach else 0):
            if (y - reach) % 2 and max(passed[y - 1, run], passed[y + 1, run]) < lead:
                continue
            left = reach + run * RUN
            votes.fill(0)
            for step in range(len(thresholds)):
                passed[y, run] = step
                for weak in range(step * CASCADE_STEP, (step + 1) * CASCADE_STEP):
                    add_run_votes(integrals, y * width + left, width, placed, tables, weak, votes)
                best = votes[0]
                for x in range(RUN):
                    best = max(best, votes[x])
                if best < thresholds[step]:
                    break
            else:
                for x in range(RUN):
                    if votes[x] >= thresholds[-1] and count < len(hits):
                        hits[count, 0], hits[count, 1], hits[count, 2] = left + x, y, votes[x]
                        count += 1
    return hits[:count]


@lru_cache(maxsize=4)
def _raised(detector: Detector) -> NDArray[np.int16]:
    share = np.sqrt(np.arange(1, len(detector.thresholds) + 1) / len(detector.thresholds))
    return np.minimum(detector.thresholds + HASTY_VOTES * share, 2**15 - 1).astype(np.int16)


def scan_layer(detector: Detector, layer: Image, thorough: bool) -> NDArray[np.int64]:
    """x, y and votes of faces of the detector's own size."""
    classifier = detector.classifier
    reach, (height, width) = classifier.reach, layer.shape
    positions = max(width + 2 * OVERHANG - 2 * reach, 1)
    right = RUN * (math.ceil(positions / RUN) + math.ceil(2 * reach / RUN)) - width - OVERHANG
    bottom = max(OVERHANG, RUN - height)
    canvas = cv2.copyMakeBorder(layer, OVERHANG, bottom, OVERHANG, right, cv2.BORDER_REPLICATE)
    integrals = integral_channels(canvas, classifier.channels)  # type: ignore[arg-type]
    placed = place_features(classifier.features[0], *canvas.shape)
    thresholds = detector.thresholds if thorough else _raised(detector)
    hits = run_cascade(integrals, reach, placed, classifier.tables, thresholds, 0 if thorough else HASTY_LEAD)
    return hits[hits[:, 0] < reach + positions] - (OVERHANG, OVERHANG, 0) if len(hits) else hits


def scan(
    detector: Detector, image: Image, smallest: float, largest: float = math.inf, thorough: bool = True
) -> Proposals:
    """The windows that pass the cascade, of a size from `smallest` up to, not including, `largest`."""
    found, size, largest = [np.empty((0, 4))], smallest, min(largest / 1.01, 1.4 * min(image.shape[:2]))
    if size >= largest:
        return found[0]
    first = min(max(int(math.log2(1.005 * size / detector.size)), 0), SPARSEST)
    octave, shrink = octave_of(image, first)[0], 2**first
    while size < largest:
        while size >= 1.99 * shrink * detector.size:
            octave, shrink = halve(octave), 2 * shrink
        factor = shrink * detector.size / size
        layer = octave if factor > 0.99 and factor < 1.01 else cv2.resize(octave, None, fx=factor, fy=factor)
        hits = scan_layer(detector, layer, thorough)  # type: ignore[arg-type]
        if len(hits):
            centres = (hits[:, :2] + 0.5) * (shrink if layer is octave else shrink / factor) - 0.5
            found.append(np.column_stack([centres, np.full(len(hits), size), hits[:, 2]]))
        size *= SCALE_STEP
    return np.concatenate(found)


@kernel
def overlaps(squares: NDArray[np.float64], square: NDArray[np.float64]) -> NDArray[np.float64]:
    """Intersection over union of squares given as centre x, y and side."""
    shares, side = np.empty(len(squares)), square[2]
    for i in range(len(squares)):
        other, shared = squares[i, 2], 1.0
        for axis in range(2):
            shared *= min(max((side + other) / 2 - abs(squares[i, axis] - square[axis]), 0.0), side, other)
        shares[i] = shared / (side**2 + other**2 - shared)
    return shares


def strongest(hits: Proposals) -> Proposals:
    """Non-maximum suppression, the best first. A square lies at the mean of the hits that closely agree with it."""
    hits = hits[np.argsort(-hits[:, 3], kind="stable")]
    kept = []
    while len(hits):
        overlap = overlaps(hits, hits[0])
        close = overlap > 0.55
        kept.append(close @ hits / np.count_nonzero(close))
        hits = hits[overlap < 0.3]
    return np.array(kept).reshape(-1, 4)

"""Proposing faces: a boosted soft cascade or a small network, slid over a pyramid of the picture."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.align.finding import Proposal
from facetrail.align.local import Integrals, Placed, integral_channels, local_contrast, place_features
from facetrail.align.networks import Network
from facetrail.align.region import halve, octave_of
from facetrail.align.vector import vote_adder
from facetrail.jit import long_kernel
from facetrail.model.face import Image, Points, overlaps
from facetrail.model.parameters import CANVAS_STEP, CASCADE_STEP, BoostedDetector, ProposalNetwork
from facetrail.model.shape import ShapeModel, similarity, transform

Hits = NDArray[np.float64]  # (k, 7): a square box, its score, and the cosine and sine of its roll

SCALE_STEP = 2 ** (1 / 3)
RUN = 32  # windows along a row that are classified at once
DENSEST = 16  # windows for each hit; a picture tiled with the smallest faces has several times as many
LAST_SAMPLED = 2  # octaves beyond this are made by averaging, or fine texture would alias into false alarms
SPARSE_VOTES, SPARSE_LEAD = 60, 4  # a sparse scan asks for more votes, and skips rows
OVERHANG = 6  # pixels of a window that may lie outside the picture
TIGHT_CROP, TIGHT_MIDDLE = 0.75, 0.55  # a face's size and height in a picture that is cut around it
TILT = math.radians(38)  # the detector itself copes with about half of this
TILTED_OCTAVE = 2  # tilted faces are sought from 4 times the detector's size, since small ones cost the most
INSET = 3  # pixels from the picture's edge to the network's first cell
DENSE_ODDS, SPARSE_ODDS = -3.0, -2.5  # the network's log-odds from which a cell is proposed

add_run_votes = vote_adder(1, RUN)


class BoostedProposer:
    """Its scores are votes."""

    def __init__(self, detector: BoostedDetector, shape: ShapeModel) -> None:
        self.detector, self.shape, self.smallest = detector, shape, detector.size

    def propose(self, image: Image, smallest: float, largest: float, dense: bool) -> Iterator[Proposal]:
        yield from self._upright(image, smallest, largest, dense)
        if dense:
            height, width = image.shape[:2]
            # The detector needs a face's surroundings, which a tight crop lacks.
            if smallest <= (side := TIGHT_CROP * min(height, width)) < largest:
                yield Proposal(self.shape.mean * side + (width / 2, TIGHT_MIDDLE * height), 0.0)
            yield from self._tilted(image, smallest, largest)

    def _upright(self, image: Image, smallest: float, largest: float, dense: bool) -> Iterator[Proposal]:
        for hit in strongest(scan(self.detector, image, smallest, largest, dense)).tolist():
            yield Proposal(start_at(self.shape, hit), hit[4])

    def _tilted(self, image: Image, smallest: float, largest: float) -> Iterator[Proposal]:
        """From the picture turned each way."""
        shrink = 2**TILTED_OCTAVE
        smallest = max(smallest, shrink * self.smallest)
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
            for found in self._upright(turned, smallest / shrink, largest / shrink, dense=False):
                yield found._replace(start=transform(to_small, found.start) * shrink + offset)


class NetworkProposer:
    """It sees faces that are rolled by up to about 50 degrees, and says by how much. Its scores are log-odds."""

    def __init__(self, component: ProposalNetwork, shape: ShapeModel) -> None:
        self.network, self.shape = Network(component.layers), shape
        self.smallest, self.weight = component.size, component.weight

    def propose(self, image: Image, smallest: float, largest: float, dense: bool) -> Iterator[Proposal]:
        for hit in strongest(self.scan(image, smallest, largest, DENSE_ODDS if dense else SPARSE_ODDS)).tolist():
            yield Proposal(start_at(self.shape, hit), hit[4], self.weight * hit[4])

    def scan(self, image: Image, smallest: float, largest: float, least_odds: float) -> Hits:
        found, margin = [np.empty((0, 7))], max(int(self.network.first) - INSET, CANVAS_STEP // 2)
        for layer, scale in pyramid(image, self.smallest, smallest, largest, 2):
            right = margin + -(layer.shape[1] + 2 * margin) % CANVAS_STEP
            canvas = cv2.copyMakeBorder(layer, margin, margin, margin, right, cv2.BORDER_REPLICATE)
            maps = self.network(local_contrast(canvas)[..., None].astype(np.float32))  # type: ignore[arg-type]
            rows, columns = np.nonzero(maps[..., 0] >= least_odds)
            if len(rows):
                cells = maps[rows, columns].astype(float)
                centres = (np.column_stack([columns, rows]) + cells[:, 1:3]) * self.network.stride
                centres = (centres + self.network.first - margin + 0.5) * scale - 0.5
                sides = self.smallest * scale * 2 ** cells[:, 3:4].clip(-1, 2)
                found.append(np.hstack([centres - sides / 2, sides, sides, cells[:, [0, 4, 5]]]))
        return np.concatenate(found)


def start_at(shape: ShapeModel, hit: Sequence[float]) -> Points:
    """The mean shape in the box of a row of `Hits`, and turned by its roll."""
    x, y, side, _, _, cosine, sine = hit
    roll = math.atan2(sine, cosine)
    return transform(similarity(side * math.cos(roll), side * math.sin(roll), x + side / 2, y + side / 2), shape.mean)


def pyramid(image: Image, size: int, smallest: float, largest: float, step: float) -> Iterator[tuple[Image, float]]:
    """Grey layers in which faces from `smallest` up to `largest` pixels, in steps, are `size` large. Each comes with
    the number of the picture's pixels to one of its own.
    """
    face, largest = smallest, min(largest / 1.01, 1.4 * min(image.shape[:2]))
    if face >= largest:
        return
    first = min(max(int(math.log2(1.005 * face / size)), 0), LAST_SAMPLED)
    octave, shrink = octave_of(image, first)[0], 2**first
    while face < largest:
        while face >= 1.99 * shrink * size:
            octave, shrink = halve(octave), 2 * shrink
        factor = shrink * size / face
        if 0.99 < factor < 1.01:
            yield octave, shrink
        else:
            yield np.asarray(cv2.resize(octave, None, fx=factor, fy=factor)), shrink / factor
        face *= step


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
def _raised(detector: BoostedDetector) -> NDArray[np.int16]:
    share = np.sqrt(np.arange(1, len(detector.thresholds) + 1) / len(detector.thresholds))
    return np.minimum(detector.thresholds + SPARSE_VOTES * share, 2**15 - 1).astype(np.int16)


def scan_layer(detector: BoostedDetector, layer: Image, dense: bool) -> NDArray[np.int64]:
    """x, y and votes of faces of the detector's own size."""
    classifier = detector.classifier
    reach, (height, width) = classifier.reach, layer.shape
    positions = max(width + 2 * OVERHANG - 2 * reach, 1)
    right = RUN * (math.ceil(positions / RUN) + math.ceil(2 * reach / RUN)) - width - OVERHANG
    bottom = max(OVERHANG, RUN - height)
    canvas = cv2.copyMakeBorder(layer, OVERHANG, bottom, OVERHANG, right, cv2.BORDER_REPLICATE)
    integrals = integral_channels(canvas, classifier.channels)  # type: ignore[arg-type]
    placed = place_features(classifier.features[0], *canvas.shape)
    thresholds = detector.thresholds if dense else _raised(detector)
    hits = run_cascade(integrals, reach, placed, classifier.tables, thresholds, 0 if dense else SPARSE_LEAD)
    return hits[hits[:, 0] < reach + positions] - (OVERHANG, OVERHANG, 0) if len(hits) else hits


def scan(
    detector: BoostedDetector, image: Image, smallest: float, largest: float = math.inf, dense: bool = True
) -> Hits:
    """The windows that pass the cascade, of a size from `smallest` up to, not including, `largest`."""
    found = [np.empty((0, 7))]
    for layer, scale in pyramid(image, detector.size, smallest, largest, SCALE_STEP):
        if len(hits := scan_layer(detector, layer, dense)):
            corners, sides = (hits[:, :2] + 0.5 - detector.size / 2) * scale - 0.5, [detector.size * scale] * 2
            found.append(np.hstack([corners, [[*sides, votes, 1, 0] for votes in hits[:, 2]]]))
    return np.concatenate(found)


def strongest(hits: Hits) -> Hits:
    """Non-maximum suppression, the best first. A square lies at the mean of the hits that closely agree with it."""
    hits = hits[np.argsort(-hits[:, 4], kind="stable")]
    kept = []
    while len(hits):
        overlap = overlaps(hits, tuple(hits[0, :4].tolist()))
        close = overlap > 0.55
        kept.append(close @ hits / np.count_nonzero(close))
        kept[-1][4] = hits[0, 4]
        hits = hits[overlap < 0.3]
    return np.array(kept).reshape(-1, 7)

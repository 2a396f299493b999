"""The paper's two rivals as local models, which plug into the product's own search, shape fit and hierarchy.

Both describe a landmark by a Gaussian over a descriptor, and score a position by its Mahalanobis distance.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from facetrail.align.cascade import place_on_canvas
from facetrail.align.local import Corners, Responses
from facetrail.align.region import Region
from facetrail.model.face import Image, Points
from facetrail.model.parameters import Level
from facetrail.model.scheme import Scheme

PROFILE = 12  # samples on each side of the landmark
WAVELENGTHS = 4 * np.sqrt(2) ** np.arange(5)  # pixels
DIRECTIONS = np.arange(8) * np.pi / 8
GABOR_REACH = 16  # as far as the boosted classifiers look
RIDGE = 0.3  # of the mean variance; this and PROFILE were chosen on a split of the training set
VOTES = 256  # for a Mahalanobis distance of 1: responses are integers
WORST = np.iinfo(np.int16).min
NO_CONTEXT = np.zeros(0, np.float32)


class Gaussians(NamedTuple):
    means: np.ndarray  # (points, d)
    whiteners: np.ndarray  # (points, d, d)

    @classmethod
    def fit(cls, descriptors: np.ndarray, labelled: np.ndarray) -> Gaussians:
        """From (faces, points, d) and (faces, points)."""
        means, whiteners = [], []
        for point in range(descriptors.shape[1]):
            sample = descriptors[labelled[:, point], point]
            variances, directions = np.linalg.eigh(np.cov(sample.T))
            means.append(sample.mean(axis=0))
            whiteners.append(directions / np.sqrt(variances + RIDGE * variances.mean()))
        return cls(np.array(means, np.float32), np.array(whiteners, np.float32))

    def votes(self, descriptors: np.ndarray) -> Responses:
        """(points, positions) from (points, positions, d)."""
        white = (descriptors - self.means[:, None]) @ self.whiteners
        return np.maximum(-VOTES * np.sqrt(np.einsum("ijk,ijk->ij", white, white)), WORST + 1).astype(np.int16)


class Baseline:
    def __init__(self, scheme: Scheme, level: Level, gaussians: Gaussians | None = None) -> None:
        self.scheme, self.level, self.gaussians = scheme, level, gaussians

    def describe(self, canvas: Image, corners: Corners, window: int, shape: Points) -> np.ndarray:
        """(points, window * window, d)."""
        raise NotImplementedError

    def respond_everywhere(self, canvas: Image, corners: Corners, shape: Points) -> tuple[Responses, np.ndarray]:
        window = self.level.window
        votes = self.gaussians.votes(self.describe(canvas, corners, window, shape))
        return votes.reshape(-1, window, window), NO_CONTEXT

    respond = respond_everywhere

    def describe_truth(self, region: Region, points: Points, mean: Points) -> np.ndarray:
        """(points, d) at the landmarks themselves."""
        canvas, shape = canvas_of(region, points, mean, self.level)
        return self.describe(canvas, np.rint(shape[self.level.points]).astype(int), 1, shape)[:, 0]


class ProfileModel(Baseline):
    """Classical ASM (Cootes): the normalised derivative along the contour's normal, searched for along that normal."""

    def __init__(self, scheme: Scheme, level: Level, gaussians: Gaussians | None = None) -> None:
        super().__init__(scheme, level, gaussians)
        before, after = np.arange(len(scheme)), np.arange(len(scheme))
        for curve in scheme.curves.values():
            for first, second in pairwise(curve):
                after[first], before[second] = second, first
        self.before, self.after = before[level.points], after[level.points]

    def normals(self, shape: Points) -> Points:
        """Horizontal for a point on no curve, such as a pupil."""
        tangents = shape[self.after] - shape[self.before] + (0, 1e-6)
        return tangents[:, ::-1] * (1, -1) / np.linalg.norm(tangents, axis=1, keepdims=True)

    def describe(self, canvas: Image, corners: Corners, window: int, shape: Points) -> np.ndarray:
        positions = corners[:, None] + np.indices((window, window)).reshape(2, -1)[::-1].T
        return self._profiles(canvas, positions, self.normals(shape))

    def respond(self, canvas: Image, corners: Corners, shape: Points) -> tuple[Responses, np.ndarray]:
        window, normals = self.level.window, self.normals(shape)
        steps = np.arange(1 - window // 2, window // 2)[:, None] * normals[:, None]
        cells = np.rint(shape[self.level.points, None] + steps - corners[:, None]).astype(int).clip(0, window - 1)
        responses = np.full((len(corners), window, window), WORST, np.int16)
        votes = self.gaussians.votes(self._profiles(canvas, corners[:, None] + cells, normals))
        responses[np.arange(len(corners))[:, None], cells[..., 1], cells[..., 0]] = votes
        return responses, NO_CONTEXT

    def _profiles(self, canvas: Image, positions: np.ndarray, normals: Points) -> np.ndarray:
        along = np.arange(-PROFILE, PROFILE + 1, dtype=np.float32)[:, None] * normals[:, None].astype(np.float32)
        samples = (positions[:, :, None].astype(np.float32) + along[:, None]).reshape(len(positions), -1, 2)
        values = cv2.remap(canvas, samples, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        slopes = np.diff(values.reshape(*positions.shape[:2], -1).astype(np.float32))
        return slopes / (np.abs(slopes).sum(axis=2, keepdims=True) + 1)


class GaborModel(Baseline):
    """Gabor ASM: a normalised jet of 5 wavelengths by 8 directions, with its phases, searched for in two dimensions."""

    def describe(self, canvas: Image, corners: Corners, window: int, shape: Points) -> np.ndarray:
        grey = canvas.astype(np.float32)
        grey -= cv2.blur(grey, (GABOR_REACH + 1, GABOR_REACH + 1))  # so that no filter answers to brightness
        side, count = window + 2 * GABOR_REACH, len(corners)
        windows = sliding_window_view(np.pad(grey, GABOR_REACH), (side, side))
        x, y = corners.clip(0, np.subtract(windows.shape[1::-1], 1)).T
        across, down = _gabor_filters(window)
        rows = (windows[y, x].reshape(-1, side) @ across).view(np.complex64).reshape(count, side, len(down), window)
        jets = down @ rows.transpose(2, 1, 0, 3).reshape(len(down), side, -1)
        jets = np.ascontiguousarray(jets.reshape(-1, window, count, window).transpose(2, 1, 3, 0))
        jets = jets.reshape(count, window * window, -1)
        parts = jets.view(np.float32)
        return parts / (np.sqrt(np.einsum("ijk,ijk->ij", parts, parts))[..., None] + 1e-3)


@cache
def _gabor_filters(window: int) -> tuple[np.ndarray, np.ndarray]:
    """Each filter is separable, so filtering a window is two matrix products.

    Returns (side, filters * window * 2), real and imaginary parts in turn, and (filters, window, side).
    """
    offsets = np.arange(window + 2 * GABOR_REACH) - GABOR_REACH - np.arange(window)[:, None]
    wavelengths, directions = (grid.reshape(-1, 1, 1) for grid in np.meshgrid(WAVELENGTHS, DIRECTIONS))
    envelope = np.exp(-2 * (offsets / wavelengths) ** 2) * (np.abs(offsets) <= GABOR_REACH) / wavelengths
    across, down = (
        (envelope * np.exp(2j * np.pi * offsets * share / wavelengths)).astype(np.complex64)
        for share in (np.cos(directions), np.sin(directions))
    )
    return np.ascontiguousarray(across.reshape(-1, offsets.shape[1]).T).view(np.float32), down


def canvas_of(region: Region, points: Points, mean: Points, level: Level) -> tuple[Image, Points]:
    """A level's view of a face, and its points there."""
    to_picture, shape, _ = place_on_canvas(mean, points, level.size, level.width, level.height, level.by_box)
    return region.warp(to_picture, level.width, level.height), shape

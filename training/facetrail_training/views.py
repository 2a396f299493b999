"""Augmentation: every step of training draws fresh views of the examples, as a camera might have taken them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.align.region import EXTENT
from facetrail.model.face import Image, Points, box_around
from facetrail.model.scheme import Scheme
from facetrail_training.deform import push
from facetrail_training.examples import Example, cropped, resized
from facetrail_training.eyes import move_lid, paint_eye

# The share of views that get each treatment.
TURNED, ONE_SIDED, SHUT, STARING = 0.3, 0.35, 0.14, 0.07
COVERED, CUT_OFF, SMALL = 0.25, 0.05, 0.2
BLURRED, STREAKED, SHADED, NOISY = 0.13, 0.07, 0.2, 0.3
SMALLEST = 0.3  # of the finest level's size
NOISE = np.random.default_rng(0).normal(0, 1, (1024, 1024)).astype(np.float32)


class Views:
    """`size` is that of the finest level. Without `augment`, views are only mirrored."""

    def __init__(
        self,
        examples: list[Example],
        weights: NDArray[np.float64],
        scheme: Scheme,
        size: int,
        mirror: bool,
        augment: bool,
    ) -> None:
        self.examples, self.scheme, self.size, self.augment = examples, scheme, size, augment
        self.mirror = np.array(scheme.mirror if mirror else ())
        self.cumulative = np.cumsum(weights) / np.sum(weights)

    def plain(self, rng: np.random.Generator) -> Example:
        view = self.examples[min(int(self.cumulative.searchsorted(rng.random())), len(self.examples) - 1)]
        return self._mirrored(view) if len(self.mirror) and rng.random() < 0.5 else view

    def draw(self, rng: np.random.Generator, covered: float = COVERED) -> Example:
        view = self.plain(rng)
        if not self.augment:
            return view
        side, size = box_around(view.points)[2], self._any_size(rng)
        view = self._with_moved_lids(view, rng)
        stretch = float(np.exp(rng.normal(0, 0.03)))
        view = _deformed(resized(view, size / side * stretch, size / side / stretch), size, rng)
        if rng.random() < covered:
            view = _covered(view, self.examples[rng.integers(len(self.examples))].image, size, rng)
        if rng.random() < CUT_OFF:
            x, y = view.points.mean(axis=0) + rng.choice((-1, 1), 2) * rng.uniform(0.1, 0.8, 2) * size
            middle_x, middle_y = view.points.mean(axis=0)
            (left, right), (top, bottom) = ((e, 1e6) if e < m else (0, e) for e, m in ((x, middle_x), (y, middle_y)))
            view = cropped(view, left, top, right, bottom)
        return view._replace(image=_degraded(view.image, size, rng))

    def background(self, image: Image, points: Points, rng: np.random.Generator) -> Example:
        """What lies around `points`, treated as faces are, so that the treatment does not tell the two apart."""
        x, y, side, _ = box_around(points)
        nothing, margin = np.zeros(len(points), bool), EXTENT * side - side / 2
        view = Example(image, points, nothing, nothing)
        view = cropped(view, x - margin, y - margin, x + side + margin, y + side + margin)
        size = self._any_size(rng)
        view = resized(view, size / side, size / side) if size < side else view
        return view._replace(image=_degraded(view.image, min(size, side), rng)) if self.augment else view

    def _any_size(self, rng: np.random.Generator) -> float:
        return self.size * (rng.uniform(SMALLEST, 0.8) if rng.random() < SMALL else rng.uniform(0.8, 1.4))

    def _with_moved_lids(self, view: Example, rng: np.random.Generator) -> Example:
        lids, chance = self.scheme.eyes.lids, rng.random()
        if chance < SHUT:
            amount = min(rng.uniform(0.4, 1.5), 1)
            for upper, lower in lids if rng.random() < 0.85 else lids[rng.integers(2) :: 2]:
                view = move_lid(view, upper, lower, amount)
        elif chance < SHUT + STARING:
            amount, gaze = rng.uniform(0.1, 0.8), complex(*rng.normal((0, 0.02), (0.1, 0.05)))
            for upper, lower in lids:
                view = paint_eye(move_lid(view, upper, lower, -amount), upper, lower, gaze)
        return view

    def _mirrored(self, view: Example) -> Example:
        points = view.points[self.mirror] * (-1, 1) + (view.image.shape[1] - 1, 0)
        return Example(cv2.flip(view.image, 1), points, view.labelled[self.mirror], view.visible[self.mirror])  # type: ignore[arg-type]


def _deformed(view: Example, size: float, rng: np.random.Generator) -> Example:
    if rng.random() < TURNED:
        view = push(view, view.points.mean(axis=0), 0.7 * size, rng.uniform(-1, 1, 2) * (0.1 * size, 0.07 * size))
    if rng.random() < ONE_SIDED:
        for centre in view.points[rng.integers(len(view.points), size=2)]:
            radius = rng.uniform(0.15, 0.3) * size
            view = push(view, centre, radius, rng.uniform(-1, 1, 2) * (0.1 * radius, 0.2 * radius))
    return view


def _covered(view: Example, other: Image, size: float, rng: np.random.Generator) -> Example:
    """Paste a rectangle or an ellipse of another picture; enlarged, it is as smooth as a hand."""
    centre = view.points[rng.integers(len(view.points))] + rng.normal(0, 0.1 * size, 2)
    width, height = (max(int(side), 2) for side in rng.uniform(0.18, 0.55, 2) * size)
    zoom = rng.choice((0.7, 1, 1.5, 4))
    source = rng.random(2) * other.shape[::-1]
    to_other = np.column_stack([np.eye(2) / zoom, source - np.array([width, height]) / 2 / zoom])
    piece = cv2.warpAffine(
        other, to_other, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT
    )
    mask = np.full((height, width), rng.random() < 0.5, np.uint8)
    cv2.ellipse(mask, ((width / 2, height / 2), (width, height), 0), (1,), -1)
    left, top = (int(corner) for corner in centre - (width / 2, height / 2))
    image = view.image.copy()
    under = image[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    part = np.s_[max(-top, 0) : max(-top, 0) + under.shape[0], max(-left, 0) : max(-left, 0) + under.shape[1]]
    np.copyto(under, piece[part], where=mask[part] > 0)
    x, y = (np.clip(np.rint(view.points) - (left, top), -1, (width, height)).astype(int) + 1).T
    return view._replace(image=image, visible=view.visible & (np.pad(mask, 1)[y, x] == 0))


def _degraded(image: Image, size: float, rng: np.random.Generator) -> Image:
    """Blur, uneven and weak light, and a sensor's noise."""
    height, width = image.shape
    if rng.random() < BLURRED:
        sigma_x, sigma_y = rng.uniform(0.003, 0.022, 2) * size
        image = cv2.GaussianBlur(image, (0, 0), sigma_x, sigmaY=sigma_y)  # type: ignore[assignment]
    elif rng.random() < STREAKED:
        length = 2 * int(rng.uniform(0.01, 0.08) * size) + 1
        image = cv2.blur(image, (length, 1) if rng.random() < 0.7 else (1, length))  # type: ignore[assignment]
    if rng.random() < SHADED:
        light = cv2.resize(rng.integers(50, 256, (5, 5), dtype=np.uint8), (width, height))
        image = cv2.multiply(image, light, scale=1 / 255)  # type: ignore[assignment]
    gain = rng.uniform(0.15, 0.6) if rng.random() < 0.15 else rng.uniform(0.7, 1.15)
    tones = 255 * gain * (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.25))
    image = cv2.LUT(image, np.minimum(tones + 0.5, 255).astype(np.uint8))  # type: ignore[assignment]
    if rng.random() < NOISY and max(height, width) < len(NOISE):
        top, left = rng.integers(len(NOISE) - max(height, width), size=2)
        noise = NOISE[top : top + height, left : left + width]
        image = cv2.addWeighted(image, 1, noise, rng.uniform(0, 6) * gain**0.5, 0, dtype=cv2.CV_8U)  # type: ignore[assignment]
    return image

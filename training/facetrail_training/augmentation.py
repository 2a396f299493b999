"""Augmentation: every step of training draws fresh samples of the examples, as a camera might have taken them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.align.region import EXTENT
from facetrail.jit import kernel
from facetrail.model.face import Image, Points, box_around
from facetrail.model.scheme import Scheme
from facetrail_training.examples import Example, cropped, remap, resized, surroundings
from facetrail_training.eyes import move_lid, paint_eye
from facetrail_training.occlusion import cover

# The share of samples that get each treatment.
TURNED, ONE_SIDED, SHUT, STARING = 0.3, 0.35, 0.14, 0.07
COVERED, CUT_OFF, SMALL = 0.25, 0.06, 0.2
BLURRED, STREAKED, SHADED, NOISY = 0.12, 0.12, 0.2, 0.3
DIM, DARK, COMPRESSED = 0.12, 0.06, 0.1
SMALLEST = 0.3  # of the finest level's size
NOISE = np.random.default_rng(0).normal(0, 1, (1024, 1024)).astype(np.float32)


class Sampler:
    """`size` is that of the finest level. Without `augment`, samples are only mirrored.

    A share `clean` of the samples is neither small, covered, cut off nor degraded.
    """

    def __init__(
        self,
        examples: list[Example],
        weights: NDArray[np.float64],
        scheme: Scheme,
        mean: Points,
        size: int,
        mirror: bool,
        augment: bool,
        clean: float = 0.0,
    ) -> None:
        self.examples, self.scheme, self.size, self.augment = examples, scheme, size, augment
        self.mean, self.clean = mean, clean
        self.mirror = np.array(scheme.mirror if mirror else ())
        self.cumulative = np.cumsum(weights) / np.sum(weights)

    def plain(self, rng: np.random.Generator) -> Example:
        sample = self.examples[min(int(self.cumulative.searchsorted(rng.random())), len(self.examples) - 1)]
        return self._mirrored(sample) if len(self.mirror) and rng.random() < 0.5 else sample

    def draw(self, rng: np.random.Generator, covered: float = COVERED) -> Example:
        sample = self.plain(rng)
        if not self.augment:
            return sample
        is_clean = self.clean and rng.random() < self.clean
        side, size = box_around(sample.points)[2], self.size * rng.uniform(1, 1.4) if is_clean else self._any_size(rng)
        sample = self._with_moved_lids(sample, rng)
        stretch = float(np.exp(rng.normal(0, 0.03)))
        sample = _deformed(resized(sample, size / side * stretch, size / side / stretch), size, rng)
        if is_clean:
            return sample
        if rng.random() < covered:
            sample = cover(
                sample, self.scheme, self.mean, self.examples[rng.integers(len(self.examples))].image, size, rng
            )
        if rng.random() < CUT_OFF:
            x, y = sample.points.mean(axis=0) + rng.choice((-1, 1), 2) * rng.uniform(0.1, 0.8, 2) * size
            middle_x, middle_y = sample.points.mean(axis=0)
            (left, right), (top, bottom) = ((e, 1e6) if e < m else (0, e) for e, m in ((x, middle_x), (y, middle_y)))
            sample = cropped(sample, left, top, right, bottom)
        return sample._replace(image=degraded(sample.image, size, rng))

    def background(self, image: Image, points: Points, rng: np.random.Generator) -> Example:
        """What lies around `points`, treated as faces are, so that the treatment does not tell the two apart."""
        x, y, side, _ = box_around(points)
        nothing, margin = np.zeros(len(points), bool), EXTENT * side - side / 2
        sample = Example(image, points, nothing, nothing)
        sample = cropped(sample, x - margin, y - margin, x + side + margin, y + side + margin)
        size = self._any_size(rng)
        sample = resized(sample, size / side, size / side) if size < side else sample
        return sample._replace(image=degraded(sample.image, min(size, side), rng)) if self.augment else sample

    def _any_size(self, rng: np.random.Generator) -> float:
        return self.size * (rng.uniform(SMALLEST, 0.8) if rng.random() < SMALL else rng.uniform(0.8, 1.4))

    def _with_moved_lids(self, sample: Example, rng: np.random.Generator) -> Example:
        lids, chance = self.scheme.eyes.lids, rng.random()
        if chance < SHUT:
            amount = min(rng.uniform(0.4, 1.5), 1)
            for upper, lower in lids if rng.random() < 0.85 else lids[rng.integers(2) :: 2]:
                sample = move_lid(sample, upper, lower, amount)
        elif chance < SHUT + STARING:
            amount, gaze = rng.uniform(0.1, 0.8), complex(*rng.normal((0, 0.02), (0.1, 0.05)))
            for upper, lower in lids:
                sample = paint_eye(move_lid(sample, upper, lower, -amount), upper, lower, gaze)
        return sample

    def _mirrored(self, sample: Example) -> Example:
        points = sample.points[self.mirror] * (-1, 1) + (sample.image.shape[1] - 1, 0)
        labelled, visible = sample.labelled[self.mirror], sample.visible[self.mirror]
        return Example(np.asarray(cv2.flip(sample.image, 1)), points, labelled, visible, sample.quality)


def _deformed(sample: Example, size: float, rng: np.random.Generator) -> Example:
    if rng.random() < TURNED:
        sample = push(sample, sample.points.mean(axis=0), 0.7 * size, rng.uniform(-1, 1, 2) * (0.1 * size, 0.07 * size))
    if rng.random() < ONE_SIDED:
        for centre in sample.points[rng.integers(len(sample.points), size=2)]:
            radius = rng.uniform(0.15, 0.3) * size
            sample = push(sample, centre, radius, rng.uniform(-1, 1, 2) * (0.1 * radius, 0.2 * radius))
    return sample


def degraded(image: Image, size: float, rng: np.random.Generator) -> Image:
    """Blur, uneven and weak light, a sensor's noise and a codec's blocks."""
    height, width = image.shape
    if rng.random() < BLURRED:
        sigma_x, sigma_y = rng.uniform(0.003, 0.022, 2) * size
        image = cv2.GaussianBlur(image, (0, 0), sigma_x, sigmaY=sigma_y)  # type: ignore[assignment]
    elif rng.random() < STREAKED:
        length = 2 * int(rng.uniform(0.01, 0.08 if rng.random() < 0.5 else 0.2) * size) + 1
        image = cv2.blur(image, (length, 1) if rng.random() < 0.5 else (1, length))  # type: ignore[assignment]
    if rng.random() < SHADED:
        light = cv2.resize(rng.integers(50, 256, (5, 5), dtype=np.uint8), (width, height))
        image = cv2.multiply(image, light, scale=1 / 255)  # type: ignore[assignment]
    chance = rng.random()
    gain = rng.uniform(*((0.06, 0.25) if chance < DARK else (0.2, 0.6) if chance < DARK + DIM else (0.7, 1.15)))
    tones = 255 * gain * (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.25))
    image = cv2.LUT(image, np.minimum(tones + 0.5, 255).astype(np.uint8))  # type: ignore[assignment]
    if (chance < DARK or rng.random() < NOISY) and max(height, width) < len(NOISE):
        top, left = rng.integers(len(NOISE) - max(height, width), size=2)
        noise = NOISE[top : top + height, left : left + width]
        image = cv2.addWeighted(image, 1, noise, rng.uniform(0, 6) * gain**0.25, 0, dtype=cv2.CV_8U)  # type: ignore[assignment]
    if rng.random() < COMPRESSED:
        jpeg = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 60))))[1]
        image = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)  # type: ignore[assignment]
    return image


@kernel
def _push_sources(
    left: int, top: int, width: int, height: int, centre: Points, radius: float, shift: Points
) -> NDArray[np.float32]:
    sources = np.empty((height, width, 2), np.float32)
    centre_x, centre_y, shift_x, shift_y = centre[0], centre[1], shift[0], shift[1]
    for row in range(height):
        for column in range(width):
            x, y = left + column, top + row
            share = max(1 - ((x - centre_x) ** 2 + (y - centre_y) ** 2) / radius**2, 0.0) ** 2
            sources[row, column, 0], sources[row, column, 1] = x - share * shift_x, y - share * shift_y
    return sources


def push(example: Example, centre: Points, radius: float, shift: Points) -> Example:
    """Move what is at `centre` by `shift`, and its surroundings less. A wide push looks like a turn of the head,
    and a narrow one like an expression on one side.
    """
    left, top, width, height = surroundings(example.image, centre, radius)
    sources = _push_sources(left, top, width, height, centre, radius, shift)
    points = example.points
    for _ in range(5):  # the warp is defined backwards; this inverts it
        share = np.maximum(1 - np.square(points - centre).sum(axis=1, keepdims=True) / radius**2, 0) ** 2
        points = example.points + share * shift
    return example._replace(image=remap(example.image, left, top, sources), points=points)

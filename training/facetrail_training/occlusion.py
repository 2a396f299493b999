"""Covering a part of a face in training: with a piece of another picture, a mask, a headset or dark lenses."""

import cv2
import numpy as np

from facetrail.model.face import Image, Points
from facetrail.model.scheme import Scheme
from facetrail_training.examples import Example

MASK, HEADSET, LENSES = 0.16, 0.05, 0.14  # shares of the covered samples, if the scheme has eyes
SUBPIXELS = 3  # bits


def cover(
    sample: Example, scheme: Scheme, mean: Points, other: Image, size: float, rng: np.random.Generator
) -> Example:
    """`mean` is the mean shape, `size` the face's in pixels, and `other` a picture to take textures from."""
    lids, chance = scheme.eyes.lids, rng.random()
    eyes = [[*upper, *lower] for upper, lower in lids]
    below_eyes = mean[:, 1] - mean[np.concatenate(eyes), 1].mean() if eyes else None
    if below_eyes is None or chance > MASK + HEADSET + LENSES:
        outlines, fill = [_blob(sample.points, size, rng)], _texture(other, sample.image, rng)
    elif chance < MASK:
        lower_face = sample.points[below_eyes > rng.uniform(0.08, 0.24)]
        outlines, fill = [_around(lower_face, rng.uniform(0, 0.05) * size)], _cloth(sample.image, 60, 255, size, rng)
    elif chance < MASK + HEADSET:
        upper_face = sample.points[below_eyes < rng.uniform(0.05, 0.2)]
        outlines, fill = [_around(upper_face, rng.uniform(0.03, 0.12) * size)], _cloth(sample.image, 0, 255, size, rng)
    else:
        margin = rng.uniform(0.06, 0.13) * size
        outlines = [_around(sample.points[eye], margin) for eye in eyes]
        fill = _cloth(sample.image, 0, 60 if rng.random() < 0.8 else 255, size, rng)

    opacity = np.zeros_like(sample.image)
    for outline in outlines:
        if len(outline):
            hull = cv2.convexHull(np.rint(outline * 2**SUBPIXELS).astype(np.int32))
            cv2.fillConvexPoly(opacity, hull, (255,), cv2.LINE_AA, SUBPIXELS)
    image = cv2.add(cv2.multiply(fill, opacity, scale=1 / 255), cv2.multiply(sample.image, ~opacity, scale=1 / 255))
    x, y = np.clip(np.rint(sample.points).astype(int), 0, np.subtract(opacity.shape[::-1], 1)).T
    return sample._replace(image=np.asarray(image), visible=sample.visible & (opacity[y, x] < 128))


_CIRCLE = np.exp(2j * np.pi * np.arange(12) / 12)


def _as_points(places: np.ndarray) -> Points:
    return places.astype(complex).view(float).reshape(-1, 2)


def _around(points: Points, margin: float) -> Points:
    return (points[:, None] + margin * _as_points(_CIRCLE)).reshape(-1, 2)


def _blob(points: Points, size: float, rng: np.random.Generator) -> Points:
    """An ellipse or a polygon at any angle. Some are as long as an arm or a strand of hair."""
    corners = (
        _CIRCLE
        if rng.random() < 0.6
        else np.sqrt(2) * np.exp(1j * (np.arange(4) * np.pi / 2 + rng.normal(0.8, 0.2, 4)))
    )
    width, length = size * rng.uniform(0.07, 0.3), size * rng.uniform(0.1, 0.3 if rng.random() < 0.5 else 0.7)
    outline = (corners.real * width + 1j * corners.imag * length) * np.exp(1j * rng.uniform(0, np.pi))
    return _as_points(outline) + points[rng.integers(len(points))] + rng.normal(0, 0.12 * size, 2)


def _texture(other: Image, like: Image, rng: np.random.Generator) -> Image:
    """A piece of `other`. Enlarged and in the face's own tone, it is like a hand."""
    zoom, (height, width) = rng.choice((0.7, 1, 1.5, 4)), like.shape
    corner = rng.random(2) * other.shape[::-1] - np.array([width, height]) / 2 / zoom
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    piece = cv2.warpAffine(
        other, np.column_stack([np.eye(2) / zoom, corner]), (width, height), None, flags, cv2.BORDER_REFLECT
    )
    if rng.random() < 0.4:
        tone = cv2.mean(like[height // 3 : 2 * height // 3 + 1, width // 3 : 2 * width // 3 + 1])[0]
        piece = cv2.convertScaleAbs(piece, alpha=0.6, beta=tone - 0.6 * cv2.mean(piece)[0])
    return np.asarray(piece)


def _cloth(like: Image, darkest: int, lightest: int, size: float, rng: np.random.Generator) -> Image:
    """One tone, flat or with soft shading and folds across."""
    height, width = like.shape
    rows = max(int(height / size * rng.choice((2, 4, 14))), 2)
    shading = rng.choice((0, 6, 18)) * (rng.normal(0, 0.7, (rows, 4)) + rng.normal(0, 0.7, (rows, 1)))
    tones = np.clip(rng.uniform(darkest, lightest) + shading, 0, 255).astype(np.uint8)
    return np.asarray(cv2.resize(tones, (width, height)))

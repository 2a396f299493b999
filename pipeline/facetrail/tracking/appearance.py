"""Telling from a few hundred pixels whether a scene, or a face, is still the same one."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from facetrail.jit import kernel
from facetrail.model.face import Image, Points

Look = NDArray[np.uint8]

SCENE_GRID = 20
FACE_SAMPLES = 320
FLAT = 4.0  # grey levels: two looks with less contrast than this are alike, whatever their noise


def brightness(image: Image) -> Image:
    return image if image.ndim == 2 else image[..., 1]


def scene_look(image: Image) -> Look:
    down, across = (max(length // SCENE_GRID, 1) for length in image.shape[:2])
    return brightness(image)[down // 2 :: down, across // 2 :: across].flatten()


@lru_cache
def _triangles(count: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(count, size=(FACE_SAMPLES, 3))


@kernel
def _places(points: Points, triangles: NDArray[np.int64], width: int, height: int) -> NDArray[np.int64]:
    places = np.empty((2, len(triangles)), np.int64)
    for i in range(len(triangles)):
        for axis in range(2):
            place = 0.5 * points[triangles[i, 0], axis] + 0.3 * points[triangles[i, 1], axis]
            place += 0.2 * points[triangles[i, 2], axis] + 0.5
            places[axis, i] = min(place, (height if axis else width) - 1) if place > 0 else 0
    return places


def face_look(image: Image, points: Points) -> Look:
    """Pixels at fixed places between the landmarks, so that pose and expression change them little."""
    places = _places(points, _triangles(len(points)), image.shape[1], image.shape[0])
    return brightness(image)[places[1], places[0]]


@kernel
def likeness(first: Look, second: Look) -> float:
    """Their correlation, which a change of lighting leaves near 1."""
    count = min(len(first), len(second))
    a = b = aa = ab = bb = 0.0
    for i in range(count):
        u, v = np.float64(first[i]), np.float64(second[i])
        a, b, aa, ab, bb = a + u, b + v, aa + u * u, ab + u * v, bb + v * v
    floor = count * FLAT * FLAT
    return (ab - a * b / count + floor) / np.sqrt((aa - a * a / count + floor) * (bb - b * b / count + floor))

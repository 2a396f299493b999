"""Measures of error, as the face alignment literature defines them, and the boxes that fits start from."""

import numpy as np
from numpy.typing import NDArray

from facetrail.model.face import Box, Points, box_around
from facetrail.model.scheme import Scheme
from facetrail_training.labels.complete_scheme import IBUG_POINTS, starts_with_ibug

FAILURE = 10.0  # percent; also where the area under the error curve ends
SHIFT, RESIZE = 0.04, 0.05  # of a rough box: one sigma, as a share of its side

Array = NDArray[np.float64]


def scored_points(scheme: Scheme) -> NDArray[np.intp]:
    """The points that make a face's error: for faces iBUG's 68, so that figures compare with published ones."""
    return np.arange(IBUG_POINTS if starts_with_ibug(scheme) else len(scheme))


def pixel_errors(fitted: Array, truth: Array) -> Array:
    """(..., n) from two (..., n, 2); NaN where a point is unlabelled."""
    return np.linalg.norm(fitted - truth, axis=-1)


def normaliser_distance(truth: Array, scheme: Scheme) -> Array:
    """(...) from (..., n, 2): for faces, the distance between the outer eye corners. NaN if it is unknown or 0."""
    first, second = scheme.normaliser
    distance = pixel_errors(truth[..., first, :], truth[..., second, :])
    return np.where(distance > 0, distance, np.nan)


def point_errors(fitted: Array, truth: Array, scheme: Scheme, normaliser: Array | None = None) -> Array:
    """(..., n), in percent of the `normaliser`, by default the distance between the scheme's points in `truth`."""
    normaliser = normaliser_distance(truth, scheme) if normaliser is None else normaliser
    return 100 * pixel_errors(fitted, truth) / normaliser[..., None]


def face_errors(fitted: Array, truth: Array, scheme: Scheme, normaliser: Array | None = None) -> Array:
    """(...): the normalised mean error (NME) of each face's scored points, in percent."""
    return known_mean(point_errors(fitted, truth, scheme, normaliser)[..., scored_points(scheme)])


def known_mean(values: Array, axis: int = -1) -> Array:
    """The mean of what is not NaN. Unlike `np.nanmean`, silently NaN where nothing is."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / (~np.isnan(values)).sum(axis=axis)


def failure_rate(errors: Array) -> float:
    """The share of errors above FAILURE."""
    return float(np.mean(errors > FAILURE))


def area_under_curve(errors: Array) -> float:
    """The area under the cumulative error curve from 0 to FAILURE, where 1 is perfect."""
    return float(np.mean(np.clip(1 - errors / FAILURE, 0, 1)))


def rough_box(points: Points, rng: np.random.Generator) -> Box:
    """The square around the points, off by as much as a detector's box would be."""
    x, y, side, _ = box_around(points)
    shift_x, shift_y, resize = rng.normal(0, (SHIFT, SHIFT, RESIZE)).tolist()
    return (
        x + side * (shift_x - resize / 2),
        y + side * (shift_y - resize / 2),
        side * (1 + resize),
        side * (1 + resize),
    )

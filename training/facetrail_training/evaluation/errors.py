"""Measures of error, as the face alignment literature defines them."""

import numpy as np
from numpy.typing import NDArray

from facetrail.model.scheme import Scheme
from facetrail_training.labels.naming import IBUG_POINTS, starts_with_ibug

FAILURE = 10.0  # percent; also where the area under the error curve ends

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


def point_errors(fitted: Array, truth: Array, scheme: Scheme) -> Array:
    """(..., n), in percent of the normaliser's distance."""
    return 100 * pixel_errors(fitted, truth) / normaliser_distance(truth, scheme)[..., None]


def face_errors(fitted: Array, truth: Array, scheme: Scheme) -> Array:
    """(...): each face's mean over its scored points, in percent of the normaliser's distance."""
    return known_mean(point_errors(fitted, truth, scheme)[..., scored_points(scheme)])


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

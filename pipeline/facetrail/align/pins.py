"""Refitting around points that a person has placed."""

import numpy as np
from numpy.typing import NDArray

from facetrail.model.face import Points
from facetrail.model.similarity import align_to, scale_of


def hold_pins(points: Points, pins: Points, mean: Points, error_covariance: NDArray[np.float32]) -> Points:
    """Put the pinned points (not NaN in `pins`) in place, and move the others by their expected error.

    A fit's errors are correlated: if one point of the jaw was too high, so are its neighbours.
    """
    held = ~np.isnan(pins)
    to_picture = align_to(mean, points)
    turn = to_picture[:, :2] / scale_of(to_picture)
    known = held.ravel()
    errors = ((pins - points) @ turn).ravel()[known]
    weights = np.linalg.lstsq(error_covariance[known][:, known], errors)[0]
    return np.where(held, pins, points + (weights @ error_covariance[known]).reshape(-1, 2) @ turn.T)

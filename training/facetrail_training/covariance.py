"""Learning how a fit's errors go together, so that pinning one point can move the others."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from facetrail.align.region import Region
from facetrail.align.search import LevelSearch
from facetrail.model.face import box_around
from facetrail.model.hierarchy import Pass
from facetrail.model.shape import ShapeModel
from facetrail.model.similarity import align_to, invert
from facetrail_training.corrections import run_passes
from facetrail_training.starts import start_from_box
from facetrail_training.views import Views
from facetrail_training.work import Work

FITS = 2500
REACH = 0.5  # of the face's size: errors of points further apart agree only by chance
OWN_ERROR = 0.05  # of the mean variance: the part of a label that says nothing about its neighbours


def error_covariance(
    shape: ShapeModel, searches: Sequence[LevelSearch], passes: Sequence[Pass], views: Views, work: Work
) -> NDArray[np.float32]:
    """(2n, 2n), up to scale, from plain pictures such as a person labels."""

    def miss(_: int, rng: np.random.Generator) -> NDArray[np.float64]:
        view = views.plain(rng)
        region = Region(view.image, box_around(view.points))
        fit = run_passes(searches, passes, region, start_from_box(shape, view.points, rng))
        misses = ((view.points - fit) @ invert(align_to(shape.mean, view.points))[:, :2].T).ravel()
        return misses / np.linalg.norm(misses)  # each fit counts alike, so that the few bad ones do not decide

    misses = np.array(work.repeat("Errors of a fit", miss, min(FITS, 200 + 2 * len(views.examples))))
    places = np.repeat(shape.mean, 2, axis=0)
    taper = np.exp(-np.square(places[:, None] - places).sum(axis=2) / (2 * REACH**2))
    covariance = misses.T @ misses / len(misses) * len(places) * taper
    return (covariance + OWN_ERROR * np.eye(len(places))).astype(np.float32)

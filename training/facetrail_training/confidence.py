"""Training the judges, which say how likely a fit and each of its points is to be right."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facetrail.align.bayes import Floats
from facetrail.align.model import START_MODES
from facetrail.align.region import Region
from facetrail.align.search import LevelSearch
from facetrail.model.face import Image, Points, box_around
from facetrail.model.hierarchy import Pass
from facetrail.model.shape import ShapeModel
from facetrail.model.similarity import align_to, invert
from facetrail_training.corrections import run_passes, start_for
from facetrail_training.regression import fit_regression
from facetrail_training.starts import shaken
from facetrail_training.views import Views
from facetrail_training.work import Work

POINT_TOLERANCE = 0.06  # of the face's size; for faces about a tenth of the distance between the outer eye corners
FACE_TOLERANCE = 0.075  # for the mean over the visible points
LEAST_VISIBLE = 0.4  # of a face's points
BACKGROUND, ASTRAY, COVERED = 0.25, 0.15, 0.5  # shares of the samples
FACE_WEIGHT = 10.0  # the face's verdict counts as much as this many points'
PROJECTIONS, EPOCHS = 128, 6


def train_judges(
    shape: ShapeModel,
    searches: Sequence[LevelSearch],
    passes: Sequence[Pass],
    views: Views,
    background: list[tuple[Image, NDArray[np.float64]]],
    count: int,
    work: Work,
) -> tuple[tuple[Pass, ...], NDArray[np.float32]]:
    """The passes with judges on the first and last of those made in video, and the covariance of a fit's errors."""
    video_passes = [step for step in passes if step.in_video]
    judged = {
        step: np.empty((count, searches[step.level].level.evidence_size), np.float32)
        for step in (video_passes[0], passes[-1])
    }
    verdicts = np.zeros((count, 1 + len(shape.mean)), np.float32)
    errors = np.full((count, shape.mean.size), np.nan)

    def align(row: int, region: Region, points: Points, steps: Sequence[Pass]) -> Points:
        for step in steps:
            search = searches[step.level]
            seen = search.observe(region, points)
            points = search.correct(seen, step.correction)
            if step in judged:
                judged[step][row] = seen.evidence
        return points

    def collect_background(row: int, rng: np.random.Generator) -> None:
        image, (x, y, side) = background[rng.integers(len(background))]
        start, steps = shaken(shape.mean * side + (x, y), 0.03, rng), passes
        region = Region(image, box_around(start))
        if rng.random() < 0.4:  # a ghost, which has had a frame to settle on what is most like a face
            start, steps = shape.project(run_passes(searches, passes, region, start), START_MODES), video_passes
        align(row, region, start, steps)

    def collect_face(row: int, rng: np.random.Generator) -> None:
        view = views.draw(rng, covered=COVERED)
        start, before = start_for(shape, passes, view.points, rng)
        if rng.random() < ASTRAY:
            start = shaken(start, 0.2, rng)
        points = align(row, Region(view.image, box_around(view.points)), start, [*before, passes[-1]])
        misses = (view.points - points) @ invert(align_to(shape.mean, view.points))[:, :2].T
        distances = np.linalg.norm(misses, axis=1)
        fitted = view.visible.mean() >= LEAST_VISIBLE and distances[view.visible].mean() < FACE_TOLERANCE
        verdicts[row, 0] = fitted
        verdicts[row, 1:] = np.where(view.labelled, view.visible & (distances < POINT_TOLERANCE), np.nan)
        if fitted and view.visible.all():
            errors[row] = misses.ravel()

    def collect(row: int, rng: np.random.Generator) -> None:
        (collect_background if background and rng.random() < BACKGROUND else collect_face)(row, rng)

    def gradient(odds: Floats, rows: NDArray[np.int64]) -> Floats:
        """Of the log loss, whose minimum is a calibrated probability."""
        slope = np.nan_to_num((1 + np.tanh(odds / 2)) / 2 - verdicts[rows])
        slope[:, 0] *= FACE_WEIGHT
        return slope

    work.repeat("Confidence: views", collect, count)
    judges = {
        step: fit_regression(
            f"Confidence at level {step.level + 1}", evidence, gradient, verdicts.shape[1], PROJECTIONS, EPOCHS, 1, work
        )
        for step, evidence in judged.items()
    }
    return tuple(replace(step, judge=judges.get(step)) for step in passes), error_covariance(errors)


def error_covariance(errors: NDArray[np.float64]) -> NDArray[np.float32]:
    """Up to scale. Each fit counts alike, so that the few bad ones do not decide."""
    errors = errors[~np.isnan(errors[:, 0])]
    directions = errors / np.linalg.norm(errors, axis=1, keepdims=True)
    size = errors.shape[1]
    return (directions.T @ directions * size / max(len(errors), 1) + 0.03 * np.eye(size)).astype(np.float32)

"""Training the judges, which say how likely a fit and each of its points is to be right."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from facetrail.align.aligner import START_MODES
from facetrail.align.bayes import Floats
from facetrail.align.region import Region
from facetrail.align.search import LevelSearch
from facetrail.model.face import Image, Points, box_around
from facetrail.model.hierarchy import Pass
from facetrail.model.regression import Regression
from facetrail.model.shape import ShapeModel
from facetrail.model.similarity import align_to, scale_of
from facetrail_training.corrections import run_passes, start_for
from facetrail_training.regression import fit_regression
from facetrail_training.starts import shaken
from facetrail_training.views import Views
from facetrail_training.work import Work

POINT_TOLERANCE = 0.06  # of the face's size; for faces about a tenth of the distance between the outer eye corners
FACE_TOLERANCE = 0.075  # for the mean over the visible points
LEAST_VISIBLE = 0.4  # of a face's points
BACKGROUND, ASTRAY, COVERED = 0.4, 0.2, 0.5  # shares of the samples
FACE_WEIGHT = 10.0  # the face's verdict counts as much as this many points'
GHOST_AGES = (0, 0, 1, 2)  # frames that a fit on background has had to settle on what is most like a face
SCREEN, JUDGE = (64, 12), (96, 8)  # projections and epochs


def train_judges(
    shape: ShapeModel,
    searches: Sequence[LevelSearch],
    passes: Sequence[Pass],
    views: Views,
    background: list[tuple[Image, NDArray[np.float64]]],
    count: int,
    work: Work,
) -> tuple[Regression, Regression]:
    """The screen and the judge, as `Parameters` describes them."""
    video_passes = [step for step in passes if step.in_video]
    sizes = [searches[step.level].level.evidence_size for step in video_passes]
    first_evidence, evidence = np.empty((count, sizes[0]), np.float32), np.empty((count, sum(sizes)), np.float32)
    verdicts = np.zeros((count, 1 + len(shape.mean)), np.float32)
    astray = np.zeros(count, bool)

    def align(row: int, region: Region, points: Points, steps: Sequence[Pass]) -> Points:
        gathered = []
        for step in steps:
            search = searches[step.level]
            seen = search.observe(region, points)
            points = search.correct(seen, step.correction)
            if step is steps[0]:
                first_evidence[row] = seen.evidence
            if step.in_video:
                gathered.append(seen.evidence)
        evidence[row] = np.concatenate(gathered)
        return points

    def collect_background(row: int, rng: np.random.Generator) -> None:
        image, (x, y, side) = background[rng.integers(len(background))]
        view = views.background(image, shaken(shape.mean * side + (x, y), 0.03, rng), rng)
        start, steps, region = view.points, passes, Region(view.image, box_around(view.points))
        for _ in range(rng.choice(GHOST_AGES)):
            start, steps = shape.project(run_passes(searches, steps, region, start), START_MODES), video_passes
        align(row, region, start, steps)

    def collect_face(row: int, rng: np.random.Generator) -> None:
        view = views.draw(rng, covered=COVERED)
        start, before = start_for(shape, passes, view.points, rng)
        astray[row] = rng.random() < ASTRAY
        if astray[row]:
            middle = start.mean(axis=0)
            start = shaken(middle + (start - middle) * rng.uniform(0.5, 1.3), 0.15, rng)
        points = align(row, Region(view.image, box_around(view.points)), start, [*before, passes[-1]])
        distances = np.linalg.norm(view.points - points, axis=1) / scale_of(align_to(shape.mean, view.points))
        verdicts[row, 0] = view.visible.mean() >= LEAST_VISIBLE and distances[view.visible].mean() < FACE_TOLERANCE
        verdicts[row, 1:] = np.where(view.labelled, view.visible & (distances < POINT_TOLERANCE), np.nan)

    def collect(row: int, rng: np.random.Generator) -> None:
        (collect_background if background and rng.random() < BACKGROUND else collect_face)(row, rng)

    work.repeat("Confidence: views", collect, count)
    # A start that is far off looks like background, however it ends.
    screen = fit_odds("Confidence: screen", first_evidence[~astray], verdicts[~astray, :1], *SCREEN, work)
    return screen, fit_odds("Confidence: judge", evidence, verdicts, *JUDGE, work)


def fit_odds(step: str, evidence: Floats, verdicts: Floats, projections: int, epochs: int, work: Work) -> Regression:
    """Minimise the log loss, whose minimum is a calibrated probability. A verdict of NaN is unknown."""

    def gradient(odds: Floats, rows: NDArray[np.int64]) -> Floats:
        slope = np.nan_to_num((1 + np.tanh(odds / 2)) / 2 - verdicts[rows])
        slope[:, 0] *= FACE_WEIGHT
        return slope

    return fit_regression(step, evidence, gradient, verdicts.shape[1], projections, epochs, 1, work)

"""Training the confidence head, which says how likely a fit and each point is to be right, and the early rejector."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from facetrail.align.cascade import Cascade, video_features
from facetrail.align.region import Region
from facetrail.model.face import Points, box_around
from facetrail.model.parameters import MLP, ConfidenceHead, EarlyRejector, Pass
from facetrail.model.shape import Floats, align_to, scale_of
from facetrail_training.augmentation import Sampler
from facetrail_training.corrections import perturbed, start_for
from facetrail_training.detector import Background
from facetrail_training.mlp import fit_mlp
from facetrail_training.work import Work

POINT_TOLERANCE = 0.06  # of the face's size; for faces about a tenth of the distance between the outer eye corners
FACE_TOLERANCE = 0.075  # for the mean over the visible points
LEAST_VISIBLE = 0.4  # of a face's points
BACKGROUND, ASTRAY, COVERED = 0.4, 0.2, 0.5  # shares of the samples
FACE_WEIGHT = 10.0  # the face's target counts as much as this many points'
SETTLING = (0, 0, 1, 2)  # frames that a fit on background has had to settle on what is most like a face
REJECTOR, HEAD = (64, 12), (96, 8)  # hidden units and epochs


def train_confidence(
    cascade: Cascade, sampler: Sampler, background: Background, count: int, work: Work
) -> tuple[EarlyRejector, ConfidenceHead]:
    shape, passes, video_passes = cascade.shape, cascade.passes, cascade.video_passes
    sizes = [cascade.searches[step.level].level.feature_count for step in video_passes]
    first_features, features = np.empty((count, sizes[0]), np.float32), np.empty((count, sum(sizes)), np.float32)
    targets = np.zeros((count, 1 + len(shape.mean)), np.float32)
    astray = np.zeros(count, bool)

    def align(row: int, region: Region, points: Points, steps: Sequence[Pass]) -> Points:
        points, seen = cascade.run(region, points, steps)
        first_features[row], features[row] = seen[0].features, video_features(steps, seen)
        return points

    def collect_background(row: int, rng: np.random.Generator) -> None:
        image, box = background[rng.integers(len(background))]
        sample = sampler.background(image, perturbed(shape.start_in_box(box), 0.03, rng), rng)
        start, steps, region = sample.points, passes, Region(sample.image, box_around(sample.points))
        for _ in range(rng.choice(SETTLING)):
            start, steps = cascade.as_start(cascade.run(region, start, steps)[0]), video_passes
        align(row, region, start, steps)

    def collect_face(row: int, rng: np.random.Generator) -> None:
        sample = sampler.draw(rng, covered=COVERED)
        start, before = start_for(shape, passes, sample.points, rng)
        astray[row] = rng.random() < ASTRAY
        if astray[row]:
            middle = start.mean(axis=0)
            start = perturbed(middle + (start - middle) * rng.uniform(0.5, 1.3), 0.15, rng)
        points = align(row, Region(sample.image, box_around(sample.points)), start, [*before, passes[-1]])
        distances = np.linalg.norm(sample.points - points, axis=1) / scale_of(align_to(shape.mean, sample.points))
        targets[row, 0] = sample.visible.mean() >= LEAST_VISIBLE and distances[sample.visible].mean() < FACE_TOLERANCE
        targets[row, 1:] = np.where(sample.labelled, sample.visible & (distances < POINT_TOLERANCE), np.nan)

    def collect(row: int, rng: np.random.Generator) -> None:
        (collect_background if background and rng.random() < BACKGROUND else collect_face)(row, rng)

    work.repeat("Confidence: samples", collect, count)
    # A start that is far off looks like background, however it ends.
    rejector = fit_odds("Confidence: early rejector", first_features[~astray], targets[~astray, :1], *REJECTOR, work)
    return EarlyRejector(rejector), ConfidenceHead(fit_odds("Confidence: head", features, targets, *HEAD, work))


def fit_odds(step: str, features: Floats, targets: Floats, hidden_units: int, epochs: int, work: Work) -> MLP:
    """Minimise the log loss, whose minimum is a calibrated probability. A target of NaN is unknown."""

    def gradient(odds: Floats, rows: NDArray[np.int64]) -> Floats:
        slope = np.nan_to_num((1 + np.tanh(odds / 2)) / 2 - targets[rows])
        slope[:, 0] *= FACE_WEIGHT
        return slope

    return fit_mlp(step, features, gradient, targets.shape[1], hidden_units, epochs, 1, work)

"""Training the confidence head, which says how likely a fit and each point is to be right, and the early rejector."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facetrail.align.cascade import Cascade, video_features
from facetrail.align.detection import start_at
from facetrail.align.networks import hidden_units
from facetrail.align.region import Region
from facetrail.model.face import Image, Points, box_around, overlaps
from facetrail.model.parameters import MLP, ConfidenceHead, EarlyRejector, Pass
from facetrail.model.shape import Floats, align_to, scale_of
from facetrail_training.augmentation import Sampler
from facetrail_training.corrections import FOLLOWED, perturbed, start_from_box, start_from_last_frame
from facetrail_training.detector import Background
from facetrail_training.examples import Example
from facetrail_training.mlp import fit_mlp, output_weights, quantised
from facetrail_training.work import Work

POINT_TOLERANCE = 0.06  # of the face's size; for faces about a tenth of the distance between the outer eye corners
FACE_TOLERANCE = 0.1  # for the mean over the visible points
BOX_TOLERANCE = 0.4  # the least intersection over union, for a face that has a box and no points
LEAST_VISIBLE = 0.25  # of a face's points
BACKGROUND, ASTRAY, COVERED, BOXED = 0.3, 0.12, 0.4, 0.2  # shares of the samples
UNMARKED = 0.15  # the weight of a point that is probably visible
FACE_WEIGHT = 10.0  # the face's target counts as much as this many points'
SETTLING = (0, 0, 1, 2)  # frames that a fit on background has had to settle on what is most like a face
REJECTOR, HEAD = (64, 12), (96, 8)  # hidden units and epochs
CURVATURE = 0.02  # of the log loss on a base model's own samples, most of which it is sure of


class Outcomes(NamedTuple):
    """What the cascade saw in each sample, and whether the face and then each point came out right."""

    first_features: Floats
    features: Floats
    targets: Floats  # (samples, 1 + n)
    weights: Floats  # likewise; 0 is unknown
    network_odds: Floats  # likewise; 0 without a confidence network
    astray: NDArray[np.bool_]  # a start that is far off looks like background, however it ends


def visibility_weights(sample: Example) -> Floats:
    """How far each point's visibility is known. In most sets, eyes behind sunglasses are not marked as hidden."""
    unmarked = 1.0 if sample.quality.marks_covered else UNMARKED
    return np.where(sample.visible, unmarked * sample.labelled, 1).astype(np.float32)


def collect_outcomes(
    cascade: Cascade, labelled: Sampler, boxed: Sampler | None, background: Background, count: int, work: Work
) -> Outcomes:
    shape, passes, video_passes = cascade.shape, cascade.passes, cascade.video_passes
    sizes = [cascade.searches[step.level].level.feature_count for step in video_passes]
    arrays = (np.zeros((count, size), np.float32) for size in (sizes[0], sum(sizes), *[1 + len(shape.mean)] * 3))
    first_features, features, targets, weights, network_odds = arrays
    astray = np.zeros(count, bool)

    def align(row: int, image: Image, points: Points, steps: Sequence[Pass]) -> Points:
        region = Region(image, box_around(points))
        points, seen = cascade.run(region, points, steps)
        first_features[row], features[row], weights[row, 0] = seen[0].features, video_features(steps, seen), 1
        if cascade.visibility:
            network_odds[row] = cascade.visibility.odds(region, shape.mean, points)
        return points

    def collect_background(row: int, rng: np.random.Generator) -> None:
        image, hit = background[rng.integers(len(background))]
        sample = labelled.background(image, perturbed(start_at(shape, hit), 0.03, rng), rng)
        start, steps, region = sample.points, passes, Region(sample.image, box_around(sample.points))
        for _ in range(rng.choice(SETTLING)):
            start, steps = cascade.as_start(cascade.run(region, start, steps)[0]), video_passes
        align(row, sample.image, start, steps)
        weights[row, 1:] = UNMARKED  # or every point of a face that is hard to see would be doubted with it

    def collect_boxed(row: int, sample: Example, rng: np.random.Generator) -> None:
        points = align(row, sample.image, perturbed(sample.points, 0.03, rng), passes)
        targets[row, 0] = overlaps(np.array([box_around(points)]), box_around(sample.points))[0] > BOX_TOLERANCE

    def collect_face(row: int, rng: np.random.Generator) -> None:
        sample, followed, astray[row] = (
            labelled.draw(rng, covered=COVERED),
            rng.random() < FOLLOWED,
            rng.random() < ASTRAY,
        )
        start = (start_from_last_frame if followed else start_from_box)(shape, sample.points, rng)
        if astray[row]:
            middle = start.mean(axis=0)
            start = perturbed(middle + (start - middle) * rng.uniform(0.5, 1.3), 0.15, rng)
        points = align(row, sample.image, start, video_passes if followed else passes)
        distances = np.linalg.norm(sample.points - points, axis=1) / scale_of(align_to(shape.mean, sample.points))
        targets[row, 0] = sample.visible.mean() >= LEAST_VISIBLE and distances[sample.visible].mean() < FACE_TOLERANCE
        targets[row, 1:] = sample.visible & (distances < POINT_TOLERANCE)
        unmarked = sample.visible & (distances < 2 * POINT_TOLERANCE)
        weights[row, 1:] = np.where(unmarked, visibility_weights(sample), 1)

    def collect(row: int, rng: np.random.Generator) -> None:
        if background and rng.random() < BACKGROUND:
            collect_background(row, rng)
        elif boxed and rng.random() < BOXED:
            collect_boxed(row, boxed.draw(rng, covered=0), rng)
        else:
            collect_face(row, rng)

    work.repeat("Confidence: samples", collect, count)
    return Outcomes(first_features, features, targets, weights, network_odds, astray)


def train_confidence(found: Outcomes, work: Work) -> tuple[EarlyRejector, ConfidenceHead]:
    def fit_odds(step: str, features: Floats, targets: Floats, weights: Floats, units: int, epochs: int) -> MLP:
        """Minimise the log loss, whose minimum is a calibrated probability."""

        def gradient(odds: Floats, rows: NDArray[np.int64]) -> Floats:
            slope = (_probability(odds) - targets[rows]) * weights[rows]
            slope[:, 0] *= FACE_WEIGHT
            return slope

        return fit_mlp(step, features, gradient, targets.shape[1], units, epochs, 1, work)

    near = ~found.astray
    first = found.first_features[near], found.targets[near, :1], found.weights[near, :1]
    return (
        EarlyRejector(fit_odds("Confidence: early rejector", *first, *REJECTOR)),
        ConfidenceHead(fit_odds("Confidence: head", found.features, found.targets, found.weights, *HEAD)),
    )


def adapt_confidence(cascade: Cascade, found: Outcomes, prior: float) -> tuple[EarlyRejector, ConfidenceHead]:
    def refit(mlp: MLP, features: Floats, weights: Floats, shares: Floats) -> MLP:
        """Logistic regression by Newton's method, penalised by how much the base's own log-odds would change."""
        hidden = np.array([np.append(hidden_units(mlp, row), 1) for row in features], np.float64)
        outputs, root = output_weights(mlp), mlp.moments.astype(np.float64)
        penalty = prior * CURVATURE * root.T @ root + 1e-6 * np.eye(len(root))
        for k, output in enumerate(outputs):
            own = (1 - shares[k]) * hidden
            base, change = own @ output + shares[k] * found.network_odds[:, k], np.zeros(len(output))
            # With the loss's greatest curvature in place of its own, each step is safe and one inverse serves all.
            scaled = (1 - shares[k]) ** 2 * penalty  # it is the change of the mean log-odds that counts
            inverse = np.linalg.inv((own.T * weights[:, k]) @ own / (4 * len(own)) + scaled)
            for _ in range(30):
                slopes = (_probability(base + own @ change) - found.targets[:, k]) * weights[:, k]
                change -= inverse @ (own.T @ slopes / len(own) + scaled @ change)
            output += change
        return copy.replace(mlp, output=quantised(outputs[:, :-1], outputs[:, -1]))

    alone = np.zeros_like(found.targets[0])
    rejector, head = cascade.parameters.one(EarlyRejector).mlp, cascade.parameters.one(ConfidenceHead).mlp
    return (
        EarlyRejector(refit(rejector, found.first_features, found.weights * ~found.astray[:, None], alone)),
        ConfidenceHead(
            refit(head, found.features, found.weights, cascade.visibility.shares if cascade.visibility else alone)
        ),
    )


def _probability(odds: Floats) -> Floats:
    return (1 + np.tanh(odds / 2)) / 2

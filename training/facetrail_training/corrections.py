"""Training the passes' corrections, each on the residuals that the passes before it leave from perturbed starts."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facetrail.align.cascade import START_MODES, Cascade
from facetrail.align.networks import hidden_units
from facetrail.align.region import Region
from facetrail.model.face import Points, box_around
from facetrail.model.parameters import MLP, Pass
from facetrail.model.shape import Floats, ShapeModel, align_to, invert, similarity, transform
from facetrail_training.augmentation import Sampler
from facetrail_training.examples import Example
from facetrail_training.mlp import fit_mlp, output_weights, quantised
from facetrail_training.work import Work

STARTS = 2  # for each sample
FOLLOWED = 0.4  # the share of starts that are like the previous frame's shape
VISIBLE_BOX = 0.3  # the share of boxes that are drawn around the visible points alone
SLIP = 0.5  # pixels added after each pass, since new faces leave larger residuals than those trained on
EPOCHS = 8
NEGLIGIBLE = 0.1  # of the usual error: smaller ones pull less, as in Huber's loss
ROUGHNESS = (1, 1, 1, 1, 1, 1, 2, 2, 3)  # the detector's box on a turned face can be far off

COVARIANCE_FITS = 2500
REACH = 0.5  # of the face's size: errors of points further apart agree only by chance
OWN_ERROR = 0.05  # of the mean variance: the part of a label that says nothing about its neighbours


class Residuals(NamedTuple):
    features: Floats  # (samples, inputs)
    offsets: Floats  # (samples, n, 2) from the fit to the label, in units of the face's size; NaN without a label


def perturbed(points: Points, amount: float, rng: np.random.Generator) -> Points:
    """Shifted, scaled and turned at random; each moves the outline by about `amount` of the face's size."""
    x, y, side, _ = box_around(points)
    shift_x, shift_y, growth, turn = rng.normal(0, amount, 4).tolist()
    a, b, x, y = 1 + growth, 1.5 * turn, x + side / 2, y + side / 2
    return transform(similarity(a, b, x - a * x + b * y + shift_x * side, y - b * x - a * y + shift_y * side), points)


def start_from_box(shape: ShapeModel, truth: Points, rng: np.random.Generator) -> Points:
    """The mean shape in a rough box, as if the picture had been rolled."""
    angle = rng.normal(0, 0.2)
    roll = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    x, y, side, _ = box_around(truth @ roll)
    shift_x, shift_y, growth = rng.normal(0, (0.05, 0.05, 0.07)) * rng.choice(ROUGHNESS)
    centre = x + side * (0.5 + shift_x), y + side * (0.5 + shift_y)
    return (shape.mean * side * np.exp(growth) + centre) @ roll.T


def start_from_last_frame(shape: ShapeModel, truth: Points, rng: np.random.Generator) -> Points:
    """The right shape in its first modes, perturbed enough that a fit cannot learn to cling to its start."""
    modes = shape.modes[:START_MODES]
    change = (rng.normal(0, 0.6, len(modes)) * shape.deviations[:START_MODES]) @ modes
    start = shape.project(truth, START_MODES) + change.reshape(-1, 2) * box_around(truth)[2]
    return perturbed(start, rng.choice((0.02, 0.06)), rng)


def start_for(
    shape: ShapeModel, passes: Sequence[Pass], sample: Example, rng: np.random.Generator
) -> tuple[Points, Sequence[Pass]]:
    """A start, and the passes that lead from it up to, not including, the last of `passes`."""
    truth = sample.points
    if passes[-1].in_video and rng.random() < FOLLOWED:
        return start_from_last_frame(shape, truth, rng), [step for step in passes[:-1] if step.in_video]
    boxed = truth[sample.visible] if sample.visible.mean() > 0.3 and rng.random() < VISIBLE_BOX else truth
    return start_from_box(shape, boxed, rng), passes[:-1]


def collect_residuals(
    step: str, cascade: Cascade, passes: Sequence[Pass], sampler: Sampler, count: int, work: Work
) -> Residuals:
    """What the last of `passes` sees in `count` samples, and how far off its fit is."""
    level, last = cascade.searches[passes[-1].level].level, copy.replace(passes[-1], correction=None)
    starts = STARTS * (1 + (len(passes) == 1))  # the first pass is cheap, and has the most to learn
    features = np.empty((count * starts, level.feature_count), np.float32)
    offsets = np.empty((count * starts, *cascade.shape.mean.shape), np.float32)

    def collect(index: int, rng: np.random.Generator) -> None:
        def slip(done: Pass, points: Points) -> Points:
            return perturbed(points, SLIP / cascade.searches[done.level].level.size, rng)

        sample = sampler.draw(rng)
        region = Region(sample.image, box_around(sample.points))
        labels = np.where(sample.labelled[:, None], sample.points, np.nan)
        for row in range(index * starts, (index + 1) * starts):
            start, before = start_for(cascade.shape, passes, sample, rng)
            seen = cascade.run(region, start, [*before, last], slip)[1][-1]
            features[row] = seen.features
            offsets[row] = (transform(invert(seen.to_picture), labels) - seen.fitted) / level.size

    work.repeat(step, collect, count)
    return Residuals(features, offsets)


def fit_correction(step: str, residuals: Residuals, units: int, depth: int, work: Work) -> MLP:
    """Minimise the mean distance to the labels, which bad labels and lost fits sway less than its square."""
    unit = float(np.nanmean(np.abs(residuals.offsets)))
    targets = (residuals.offsets / np.float32(unit)).view(np.complex64)[..., 0]

    def gradient(outputs: Floats, rows: NDArray[np.int64]) -> Floats:
        misses = outputs.view(np.complex64) - targets[rows]
        misses[np.isnan(misses)] = 0
        return (misses * (1 / np.maximum(np.abs(misses), NEGLIGIBLE))).view(np.float32)

    return fit_mlp(step, residuals.features, gradient, 2 * targets.shape[1], units, EPOCHS, unit, work, depth)


def refit_correction(correction: MLP, residuals: Residuals, prior: float) -> MLP:
    """Ridge regression whose penalty is how much the output would change on the base's own training faces."""
    hidden = np.array([np.append(hidden_units(correction, row), 1) for row in residuals.features], np.float64)
    weights = output_weights(correction)
    # An unlabelled point asks for no change.
    errors = np.nan_to_num(residuals.offsets.reshape(len(hidden), -1) - hidden @ weights.T)
    # A start that was lost says little about the labels.
    sizes = np.linalg.norm(errors, axis=1)
    trusted = hidden.T * np.minimum(np.median(sizes) / np.maximum(sizes, 1e-12), 1) / len(hidden)
    root = correction.moments.astype(np.float64)
    penalty = prior * root.T @ root + 1e-6 * np.eye(len(root))
    weights += np.linalg.solve(trusted @ hidden + penalty, trusted @ errors).T
    return copy.replace(correction, output=quantised(weights[:, :-1], weights[:, -1]))


def error_covariance(cascade: Cascade, sampler: Sampler, work: Work) -> NDArray[np.float32]:
    """(2n, 2n), up to scale, from plain pictures such as a person labels: how a fit's errors go together."""
    shape = cascade.shape

    def miss(_: int, rng: np.random.Generator) -> NDArray[np.float64]:
        sample = sampler.plain(rng)
        region = Region(sample.image, box_around(sample.points))
        fit = cascade.run(region, start_from_box(shape, sample.points, rng), cascade.passes)[0]
        misses = ((sample.points - fit) @ invert(align_to(shape.mean, sample.points))[:, :2].T).ravel()
        return misses / np.linalg.norm(misses)  # each fit counts alike, so that the few bad ones do not decide

    misses = np.array(work.repeat("Errors of a fit", miss, min(COVARIANCE_FITS, 200 + 2 * len(sampler.examples))))
    places = np.repeat(shape.mean, 2, axis=0)
    taper = np.exp(-np.square(places[:, None] - places).sum(axis=2) / (2 * REACH**2))
    covariance = misses.T @ misses / len(misses) * len(places) * taper
    return (covariance + OWN_ERROR * np.eye(len(places))).astype(np.float32)

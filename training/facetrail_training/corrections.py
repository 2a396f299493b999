"""Training the passes' corrections, each on the mistakes that the passes before it leave."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facetrail.align.bayes import Floats
from facetrail.align.region import Region
from facetrail.align.search import LevelSearch
from facetrail.model.face import Points, box_around
from facetrail.model.hierarchy import Pass
from facetrail.model.regression import Regression
from facetrail.model.shape import ShapeModel
from facetrail.model.similarity import invert, transform
from facetrail_training.examples import Example
from facetrail_training.regression import fit_regression
from facetrail_training.starts import shaken, start_from_box, start_from_last_frame
from facetrail_training.work import Work

STARTS = 2  # for each view
FOLLOWED = 0.4  # the share of starts that are like the previous frame's shape
SLIP = 0.5  # pixels added after each pass, since new faces leave larger mistakes than those trained on
EPOCHS = 8
NEGLIGIBLE = 0.1  # of the usual error: smaller ones pull less, as in Huber's loss


class Mistakes(NamedTuple):
    evidence: Floats  # (samples, inputs)
    offsets: Floats  # (samples, n, 2) from the fit to the label, in units of the face's size; NaN without a label


def run_passes(
    searches: Sequence[LevelSearch],
    passes: Sequence[Pass],
    region: Region,
    points: Points,
    rng: np.random.Generator | None = None,
) -> Points:
    """With `rng`, each pass's result slips a little."""
    for step in passes:
        search = searches[step.level]
        points = search.correct(search.observe(region, points), step.correction)
        if rng:
            points = shaken(points, SLIP / search.level.size, rng)
    return points


def start_for(
    shape: ShapeModel, passes: Sequence[Pass], truth: Points, rng: np.random.Generator
) -> tuple[Points, Sequence[Pass]]:
    """A start, and the passes that lead from it up to, not including, the last of `passes`."""
    if passes[-1].in_video and rng.random() < FOLLOWED:
        return start_from_last_frame(shape, truth, rng), [step for step in passes[:-1] if step.in_video]
    return start_from_box(shape, truth, rng), passes[:-1]


def collect_mistakes(
    step: str,
    shape: ShapeModel,
    searches: Sequence[LevelSearch],
    passes: Sequence[Pass],
    draw: Callable[[np.random.Generator], Example],
    views: int,
    work: Work,
) -> Mistakes:
    """What the last of `passes` sees, and how far off its fit is."""
    search = searches[passes[-1].level]
    starts = STARTS * (1 + (len(passes) == 1))  # the first pass is cheap, and has the most to learn
    evidence = np.empty((views * starts, search.level.evidence_size), np.float32)
    offsets = np.empty((views * starts, *shape.mean.shape), np.float32)

    def collect(index: int, rng: np.random.Generator) -> None:
        view = draw(rng)
        region = Region(view.image, box_around(view.points))
        labels = np.where(view.labelled[:, None], view.points, np.nan)
        for row in range(index * starts, (index + 1) * starts):
            start, before = start_for(shape, passes, view.points, rng)
            seen = search.observe(region, run_passes(searches, before, region, start, rng))
            evidence[row] = seen.evidence
            offsets[row] = (transform(invert(seen.to_picture), labels) - seen.fitted) / search.level.size

    work.repeat(step, collect, views)
    return Mistakes(evidence, offsets)


def fit_correction(step: str, mistakes: Mistakes, projections: int, work: Work) -> Regression:
    """Minimise the mean distance to the labels, which bad labels and lost fits sway less than its square."""
    unit = float(np.nanmean(np.abs(mistakes.offsets)))
    targets = (mistakes.offsets / np.float32(unit)).view(np.complex64)[..., 0]

    def gradient(outputs: Floats, rows: NDArray[np.int64]) -> Floats:
        misses = outputs.view(np.complex64) - targets[rows]
        misses[np.isnan(misses)] = 0
        return (misses * (1 / np.maximum(np.abs(misses), NEGLIGIBLE))).view(np.float32)

    return fit_regression(step, mistakes.evidence, gradient, 2 * targets.shape[1], projections, EPOCHS, unit, work)

"""Training a level: a boosted classifier for each of its landmarks."""

import math

import numpy as np
from numpy.typing import NDArray

from facetrail.align.cascade import place_on_canvas
from facetrail.align.local import integral_channels, place_features
from facetrail.align.region import Region
from facetrail.model.face import Image, Points, box_around
from facetrail.model.parameters import CANVAS_STEP, LARGEST_CELL, Classifiers, Level
from facetrail.model.shape import ShapeModel, invert, transform
from facetrail_training.augmentation import Sampler
from facetrail_training.boosting import boost, draw_features, feature_bins, with_ranges
from facetrail_training.corrections import perturbed
from facetrail_training.settings import LevelPlan, Plan
from facetrail_training.shape import upright
from facetrail_training.work import Work

POOL, TRIAL = 768, 5000
NEGATIVES = 2  # for each sample and landmark, beside one positive
BINS_IN_MEMORY = 700e6  # bytes; landmarks are trained in as many groups as this needs
POSE_ERROR = 1.5  # pixels: how far off a shape still is when it reaches a level


def canvas_size(shape: ShapeModel, sampler: Sampler, plan: LevelPlan) -> tuple[int, int]:
    """Room for nearly every shape; a point beyond that is searched for from the canvas's edge."""
    extents = np.ptp(upright(np.array([example.points for example in sampler.examples]), shape.mean), axis=1)
    extents /= extents.mean(axis=1, keepdims=True)
    width, height = np.percentile(extents, 99, axis=0) * plan.size + plan.window + 2 * plan.reach
    return max(round(width / CANVAS_STEP + 0.2), 3) * CANVAS_STEP, max(math.ceil(height), 3 * CANVAS_STEP)


def sample_positions(truth: Points, plan: LevelPlan, rng: np.random.Generator) -> NDArray[np.int64]:
    """(m, 1 + NEGATIVES, 2): for each landmark a position on it, then some beside it."""
    radius = rng.uniform(plan.positive + 1, plan.negative, (len(truth), 1 + NEGATIVES))
    radius[:, 0] = rng.uniform(0, plan.positive - 0.5, len(truth))
    angle = rng.uniform(0, 2 * np.pi, radius.shape)
    return np.rint(truth[:, None] + radius[..., None] * np.dstack([np.cos(angle), np.sin(angle)])).astype(np.int64)


def train_level(
    name: str,
    shape: ShapeModel,
    sampler: Sampler,
    points: NDArray[np.int64],
    plan: LevelPlan,
    method: Plan,
    count: int,
    work: Work,
) -> Level:
    """`count` is the number of samples to learn from."""
    width, height = canvas_size(shape, sampler, plan)
    margin = plan.negative + 1  # training canvases have room for negatives beyond the search window
    padded = (
        width + 2 * CANVAS_STEP * math.ceil(max(margin - plan.window, 0) / CANVAS_STEP),
        height + 2 * margin - plan.window,
    )
    first, last = plan.reach, np.subtract(padded, plan.reach + 1)

    def render(_: int, rng: np.random.Generator) -> tuple[Image, NDArray[np.int64], NDArray[np.bool_]]:
        sample = sampler.draw(rng, covered=0)
        start = perturbed(sample.points, POSE_ERROR / plan.size, rng)
        to_picture = place_on_canvas(shape.mean, start, plan.size, padded[0], padded[1], True)[0]
        canvas = Region(sample.image, box_around(sample.points)).warp(to_picture, *padded)
        positions = sample_positions(transform(invert(to_picture), sample.points[points]), plan, rng)
        on_canvas = ((positions[:, 0] >= first) & (positions[:, 0] <= last)).all(axis=1)
        return canvas, np.clip(positions, first, last), (sample.labelled & sample.visible)[points] & on_canvas

    canvases, all_positions, all_usable = zip(*work.repeat(f"{name}: samples", render, count), strict=True)
    positions, usable = np.array(all_positions), np.array(all_usable)
    usable[:, usable.sum(axis=0) < 8] = True  # a point that is never seen is learned from where it should be
    pool = draw_features(POOL, method.channels, plan.reach, plan.reach / 3, work.rng(name))
    pool = with_ranges(
        pool,
        [
            (integral_channels(c, method.channels), p[:, 0].copy())
            for c, p in zip(canvases[:60], positions, strict=False)
        ],
    )
    placed = place_features(pool, padded[1], padded[0])

    def train_group(group: NDArray[np.int64], step: str) -> list[tuple[NDArray[np.int64], NDArray[np.int8]]]:
        bins = np.empty((len(group), count, 1 + NEGATIVES, POOL), np.uint8)

        def measure(sample: int, _: np.random.Generator) -> None:
            integrals = integral_channels(canvases[sample], method.channels)
            bins[:, sample] = feature_bins(integrals, positions[sample, group].reshape(-1, 2), placed).reshape(
                len(group), -1, POOL
            )

        def learn(member: int, rng: np.random.Generator) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
            rows = usable[:, group[member]]
            return boost(bins[member, rows, 0], bins[member, rows, 1:].reshape(-1, POOL), plan.weak, TRIAL, rng)

        work.repeat(f"{step}: features", measure, count)
        return work.map(f"{step}: boosting", learn, range(len(group)))

    groups = np.array_split(
        np.arange(len(points)),
        min(math.ceil(len(points) * count * (1 + NEGATIVES) * POOL / BINS_IN_MEMORY), len(points)),
    )
    learned = [
        pair for k, group in enumerate(groups, 1) for pair in train_group(group, f"{name}, part {k} of {len(groups)}")
    ]
    chosen, tables = (np.array(part) for part in zip(*learned, strict=True))
    classifiers = Classifiers(pool[chosen], tables, method.channels, plan.reach)
    cell = min(
        round(1.35 * plan.size / max(plan.cells, 6)), (min(width, height) - 2) // max(plan.cells, 1), LARGEST_CELL
    )
    return Level(
        plan.size,
        width,
        height,
        points,
        classifiers,
        plan.window,
        min(plan.modes, len(shape.modes)),
        method.refined,
        plan.cells,
        cell,
        plan.quadrant,
        by_box=True,
    )

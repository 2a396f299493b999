"""From labels to a model."""

from dataclasses import asdict

import numpy as np

from facetrail.align.model import Model
from facetrail.align.search import LevelSearch
from facetrail.errors import FacetrailError
from facetrail.model.classifiers import Detector
from facetrail.model.hierarchy import Pass
from facetrail.model.parameters import Parameters
from facetrail.model.shape import ShapeModel
from facetrail_training.adapt import adapt
from facetrail_training.background import find_background, read_scenes
from facetrail_training.confidence import train_judges
from facetrail_training.corrections import collect_mistakes, fit_correction
from facetrail_training.covariance import error_covariance
from facetrail_training.detector import train_detector
from facetrail_training.examples import cut_examples, example_weights, fills_pictures
from facetrail_training.labels.labelled import Labels
from facetrail_training.levels import train_level
from facetrail_training.settings import PLANS, Amounts, Plan, Settings, amounts_for
from facetrail_training.shape import fill_unlabelled, learn_shape, procrustes_mean
from facetrail_training.views import Views
from facetrail_training.work import Progress, Work


def train(
    labels: Labels, settings: Settings | None = None, *, base: Model | None = None, progress: Progress | None = None
) -> Model:
    """Train a model, or adapt `base` to the labels. The labels' scheme is complete (see `complete_scheme`)."""
    settings = settings or Settings()
    work = Work(settings.seed, progress or (lambda step, done, total: None))
    if base:
        if settings.method != "default" or settings.detector is not None:
            raise FacetrailError("with a base model, the method and the detector cannot be chosen: they are the base's")
        return adapt(base, labels, settings, work)
    scheme, plan, shapes = labels.scheme, PLANS[settings.method], labels.shapes
    amounts = amounts_for(len(shapes), settings.effort)
    mirror = settings.mirror and bool(scheme.mirror)

    shapes = fill_unlabelled(shapes, procrustes_mean(shapes))
    examples, placements = cut_examples(labels, shapes, plan.levels[-1].size, work)
    both_ways = np.concatenate([shapes, shapes[:, scheme.mirror] * (-1, 1)]) if mirror else shapes
    shape = learn_shape(both_ways, scheme.anchors, plan.levels[-1].modes, np.median(placements[:, :3], axis=0))
    weights = example_weights(labels, shapes, shape.mean) if plan.refined else np.ones(len(shapes))
    views = Views(examples, weights, scheme, plan.levels[-1].size, mirror, augment=plan.refined)

    scenes = read_scenes(labels, amounts.scenes, work)
    detector: Detector | None = None
    if settings.detector or (settings.detector is None and not fills_pictures(placements)):
        detector = train_detector(views, scenes, plan.channels, amounts.detector_views, work)

    levels = tuple(
        train_level(f"Level {number}", shape, views, np.array(points), level, plan, amounts.level_views, work)
        for number, (level, points) in enumerate(
            zip(plan.levels, (*scheme.hints.levels, range(len(scheme))), strict=True), 1
        )
    )
    searches = [LevelSearch(shape, level) for level in levels]
    passes = train_passes(shape, searches, plan, views, amounts, work)

    background = find_background("Background", scenes, None, 2, work)
    if detector:
        background += find_background("False alarms", scenes, detector, 8, work)
    screen, judge = train_judges(shape, searches, passes, views, background, amounts.judge_views, work)
    covariance = error_covariance(shape, searches, passes, views, work)
    record = asdict(settings) | {"faces": len(shapes), "mirror": mirror, "detector": detector is not None}
    mirrored = mirror and plan.refined
    return Model(
        Parameters(scheme, record, shape, levels, tuple(passes), screen, judge, covariance, mirrored, detector)
    )


def train_passes(
    shape: ShapeModel, searches: list[LevelSearch], plan: Plan, views: Views, amounts: Amounts, work: Work
) -> list[Pass]:
    steps = [
        Pass(index, in_video=left == 1)
        for index, level in enumerate(plan.levels)
        for left in range(level.passes, 0, -1)
    ]
    if plan.refined:
        for index, step in enumerate(steps):
            name = f"Pass {index + 1} of {len(steps)}"
            mistakes = collect_mistakes(
                f"{name}: views", shape, searches, steps[: index + 1], views.draw, amounts.pass_views, work
            )
            steps[index] = Pass(
                step.level, step.in_video, fit_correction(f"{name}: correction", mistakes, amounts.projections, work)
            )
            del mistakes
    return steps

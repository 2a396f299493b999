"""From labels to a model: a list of steps, each of which replaces some of its components."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property

import numpy as np

from facetrail.align.cascade import Cascade
from facetrail.align.model import Model
from facetrail.errors import FacetrailError
from facetrail.model.parameters import (
    BoostedDetector,
    ConfidenceHead,
    EarlyRejector,
    ErrorCovariance,
    Level,
    Parameters,
    Pass,
)
from facetrail.model.shape import ShapeModel
from facetrail_training.augmentation import Sampler
from facetrail_training.confidence import train_confidence
from facetrail_training.corrections import collect_residuals, error_covariance, fit_correction, refit_correction
from facetrail_training.detector import Scene, find_background, read_scenes, train_detector
from facetrail_training.examples import cut_examples, example_weights, fills_pictures
from facetrail_training.labels.labelled import Labels
from facetrail_training.levels import train_level
from facetrail_training.settings import PLANS, Settings, amounts_for
from facetrail_training.shape import fill_unlabelled, learn_shape, procrustes_mean
from facetrail_training.work import Progress, Work

BASE_FACES = 40  # in adapting, what the base model knows counts as much as this many new faces
MOST_SHARE = 1.0  # but never less than the new faces together, which may all show one person


class Training:
    """What the steps share: the labels, cut into examples, and the settings."""

    def __init__(self, labels: Labels, settings: Settings, base: Model | None, work: Work) -> None:
        self.labels, self.settings, self.work, self.plan = labels, settings, work, PLANS[settings.method]
        self.scheme, self.size = (base or labels).scheme, self.plan.levels[-1].size
        self.mirror = settings.mirror and bool(self.scheme.mirror)
        if base:
            covariance = base.shape.modes.T * base.shape.deviations**2 @ base.shape.modes
            self.shapes = fill_unlabelled(labels.shapes, base.shape.mean, covariance)
        else:
            self.shapes = fill_unlabelled(labels.shapes, procrustes_mean(labels.shapes))
        self.amounts = amounts_for(len(self.shapes), settings.effort)
        self.examples, self.placements = cut_examples(labels, self.shapes, self.size, work)

    @cached_property
    def scenes(self) -> list[Scene]:
        return read_scenes(self.labels, self.amounts.scenes, self.work)

    def sampler(self, model: Parameters, weighted: bool = True) -> Sampler:
        weights = np.ones(len(self.shapes))
        if weighted and self.plan.refined:
            weights = example_weights(self.labels, self.shapes, model.one(ShapeModel).mean)
        return Sampler(self.examples, weights, self.scheme, self.size, self.mirror, augment=self.plan.refined)


type Step = Callable[[Parameters, Training], Parameters]


def shape_step(model: Parameters, training: Training) -> Parameters:
    shapes, scheme = training.shapes, training.scheme
    if training.mirror:
        shapes = np.concatenate([shapes, shapes[:, scheme.mirror] * (-1, 1)])
    usual_box = np.median(training.placements[:, :3], axis=0)
    return model.with_all(ShapeModel, learn_shape(shapes, scheme.anchors, training.plan.levels[-1].modes, usual_box))


def detector_step(model: Parameters, training: Training) -> Parameters:
    wanted, count = training.settings.detector, training.amounts.detector_samples
    if wanted is False or (wanted is None and fills_pictures(training.placements)):
        return model
    detector = train_detector(training.sampler(model), training.scenes, training.plan.channels, count, training.work)
    return model.with_all(BoostedDetector, detector)


def levels_step(model: Parameters, training: Training) -> Parameters:
    shape, sampler, plan, count = (
        model.one(ShapeModel),
        training.sampler(model),
        training.plan,
        training.amounts.level_samples,
    )
    searched = (*training.scheme.hints.levels, range(len(training.scheme)))
    levels = (
        train_level(f"Level {number}", shape, sampler, np.array(points), level, plan, count, training.work)
        for number, (level, points) in enumerate(zip(plan.levels, searched, strict=True), 1)
    )
    return model.with_all(Level, *levels)


def corrections_step(model: Parameters, training: Training) -> Parameters:
    cascade, sampler, amounts, work = Cascade(model), training.sampler(model), training.amounts, training.work
    passes = [
        Pass(index, in_video=left == 1)
        for index, level in enumerate(training.plan.levels)
        for left in range(level.passes, 0, -1)
    ]
    for index, step in enumerate(passes if training.plan.refined else ()):
        name = f"Pass {index + 1} of {len(passes)}"
        residuals = collect_residuals(
            f"{name}: samples", cascade, passes[: index + 1], sampler, amounts.pass_samples, work
        )
        correction = fit_correction(f"{name}: correction", residuals, amounts.hidden_units, work)
        passes[index] = copy.replace(step, correction=correction)
        del residuals  # before the next pass's take as much memory again
    return model.with_all(Pass, *passes)


def confidence_step(model: Parameters, training: Training) -> Parameters:
    work, count = training.work, training.amounts.confidence_samples
    background = find_background("Background", training.scenes, None, 2, work)
    for detector in model.all(BoostedDetector):
        background += find_background("False alarms", training.scenes, detector, 8, work)
    rejector, head = train_confidence(Cascade(model), training.sampler(model), background, count, work)
    return model.with_all(EarlyRejector, rejector).with_all(ConfidenceHead, head)


def covariance_step(model: Parameters, training: Training) -> Parameters:
    matrix = error_covariance(Cascade(model), training.sampler(model), training.work)
    return model.with_all(ErrorCovariance, ErrorCovariance(matrix))


def adapt_corrections_step(model: Parameters, training: Training) -> Parameters:
    """Refit the output of each correction with the base's as the prior, since the base's data is not at hand."""
    cascade, sampler, passes = Cascade(model), training.sampler(model, weighted=False), model.all(Pass)
    faces = len(training.shapes)
    count = max(int(training.settings.effort * min(1000 + 20 * faces, 10_000)), 50)
    for index, step in enumerate(passes):
        if step.correction is None:
            raise FacetrailError("the base model was trained with the paper's method, and has no corrections to adapt")
        name = f"Pass {index + 1} of {len(passes)}"
        residuals = collect_residuals(name, cascade, passes[: index + 1], sampler, count, training.work)
        correction = refit_correction(step.correction, residuals, max(BASE_FACES / faces, MOST_SHARE))
        passes[index] = copy.replace(step, correction=correction)
    return model.with_all(Pass, *passes)


STEPS = (shape_step, detector_step, levels_step, corrections_step, confidence_step, covariance_step)
ADAPTING_STEPS = (adapt_corrections_step,)


def train(
    labels: Labels,
    settings: Settings | None = None,
    *,
    base: Model | None = None,
    steps: Sequence[Step] | None = None,
    progress: Progress | None = None,
) -> Model:
    """Train a model, or adapt `base` to the labels. The labels' scheme is complete (see `complete_scheme`).

    With `steps`, only those are run, as in `train(labels, base=model, steps=[confidence_step])`.
    """
    settings = settings or Settings()
    if base and steps is None and (settings.method != "default" or settings.detector is not None):
        raise FacetrailError("with a base model, the method and the detector cannot be chosen: they are the base's")
    if base and labels.scheme.points != base.scheme.points:
        raise FacetrailError(f"the labels' points ({labels.scheme.name}) are not the base model's ({base.scheme.name})")
    training = Training(labels, settings, base, Work(settings.seed, progress or (lambda step, done, total: None)))
    model = base.parameters if base else Parameters(labels.scheme, mirrored=training.mirror and training.plan.refined)
    for step in steps or (ADAPTING_STEPS if base else STEPS):
        model = step(model, training)
    record = asdict(settings) | {"faces": len(training.shapes), "mirror": training.mirror}
    record |= (
        {"base": base.digest, "base_settings": base.settings}
        if base
        else {"detector": bool(model.all(BoostedDetector))}
    )
    return Model(copy.replace(model, settings=record))

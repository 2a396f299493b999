"""From labels to a model: a list of steps, each of which replaces some of its components."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property

import numpy as np

from facetrail.align.cascade import Cascade
from facetrail.align.model import Model
from facetrail.errors import FacetrailError
from facetrail.model.face import Points
from facetrail.model.parameters import (
    BoostedDetector,
    ConfidenceHead,
    EarlyRejector,
    ErrorCovariance,
    Level,
    Parameters,
    Pass,
    ProposalNetwork,
)
from facetrail.model.shape import ShapeModel
from facetrail_training.augmentation import Sampler
from facetrail_training.confidence import Outcomes, adapt_confidence, collect_outcomes, train_confidence
from facetrail_training.corrections import collect_residuals, error_covariance, fit_correction, refit_correction
from facetrail_training.detector import (
    Background,
    Scene,
    find_background,
    proposed_share,
    read_scenes,
    scan_with,
    scan_with_network,
    train_detector,
)
from facetrail_training.examples import Example, boxed_examples, cut_examples, cut_out, example_weights, fills_pictures
from facetrail_training.labels.labelled import Labels
from facetrail_training.levels import train_level
from facetrail_training.settings import Settings, amounts_for, plan_for
from facetrail_training.shape import fill_unlabelled, learn_shape, procrustes_mean
from facetrail_training.work import Progress, Work

BASE_FACES = 40  # in adapting, what the base model knows counts as much as this many new faces
MOST_SHARE = 1.0  # but never less than the new faces together, which may all show one person
PROPOSED = 0.95  # the share of the new faces that a base must propose, to need no further detector
MARKED = 3.0  # for the confidence, sets that mark covered points are drawn this many times as often


class Training:
    """What the steps share: the labels, cut into examples, and the settings."""

    def __init__(
        self, labels: Labels, settings: Settings, base: Model | None, work: Work, adapting: bool = False
    ) -> None:
        self.labels, self.settings, self.work, self.plan = (
            labels,
            settings,
            work,
            plan_for(settings.method, len(labels.faces)),
        )
        self.scheme, self.size = (
            (base or labels).scheme,
            [level.size for level in self.plan.levels if level.in_video][-1],
        )
        self.adapting = adapting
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

    def sampler(self, model: Parameters, level: int = 0, marked: float = 1.0, size: int | None = None) -> Sampler:
        """For this `level`. Sets that mark covered points count `marked` times. A smaller `size` is quicker."""
        mean, weights = model.one(ShapeModel).mean, np.ones(len(self.shapes))
        if self.plan.refined and not self.adapting:
            weights = example_weights(self.labels, self.shapes, mean, min(level / 2, 1))
            weights *= [marked if example.quality.marks_covered else 1 for example in self.examples]
        return self.sampler_of(self.examples, mean, weights, size, self.plan.levels[level].clean)

    def sampler_of(
        self,
        examples: list[Example],
        mean: Points,
        weights: np.ndarray | None = None,
        size: int | None = None,
        clean: float = 0.0,
    ) -> Sampler:
        examples = [cut_out(example, size) for example in examples] if size else examples
        weights = np.ones(len(examples)) if weights is None else weights
        return Sampler(examples, weights, self.scheme, mean, size or self.size, self.mirror, self.plan.refined, clean)

    def boxed(self, model: Parameters) -> list[Example]:
        return boxed_examples(self.labels, model.one(ShapeModel).mean, self.size, self.work)

    def false_alarms(self, model: Parameters, scenes: list[Scene], each: int) -> Background:
        scans = [scan_with(detector) for detector in model.all(BoostedDetector)]
        scans += [scan_with_network(network, model.one(ShapeModel)) for network in model.all(ProposalNetwork)]
        return [found for scan in scans for found in find_background("False alarms", scenes, scan, each, self.work)]

    def outcomes(self, model: Parameters, count: int) -> Outcomes:
        background = find_background("Background", self.scenes, None, 2, self.work)
        background += self.false_alarms(model, self.scenes, 8)
        boxed = self.sampler_of(examples, model.one(ShapeModel).mean) if (examples := self.boxed(model)) else None
        return collect_outcomes(Cascade(model), self.sampler(model, marked=MARKED), boxed, background, count, self.work)

    @property
    def adapting_samples(self) -> int:
        return max(int(self.settings.effort * min(1000 + 20 * len(self.shapes), 10_000)), 50)

    @property
    def prior(self) -> float:
        """In adapting, what the base model knows, against the new faces together."""
        return max(BASE_FACES / len(self.shapes), MOST_SHARE)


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
    shape, plan, count = model.one(ShapeModel), training.plan, training.amounts.level_samples
    searched = (*training.scheme.hints.levels, range(len(training.scheme)))
    levels = []
    for index, level in enumerate(plan.levels):
        sampler, points = training.sampler(model, index), np.array(searched[min(index, 2)])
        levels.append(train_level(f"Level {index + 1}", shape, sampler, points, level, plan, count, training.work))
    return model.with_all(Level, *levels)


def corrections_step(model: Parameters, training: Training) -> Parameters:
    cascade, amounts, work = Cascade(model), training.amounts, training.work
    passes = [
        Pass(index, in_video=level.in_video and left == 1, averaged=level.averaged)
        for index, level in enumerate(training.plan.levels[: len(cascade.searches)])
        for left in range(level.passes, 0, -1)
    ]
    for index, step in enumerate(passes if training.plan.refined else ()):
        name, sampler = f"Pass {index + 1} of {len(passes)}", training.sampler(model, step.level)
        residuals = collect_residuals(
            f"{name}: samples", cascade, passes[: index + 1], sampler, amounts.pass_samples, work
        )
        depth = training.plan.levels[step.level].depth
        correction = fit_correction(f"{name}: correction", residuals, amounts.hidden_units, depth, work)
        passes[index] = copy.replace(step, correction=correction)
        del residuals  # before the next pass's take as much memory again
    return model.with_all(Pass, *passes)


def confidence_step(model: Parameters, training: Training) -> Parameters:
    rejector, head = train_confidence(training.outcomes(model, training.amounts.confidence_samples), training.work)
    return model.with_all(EarlyRejector, rejector).with_all(ConfidenceHead, head)


def covariance_step(model: Parameters, training: Training) -> Parameters:
    matrix = error_covariance(Cascade(model), training.sampler(model), training.work)
    return model.with_all(ErrorCovariance, ErrorCovariance(matrix))


def adapt_corrections_step(model: Parameters, training: Training) -> Parameters:
    """Refit the output of each correction with the base's as the prior, since the base's data is not at hand."""
    cascade, sampler, passes = Cascade(model), training.sampler(model), model.all(Pass)
    for index, step in enumerate(passes):
        if step.correction is None:
            raise FacetrailError("the base model was trained with the paper's method, and has no corrections to adapt")
        name = f"Pass {index + 1} of {len(passes)}"
        residuals = collect_residuals(
            name, cascade, passes[: index + 1], sampler, training.adapting_samples, training.work
        )
        correction = refit_correction(step.correction, residuals, training.prior)
        passes[index] = copy.replace(step, correction=correction)
    return model.with_all(Pass, *passes)


def adapt_detector_step(model: Parameters, training: Training) -> Parameters:
    """Add a boosted detector of the new faces, unless the base proposes them already: each proposer costs a scan."""
    base = Model(model)
    if (
        not base.has_detector
        or proposed_share(base, training.examples[:: len(training.examples) // 200 + 1]) >= PROPOSED
    ):
        return model
    count = training.amounts.detector_samples
    detector = train_detector(training.sampler(model), training.scenes, training.plan.channels, count, training.work)
    return model.with_all(BoostedDetector, *model.all(BoostedDetector), detector)


def adapt_confidence_step(model: Parameters, training: Training) -> Parameters:
    outcomes = training.outcomes(model, 2 * training.adapting_samples)
    rejector, head = adapt_confidence(Cascade(model), outcomes, training.prior)
    return model.with_all(EarlyRejector, rejector).with_all(ConfidenceHead, head)


STEPS = (shape_step, detector_step, levels_step, corrections_step, confidence_step, covariance_step)
ADAPTING_STEPS = (adapt_corrections_step, adapt_detector_step, adapt_confidence_step)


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
    training = Training(
        labels, settings, base, Work(settings.seed, progress or (lambda *_: None)), bool(base) and not steps
    )
    model = base.parameters if base else Parameters(labels.scheme, mirrored=training.mirror and training.plan.refined)
    for step in steps or (ADAPTING_STEPS if base else STEPS):
        model = step(model, training)
    record = asdict(settings) | {"faces": len(training.shapes), "mirror": training.mirror}
    record |= {"base": base.digest, "base_settings": base.settings} if base else {"detector": Model(model).has_detector}
    return Model(copy.replace(model, settings=record))

"""Adapting a trained model to a few faces, without the data that it was trained on."""

from dataclasses import asdict, replace

import numpy as np

from facetrail.align.correction import project
from facetrail.align.model import Model
from facetrail.errors import FacetrailError
from facetrail.model.regression import Regression
from facetrail_training.corrections import Mistakes, collect_mistakes
from facetrail_training.examples import cut_examples
from facetrail_training.labels.labelled import Labels
from facetrail_training.regression import quantised
from facetrail_training.settings import Settings
from facetrail_training.shape import fill_unlabelled
from facetrail_training.views import Views
from facetrail_training.work import Work

BASE_FACES = 40  # what the base model knows counts as much as this many new faces
MOST_SHARE = 1.0  # but never less than the new faces together, which may all show one person


def adapt(base: Model, labels: Labels, settings: Settings, work: Work) -> Model:
    """Keep the classifiers, and refit the output of each correction with the base's as the prior."""
    parameters, shape = base.parameters, base.shape
    if labels.scheme.points != base.scheme.points:
        raise FacetrailError(f"the labels' points ({labels.scheme.name}) are not the base model's ({base.scheme.name})")
    if not all(step.correction for step in parameters.passes):
        raise FacetrailError("the base model was trained with the paper's method, and has no corrections to adapt")
    covariance = shape.modes.T * shape.deviations**2 @ shape.modes
    shapes = fill_unlabelled(labels.shapes, shape.mean, covariance)
    size = parameters.levels[-1].size
    examples, _ = cut_examples(labels, shapes, size, work)
    views = Views(examples, np.ones(len(examples)), base.scheme, size, settings.mirror, augment=True)
    count = max(int(settings.effort * min(1000 + 20 * len(shapes), 10_000)), 50)

    passes = list(parameters.passes)
    for index, step in enumerate(passes):
        assert step.correction is not None
        name = f"Pass {index + 1} of {len(passes)}"
        mistakes = collect_mistakes(name, shape, base.aligner.searches, passes[: index + 1], views.draw, count, work)
        passes[index] = replace(
            step, correction=refit(step.correction, mistakes, max(BASE_FACES / len(shapes), MOST_SHARE))
        )
    record = asdict(settings) | {"faces": len(shapes), "base": base.digest, "base_settings": base.settings}
    return Model(replace(parameters, passes=tuple(passes), settings=record))


def refit(correction: Regression, mistakes: Mistakes, prior: float) -> Regression:
    """Ridge regression whose penalty is how much the output would change on the base's own training faces."""
    projected = np.array([np.append(project(correction, row), 1) for row in mistakes.evidence], np.float64)
    layer = correction.output
    weights = np.column_stack([layer.weights * layer.scales[:, None], layer.biases])
    # An unlabelled point asks for no change.
    residuals = np.nan_to_num(mistakes.offsets.reshape(len(projected), -1) - projected @ weights.T)
    # A start that was lost says little about the labels.
    sizes = np.linalg.norm(residuals, axis=1)
    trusted = projected.T * np.minimum(np.median(sizes) / np.maximum(sizes, 1e-12), 1) / len(projected)
    root = correction.moments.astype(np.float64)
    penalty = prior * root.T @ root + 1e-6 * np.eye(len(root))
    weights += np.linalg.solve(trusted @ projected + penalty, trusted @ residuals).T
    return replace(correction, output=quantised(weights[:, :-1], weights[:, -1]))

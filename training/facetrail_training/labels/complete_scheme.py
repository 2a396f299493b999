"""Choosing anchors, an error normaliser and levels for a scheme that gives none."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facetrail.model.face import Points
from facetrail.model.scheme import TrainingHints
from facetrail.model.shape import align_to, transform
from facetrail_training.labels.labelled import Labels

ANCHORS = 6
FEWEST_SEARCHED = (12, 24)  # at the two coarser levels: fewer points hold a shape too loosely, and save little time


def complete_scheme(labels: Labels) -> Labels:
    """Fill what the scheme leaves empty with points that are spread over the mean shape."""
    scheme = labels.scheme
    if scheme.anchors and scheme.normaliser and scheme.hints.levels:
        return labels
    shapes = labels.shapes
    order = _spread_order(mean_shape(shapes), counts=np.isfinite(shapes[..., 0]).sum(axis=0))

    def first(count: int) -> tuple[int, ...]:
        return tuple(sorted(order[:count]))

    shares = (len(scheme) // 4, len(scheme) // 2)
    hints = TrainingHints(
        anchors=scheme.anchors or first(min(ANCHORS, max(2, len(scheme) // 2))),
        levels=scheme.hints.levels or tuple(first(max(pair)) for pair in zip(shares, FEWEST_SEARCHED, strict=True)),
    )
    return replace(labels, scheme=replace(scheme, normaliser=scheme.normaliser or first(2), hints=hints))


def mean_shape(shapes: NDArray[np.float64]) -> Points:
    """The mean of (faces, n, 2), each laid on the most fully labelled one. NaN for a point that none has."""
    labelled = np.isfinite(shapes[..., 0])
    fullest = labelled.sum(axis=1).argmax()
    usable = shapes[(labelled & labelled[fullest]).sum(axis=1) >= 2]
    aligned = np.array([transform(align_to(shape, shapes[fullest]), shape) for shape in usable])
    return np.ma.masked_invalid(aligned.reshape(-1, *shapes.shape[1:])).mean(axis=0).filled(np.nan)


def _spread_order(mean: Points, counts: NDArray[np.int64]) -> list[int]:
    """The two points furthest apart, then always the one furthest from those before it.

    Points that are often unlabelled come last, since a face without them could be neither started nor scored.
    """
    usual = counts >= 0.9 * np.sort(counts)[-2]
    distances = np.nan_to_num(np.linalg.norm(mean[:, None] - mean, axis=2))
    order = [int((distances * np.outer(usual, usual)).max(axis=1).argmax())]
    while len(order) < len(mean):
        merit = distances[order].min(axis=0) + usual * (distances.max() + 1)
        merit[order] = -1
        order.append(int(merit.argmax()))
    return order

"""Learning the shape model: Procrustes alignment, then principal components."""

import numpy as np
from numpy.typing import NDArray

from facetrail.model.face import Points, box_around
from facetrail.model.shape import ShapeModel, align_to, invert, pose_basis, scale_of, transform
from facetrail_training.labels.complete_scheme import mean_shape

Shapes = NDArray[np.float64]  # (faces, n, 2)

LABEL_NOISE = 0.004  # of the face's size; it regularises every regression from some points to others
FREEDOM = 0.006  # every mode may vary this much, so that a few faces do not make the model rigid


def upright(shapes: Shapes, mean: Points) -> Shapes:
    """Each shape in the frame of the mean."""
    return np.array([transform(invert(align_to(mean, shape)), shape) for shape in shapes])


def procrustes_mean(shapes: Shapes) -> Points:
    """Of size 1, and turned as the shapes are on average, which is how a start in a box stands."""
    mean = mean_shape(shapes)
    for _ in range(2):
        mean = np.nanmean(upright(shapes, mean), axis=0)
    turn = sum(matrix[:, :2] / scale_of(matrix) for matrix in (align_to(mean, shape) for shape in shapes))
    mean = mean @ np.transpose(turn)
    x, y, side, _ = box_around(mean)
    return (mean - (x, y)) / side - 0.5


def regress_from(known: NDArray[np.bool_], covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """The matrix that gives all coordinates' expected offsets from the `known` ones'."""
    among_known = covariance[known][:, known] + LABEL_NOISE**2 * np.eye(known.sum())
    return np.linalg.solve(among_known, covariance[known]).astype(np.float64)


def fill_unlabelled(shapes: Shapes, mean: Points, covariance: NDArray[np.float64] | None = None) -> Shapes:
    """Put each unlabelled point where the labelled ones make it most likely."""
    missing = np.isnan(shapes[..., 0])
    offsets = (upright(shapes, mean) - mean).reshape(len(shapes), -1)
    if covariance is None:
        whole = ~missing.any(axis=1)
        sample = np.nan_to_num(offsets[whole] if whole.sum() >= 10 else offsets)
        covariance = sample.T @ sample / len(sample)
    filled = shapes.copy()
    for pattern in np.unique(missing[missing.any(axis=1)], axis=0):
        known = np.repeat(~pattern, 2)
        regression = regress_from(known, covariance)
        for face in np.flatnonzero((missing == pattern).all(axis=1)):
            likely = mean + (offsets[face, known] @ regression).reshape(-1, 2)
            filled[face, pattern] = transform(align_to(mean, shapes[face]), likely)[pattern]
    return filled


def learn_shape(shapes: Shapes, anchors: tuple[int, ...], modes: int, usual_box: NDArray[np.float64]) -> ShapeModel:
    """`shapes` have no unlabelled points."""
    mean = procrustes_mean(shapes)
    offsets = (upright(shapes, mean) - mean).reshape(len(shapes), -1)
    pose = np.linalg.qr(pose_basis(mean).T)[0]
    free = np.eye(mean.size) - pose @ pose.T
    covariance = offsets.T @ offsets / len(shapes) + FREEDOM**2 * free
    variances, directions = np.linalg.eigh(covariance)
    kept = np.argsort(-variances)[: min(modes, mean.size - pose.shape[1])]

    chosen = list(anchors)
    by_anchors = np.array([transform(invert(align_to(mean[chosen], s[chosen])), s) - mean for s in shapes])
    inputs, outputs = by_anchors[:, chosen].reshape(len(shapes), -1), by_anchors.reshape(len(shapes), -1)
    ridge = len(shapes) * LABEL_NOISE**2 * np.eye(inputs.shape[1])
    from_anchors = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ outputs).astype(np.float64)
    return ShapeModel(mean, directions.T[kept].copy(), np.sqrt(variances[kept]), from_anchors, usual_box)

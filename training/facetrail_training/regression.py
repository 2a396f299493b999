"""Fitting a `Regression` by gradient descent (Adam)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from facetrail.align.bayes import Floats
from facetrail.align.correction import OUTLIER
from facetrail.jit import long_kernel
from facetrail.model.regression import Linear, Regression
from facetrail_training.work import Work

Gradient = Callable[[Floats, NDArray[np.int64]], Floats]  # of the loss, from the outputs for these rows

BATCH = 256
RATE = 2e-3
DECAY = 1.0  # of the weights, for each unit of rate
DROPOUT = 0.1  # of the evidence, so that no result leans on one landmark
LINEAR_SHARE = 0.25  # of the projections, which have no hinge


@long_kernel
def adam_step(weights: Floats, gradient: Floats, mean: Floats, square: Floats, rate: float, decay: float) -> None:
    step, keep = np.float32(rate), np.float32(1 - rate * decay)
    for i in range(len(weights)):
        mean[i] += np.float32(0.1) * (gradient[i] - mean[i])
        square[i] += np.float32(0.01) * (gradient[i] * gradient[i] + np.float32(1e-12) - square[i])
        weights[i] = keep * weights[i] - step * mean[i] / np.sqrt(square[i])


def quantised(weights: NDArray[np.floating], biases: NDArray[np.floating]) -> Linear:
    scales = np.maximum(np.abs(weights).max(axis=1), 1e-12) / 127
    whole = np.ascontiguousarray(np.rint(weights / scales[:, None]), np.int8)
    return Linear(whole, scales.astype(np.float32), biases.astype(np.float32))


def fit_regression(
    step: str,
    evidence: Floats,
    gradient: Gradient,
    outputs: int,
    projections: int,
    epochs: int,
    unit: float,
    work: Work,
) -> Regression:
    """`evidence`, (samples, inputs), is standardised in place. The result's outputs are `unit` times those trained."""
    rng, (samples, inputs) = work.rng(step), evidence.shape
    some = evidence[:: max(samples // 5000, 1)]
    centre, gain = some.mean(axis=0), np.reciprocal(np.maximum(some.std(axis=0), 1e-3))
    evidence -= centre
    evidence *= gain
    np.clip(evidence, -OUTLIER, OUTLIER, out=evidence)

    hinges = projections - int(LINEAR_SHARE * projections)
    first = rng.normal(0, 0.3 / inputs**0.5, (inputs, projections)).astype(np.float32)
    second = rng.normal(0, 0.3 / projections**0.5, (projections, outputs)).astype(np.float32)
    first_bias, second_bias = np.zeros(projections, np.float32), np.zeros(outputs, np.float32)
    parameters = [array.reshape(-1) for array in (first, second, first_bias, second_bias)]
    moments = [(np.zeros_like(array), np.zeros_like(array)) for array in parameters]
    floor = np.where(np.arange(projections) < hinges, 0, -np.inf).astype(np.float32)

    masks = ((rng.random((3 * BATCH, inputs)) >= DROPOUT) / (1 - DROPOUT)).astype(np.float32)
    batches = [
        rows for _ in range(epochs) for rows in np.array_split(rng.permutation(samples), max(samples // BATCH, 1))
    ]
    for done, rows in enumerate(batches):
        first_mask = rng.integers(BATCH)
        x = evidence[rows] * masks[first_mask : first_mask + len(rows)]
        hidden = np.maximum(x @ first + first_bias, floor)
        outer = gradient(hidden @ second + second_bias, rows)
        inner = (outer @ second.T) * (hidden > floor)
        rate = RATE * min((done + 1) / 50, 1) * (1 - done / len(batches))
        slopes = (x.T @ inner, hidden.T @ outer, inner.sum(axis=0), outer.sum(axis=0))
        for array, slope, (mean, square), decay in zip(
            parameters, slopes, moments, (DECAY, DECAY, 0.0, 0.0), strict=True
        ):
            adam_step(array, slope.reshape(-1), mean, square, rate, decay)
        if done % 20 == 0 or done + 1 == len(batches):
            work.progress(step, done + 1, len(batches))
    hidden = np.column_stack([np.maximum(some @ first + first_bias, floor), np.ones(len(some))])
    root = np.linalg.cholesky(hidden.T @ hidden / len(some) + 1e-4 * np.eye(projections + 1), upper=True)
    projection, output = quantised(first.T, first_bias), quantised(unit * second.T, unit * second_bias)
    return Regression(centre, gain, projection, hinges, output, np.ascontiguousarray(root, np.float16))

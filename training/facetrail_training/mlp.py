"""Fitting an `MLP` by gradient descent (Adam)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from facetrail.align.cascade import OUTLIER
from facetrail.jit import long_kernel
from facetrail.model.parameters import MLP, Linear
from facetrail.model.shape import Floats
from facetrail_training.work import Work

Gradient = Callable[[Floats, NDArray[np.int64]], Floats]  # of the loss, from the outputs for these rows

BATCH = 256
RATE = 2e-3
DECAY = 1.0  # of the weights, for each unit of rate
DROPOUT = 0.1  # of the features, so that no result leans on one landmark
LINEAR_SHARE = 0.25  # of the hidden_units, which have no ReLU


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


def fit_mlp(
    step: str,
    features: Floats,
    gradient: Gradient,
    outputs: int,
    hidden_units: int,
    epochs: int,
    unit: float,
    work: Work,
) -> MLP:
    """`features`, (samples, inputs), is standardised in place. The result's outputs are `unit` times those trained."""
    rng, (samples, inputs) = work.rng(step), features.shape
    some = features[:: max(samples // 5000, 1)]
    centre, gain = some.mean(axis=0), np.reciprocal(np.maximum(some.std(axis=0), 1e-3))
    features -= centre
    features *= gain
    np.clip(features, -OUTLIER, OUTLIER, out=features)

    relu_units = hidden_units - int(LINEAR_SHARE * hidden_units)
    first = rng.normal(0, 0.3 / inputs**0.5, (inputs, hidden_units)).astype(np.float32)
    second = rng.normal(0, 0.3 / hidden_units**0.5, (hidden_units, outputs)).astype(np.float32)
    first_bias, second_bias = np.zeros(hidden_units, np.float32), np.zeros(outputs, np.float32)
    parameters = [array.reshape(-1) for array in (first, second, first_bias, second_bias)]
    moments = [(np.zeros_like(array), np.zeros_like(array)) for array in parameters]
    floor = np.where(np.arange(hidden_units) < relu_units, 0, -np.inf).astype(np.float32)

    masks = ((rng.random((3 * BATCH, inputs)) >= DROPOUT) / (1 - DROPOUT)).astype(np.float32)
    batches = [
        rows for _ in range(epochs) for rows in np.array_split(rng.permutation(samples), max(samples // BATCH, 1))
    ]
    for done, rows in enumerate(batches):
        first_mask = rng.integers(BATCH)
        x = features[rows] * masks[first_mask : first_mask + len(rows)]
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
    root = np.linalg.cholesky(hidden.T @ hidden / len(some) + 1e-4 * np.eye(hidden_units + 1), upper=True)
    hidden_layer, output = quantised(first.T, first_bias), quantised(unit * second.T, unit * second_bias)
    return MLP(centre, gain, hidden_layer, relu_units, output, np.ascontiguousarray(root, np.float16))

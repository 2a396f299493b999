"""Fitting an `MLP` by gradient descent (Adam)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from facetrail.align.networks import OUTLIER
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


def output_weights(mlp: MLP) -> NDArray[np.float64]:
    """(outputs, hidden units + 1), with the biases last."""
    return np.column_stack([mlp.output.weights * mlp.output.scales[:, None], mlp.output.biases]).astype(np.float64)


def fit_mlp(
    step: str,
    features: Floats,
    gradient: Gradient,
    outputs: int,
    hidden_units: int,
    epochs: int,
    unit: float,
    work: Work,
    depth: int = 0,
) -> MLP:
    """`features`, (samples, inputs), is standardised in place. The result's outputs are `unit` times those trained.

    `depth` is the number of residual layers.
    """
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
    middle = rng.normal(0, 0.5 / hidden_units**0.5, (depth, hidden_units, hidden_units)).astype(np.float32)
    middle_bias = np.zeros((depth, hidden_units), np.float32)
    weights, biases = [first, second, *middle], [first_bias, second_bias, *middle_bias]
    parameters = [array.reshape(-1) for array in weights + biases]
    decays = [DECAY] * len(weights) + [0.0] * len(biases)
    moments = [(np.zeros_like(array), np.zeros_like(array)) for array in parameters]
    floor = np.where(np.arange(hidden_units) < relu_units, 0, -np.inf).astype(np.float32)

    def layers_of(x: Floats) -> list[Floats]:
        layers = [np.maximum(x @ first + first_bias, floor)]
        for matrix, bias in zip(middle, middle_bias, strict=True):
            layers.append(layers[-1] + np.maximum(layers[-1] @ matrix + bias, 0))
        return layers

    masks = ((rng.random((3 * BATCH, inputs)) >= DROPOUT) / (1 - DROPOUT)).astype(np.float32)
    batches = [
        rows for _ in range(epochs) for rows in np.array_split(rng.permutation(samples), max(samples // BATCH, 1))
    ]
    for done, rows in enumerate(batches):
        first_mask = rng.integers(BATCH)
        x = features[rows] * masks[first_mask : first_mask + len(rows)]
        layers = layers_of(x)
        outer = gradient(layers[-1] @ second + second_bias, rows)
        inner = outer @ second.T
        within: list[Floats] = []
        for index in reversed(range(depth)):
            within.insert(0, inner * (layers[index + 1] > layers[index]))
            inner += within[0] @ middle[index].T
        inner *= layers[0] > floor
        deltas = [inner, outer, *within]
        slopes = [given.T @ delta for given, delta in zip([x, layers[-1], *layers[:-1]], deltas, strict=True)]
        slopes += [delta.sum(axis=0) for delta in deltas]
        rate = RATE * min((done + 1) / 50, 1) * (1 - done / len(batches))
        for array, slope, (mean, square), decay in zip(parameters, slopes, moments, decays, strict=True):
            adam_step(array, slope.reshape(-1), mean, square, rate, decay)
        if done % 20 == 0 or done + 1 == len(batches):
            work.progress(step, done + 1, len(batches))
    hidden = np.column_stack([layers_of(some)[-1], np.ones(len(some))])
    root = np.linalg.cholesky(hidden.T @ hidden / len(some) + 1e-4 * np.eye(hidden_units + 1), upper=True)
    hidden_layer, output = quantised(first.T, first_bias), quantised(unit * second.T, unit * second_bias)
    residual = tuple(quantised(matrix.T, bias) for matrix, bias in zip(middle, middle_bias, strict=True))
    return MLP(centre, gain, hidden_layer, relu_units, output, np.ascontiguousarray(root, np.float16), residual)

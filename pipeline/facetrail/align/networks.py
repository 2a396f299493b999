"""Running a model's small neural networks: MLPs on the cascade's features, and convolutional ones on pixels."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from facetrail.align.vector import PIXEL_STEP, multiply_add
from facetrail.jit import kernel, long_kernel
from facetrail.model.parameters import CHANNEL_STEP, MLP, Convolution
from facetrail.model.shape import Floats

OUTLIER = 5.0  # standard deviations: features unlike any in training must not throw the shape far
STEPS = 64  # to a standard deviation, when features are rounded

Weights = NDArray[np.int8]


@long_kernel
def _hidden(
    features: Floats, centre: Floats, gain: Floats, weights: Weights, scales: Floats, biases: Floats, relu_units: int
) -> Floats:
    """In whole numbers, which the processor multiplies several times faster."""
    inputs, outputs = np.empty(len(features), np.int16), np.empty(len(weights), np.float32)
    for i in range(len(features)):
        standard = min(max((features[i] - centre[i]) * gain[i], np.float32(-OUTLIER)), np.float32(OUTLIER))
        inputs[i] = np.int32(np.rint(standard * np.float32(STEPS)))
    for j in range(len(weights)):
        whole = np.int32(0)
        for i in range(len(inputs)):
            whole = np.int32(whole + np.int32(weights[j, i]) * np.int32(inputs[i]))
        total = whole * scales[j] / STEPS + biases[j]
        outputs[j] = max(total, 0) if j < relu_units else total
    return outputs


@kernel
def _output(inputs: Floats, weights: Weights, scales: Floats, biases: Floats) -> Floats:
    outputs = np.empty(len(weights), np.float32)
    for j in range(len(weights)):
        total = np.float32(0)
        for i in range(len(inputs)):
            total += np.float32(weights[j, i]) * inputs[i]
        outputs[j] = total * scales[j] + biases[j]
    return outputs


@kernel
def _residual(inputs: Floats, weights: Weights, scales: Floats, biases: Floats) -> Floats:
    outputs = _output(inputs, weights, scales, biases)
    for j in range(len(outputs)):
        outputs[j] = inputs[j] + max(outputs[j], 0)
    return outputs


def hidden_units(mlp: MLP, features: Floats) -> Floats:
    layer = mlp.hidden
    units = _hidden(features, mlp.centre, mlp.gain, layer.weights, layer.scales, layer.biases, mlp.relu_units)
    for layer in mlp.residual:
        units = _residual(units, layer.weights, layer.scales, layer.biases)
    return units


def predict(mlp: MLP, features: Floats) -> Floats:
    layer = mlp.output
    return _output(hidden_units(mlp, features), layer.weights, layer.scales, layer.biases)


class Network:
    """Convolutions with ReLUs between them. The centre of output cell i lies at pixel `first` + i * `stride`."""

    def __init__(self, layers: Sequence[Convolution]) -> None:
        self.stride, self.first, self._layers = 1, 0.0, []
        for layer, after in zip(layers, [*layers[1:], None], strict=True):
            side = len(layer.weights)
            self.first += self.stride * ((side - 1) / 2 - layer.padding)
            self.stride *= layer.stride
            blocks = layer.weights.reshape(-1, len(layer.biases) // CHANNEL_STEP, CHANNEL_STEP).swapaxes(0, 1).copy()
            floor, border = (0.0, after.padding) if after else (-math.inf, 0)
            self._layers.append((blocks, layer.biases, side, layer.stride, floor, border))
        self.padding = layers[0].padding

    def __call__(self, pixels: Floats) -> Floats:
        """(rows, columns, outputs) from (height, width, 1), which has `padding` zeros on each side already."""
        for layer in self._layers:
            pixels = convolve(pixels, *layer)
        return pixels


@long_kernel
def convolve(maps: Floats, blocks: Floats, biases: Floats, side: int, stride: int, floor: float, border: int) -> Floats:
    """The result is cut off below `floor`, and has a `border` of zeros, which is the next layer's padding."""
    height, width, inputs = maps.shape
    rows, columns = max((height - side) // stride + 1, 0), max((width - side) // stride + 1, 0)
    result = np.zeros((rows + 2 * border, columns + 2 * border, len(biases)), np.float32)
    offsets, run = np.empty(side * side * inputs, np.int64), side * inputs
    for y in range(side):
        for i in range(run):
            offsets[y * run + i] = y * width * inputs + i
    starts, ends = np.zeros(PIXEL_STEP, np.int64), np.zeros(PIXEL_STEP, np.int64)
    sums, flat, least = np.empty((PIXEL_STEP, CHANNEL_STEP), np.float32), result.reshape(result.size), np.float32(floor)
    y = x = 0
    for first in range(0, rows * columns, PIXEL_STEP):
        count = min(rows * columns - first, PIXEL_STEP)
        for k in range(count):
            starts[k] = (y * width + x) * stride * inputs
            ends[k] = ((y + border) * (columns + 2 * border) + x + border) * len(biases)
            y, x = (y, x + 1) if x + 1 < columns else (y + 1, 0)
        for block in range(len(blocks)):
            multiply_add(maps, starts, offsets, blocks[block], sums)
            for k in range(count):
                for i in range(CHANNEL_STEP):
                    at = block * CHANNEL_STEP + i
                    flat[np.uint64(ends[k] + at)] = max(sums[k, i] + biases[np.uint64(at)], least)
    return result

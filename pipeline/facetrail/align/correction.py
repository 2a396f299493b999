"""What a pass has seen, as one vector, and the regressions that read it."""

import numpy as np
from numpy.typing import NDArray

from facetrail.align.bayes import Floats
from facetrail.align.peaks import SPREAD_X, SPREAD_Y, STRENGTH, XX, XY, YY, Peaks, X, Y
from facetrail.jit import kernel, long_kernel
from facetrail.model.face import Points
from facetrail.model.hierarchy import POINT_EVIDENCE
from facetrail.model.regression import Regression

OUTLIER = 5.0  # standard deviations: evidence unlike any in training must not throw the shape far
STEPS = 64  # to a standard deviation, when evidence is rounded

Weights = NDArray[np.int8]


@kernel
def gather_evidence(
    peaks: Peaks, points: NDArray[np.int64], start: Points, fitted: Points, parameters: Floats, context: Floats
) -> Floats:
    evidence = np.empty(POINT_EVIDENCE * len(points) + len(parameters) + len(context), np.float32)
    for i in range(len(points)):
        point, at = points[i], POINT_EVIDENCE * i
        x, y = peaks[i, X] - fitted[point, 0], peaks[i, Y] - fitted[point, 1]
        evidence[at], evidence[at + 1] = x, y
        evidence[at + 2] = peaks[i, XX] * x + peaks[i, XY] * y
        evidence[at + 3] = peaks[i, XY] * x + peaks[i, YY] * y
        evidence[at + 4], evidence[at + 5] = start[point, 0] - fitted[point, 0], start[point, 1] - fitted[point, 1]
        evidence[at + 6], evidence[at + 7], evidence[at + 8] = (
            peaks[i, SPREAD_X],
            peaks[i, SPREAD_Y],
            peaks[i, STRENGTH],
        )
    at = POINT_EVIDENCE * len(points)
    for i in range(len(parameters)):
        evidence[at + i] = parameters[i]
    for i in range(len(context)):
        evidence[at + len(parameters) + i] = context[i]
    return evidence


@long_kernel
def _project(
    evidence: Floats, centre: Floats, gain: Floats, weights: Weights, scales: Floats, biases: Floats, hinges: int
) -> Floats:
    """In whole numbers, which the processor multiplies several times faster."""
    inputs, outputs = np.empty(len(evidence), np.int16), np.empty(len(weights), np.float32)
    for i in range(len(evidence)):
        standard = min(max((evidence[i] - centre[i]) * gain[i], np.float32(-OUTLIER)), np.float32(OUTLIER))
        inputs[i] = np.int32(np.rint(standard * np.float32(STEPS)))
    for j in range(len(weights)):
        whole = np.int32(0)
        for i in range(len(inputs)):
            whole = np.int32(whole + np.int32(weights[j, i]) * np.int32(inputs[i]))
        total = whole * scales[j] / STEPS + biases[j]
        outputs[j] = max(total, 0) if j < hinges else total
    return outputs


@kernel
def _apply(inputs: Floats, weights: Weights, scales: Floats, biases: Floats) -> Floats:
    outputs = np.empty(len(weights), np.float32)
    for j in range(len(weights)):
        total = np.float32(0)
        for i in range(len(inputs)):
            total += np.float32(weights[j, i]) * inputs[i]
        outputs[j] = total * scales[j] + biases[j]
    return outputs


def project(regression: Regression, evidence: Floats) -> Floats:
    layer = regression.projection
    return _project(
        evidence, regression.centre, regression.gain, layer.weights, layer.scales, layer.biases, regression.hinges
    )


def regress(regression: Regression, evidence: Floats) -> Floats:
    layer = regression.output
    return _apply(project(regression, evidence), layer.weights, layer.scales, layer.biases)

"""What a pass has seen, as one vector, and the regressions that read it."""

import numpy as np
from numpy.typing import NDArray

from facetrail.align.bayes import Floats
from facetrail.align.peaks import SPREAD_X, SPREAD_Y, STRENGTH, XX, XY, YY, Peaks, X, Y
from facetrail.jit import kernel
from facetrail.model.face import Points
from facetrail.model.hierarchy import POINT_EVIDENCE
from facetrail.model.regression import Regression

OUTLIER = 5.0  # standard deviations: evidence unlike any in training must not throw the shape far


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


@kernel
def standardise(evidence: Floats, centre: Floats, gain: Floats) -> Floats:
    standard = np.empty(len(evidence), np.float32)
    for i in range(len(evidence)):
        standard[i] = min(max((evidence[i] - centre[i]) * gain[i], np.float32(-OUTLIER)), np.float32(OUTLIER))
    return standard


@kernel
def apply_linear(inputs: Floats, weights: NDArray[np.int8], scales: Floats, biases: Floats, hinges: int) -> Floats:
    outputs = np.empty(len(weights), np.float32)
    for j in range(len(weights)):
        total = np.float32(0)
        for i in range(len(inputs)):
            total += np.float32(weights[j, i]) * inputs[i]
        total = total * scales[j] + biases[j]
        outputs[j] = max(total, np.float32(0)) if j < hinges else total
    return outputs


def project(regression: Regression, evidence: Floats) -> Floats:
    layer, inputs = regression.projection, standardise(evidence, regression.centre, regression.gain)
    return apply_linear(inputs, layer.weights, layer.scales, layer.biases, regression.hinges)


def regress(regression: Regression, evidence: Floats) -> Floats:
    layer = regression.output
    return apply_linear(project(regression, evidence), layer.weights, layer.scales, layer.biases, 0)

"""The regression that corrects a fit, or judges it, from the classifiers' evidence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facetrail.model.checks import require_array, require_int


@dataclass(frozen=True, eq=False)
class Linear:
    """scales * (weights @ x) + biases. With int8 weights a frame's regressions stay in the processor's cache."""

    weights: NDArray[np.int8]  # (outputs, inputs)
    scales: NDArray[np.float32]  # (outputs,)
    biases: NDArray[np.float32]  # (outputs,)

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.int8, (None, None))
        require_array("scales", self.scales, np.float32, (len(self.weights),))
        require_array("biases", self.biases, np.float32, (len(self.weights),))


@dataclass(frozen=True, eq=False)
class Regression:
    """Evidence is standardised and projected; the first `hinges` projections are cut off below zero, which lets
    the result depend on the pose and on what is covered; the outputs are linear in all the projections.
    """

    centre: NDArray[np.float32]  # (inputs,)
    gain: NDArray[np.float32]  # (inputs,)
    projection: Linear
    hinges: int
    output: Linear
    moments: NDArray[np.float16]  # R, where R'R is the mean outer product of (projections, 1) in training

    def __post_init__(self) -> None:
        projections, inputs = self.projection.weights.shape
        require_array("centre", self.centre, np.float32, (inputs,))
        require_array("gain", self.gain, np.float32, (inputs,))
        require_int("hinges", self.hinges, 0, projections)
        require_array("the output's weights", self.output.weights, np.int8, (None, projections))
        require_array("moments", self.moments, np.float16, (projections + 1, projections + 1))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of inputs and outputs."""
        return len(self.centre), len(self.output.weights)

"""The point distribution model of equation 3.1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facetrail.jit import kernel
from facetrail.model.checks import require, require_array
from facetrail.model.face import Box, Points, box_around
from facetrail.model.similarity import align_to, invert, transform


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Shapes are flattened as x0, y0, x1, ..., in the frame of the mean, whose box has side 1 and centre 0, 0."""

    mean: Points
    modes: NDArray[np.float64]  # (k, 2n), orthonormal, and orthogonal to the similarity transforms of the mean
    deviations: NDArray[np.float64]  # (k,), the standard deviation along each mode
    from_anchors: NDArray[np.float64]  # (2 anchors, 2n): the anchors' offsets from the mean give all the offsets
    usual_box: NDArray[np.float64]  # where the object lies in a picture: centre / picture's size, side / its diagonal

    def __post_init__(self) -> None:
        require_array("the mean shape", self.mean, np.float64, (None, 2))
        require(len(self.mean) >= 2 and abs(box_around(self.mean)[2] - 1) < 1e-3, "the mean shape's size must be 1")
        require_array("modes", self.modes, np.float64, (None, self.mean.size))
        require_array("deviations", self.deviations, np.float64, (len(self.modes),))
        require_array("the anchors' regression", self.from_anchors, np.float64, (None, self.mean.size))
        require_array("the usual box", self.usual_box, np.float64, (3,))
        require(self.usual_box[2] > 0, "the usual box is empty")

    def project(self, points: Points, modes: int) -> Points:
        """The nearest shape that the first `modes` modes can make, in the frame of `points`."""
        if points.shape != self.mean.shape:
            raise ValueError(f"expected points of shape {self.mean.shape}, not {points.shape}")
        return _project(self.mean, self.modes[:modes], points)

    def start_in_box(self, box: Box) -> Points:
        x, y, width, height = box
        return self.mean * (width + height) / 2 + (x + width / 2, y + height / 2)

    def start_from_anchors(self, indices: tuple[int, ...], anchors: Points) -> Points:
        mean = self.mean[list(indices)]
        to_picture = align_to(mean, anchors)
        offsets = (transform(invert(to_picture), anchors) - mean).ravel()
        return transform(to_picture, self.mean + (offsets @ self.from_anchors).reshape(-1, 2))

    def start_in_picture(self, width: int, height: int) -> Points:
        x, y, side = self.usual_box
        return self.mean * side * np.hypot(width, height) + (x * width, y * height)


@kernel
def _project(mean: Points, modes: NDArray[np.float64], points: Points) -> Points:
    to_picture = align_to(mean, points)
    upright, plain = transform(invert(to_picture), points), mean.copy()
    for mode in modes:
        weight = 0.0
        for i in range(len(mean)):
            weight += mode[2 * i] * (upright[i, 0] - mean[i, 0]) + mode[2 * i + 1] * (upright[i, 1] - mean[i, 1])
        for i in range(len(mean)):
            plain[i, 0] += weight * mode[2 * i]
            plain[i, 1] += weight * mode[2 * i + 1]
    return transform(to_picture, plain)

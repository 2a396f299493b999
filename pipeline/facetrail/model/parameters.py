"""Everything that training learns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetrail.model.checks import require, require_array, require_int
from facetrail.model.classifiers import Detector
from facetrail.model.hierarchy import Level, Pass
from facetrail.model.regression import Regression
from facetrail.model.scheme import Scheme
from facetrail.model.shape import ShapeModel


@dataclass(frozen=True, eq=False)
class Parameters:
    scheme: Scheme
    settings: dict[str, Any]  # how it was trained; a record that nothing reads
    shape: ShapeModel
    levels: tuple[Level, ...]
    passes: tuple[Pass, ...]
    screen: Regression  # the first pass's evidence -> log-odds that the others will end on a face
    judge: Regression  # the video passes' evidence -> log-odds that the face is well fitted, then that each point is
    error_covariance: NDArray[np.float32]  # (2n, 2n), of a finished fit: how pinning one point should move the others
    mirrored: bool = False  # whether a picture is also fitted as its mirror image
    detector: Detector | None = None

    def __post_init__(self) -> None:
        count = len(self.scheme)
        require(len(self.shape.mean) == count, "the shape model does not match the scheme")
        require(len(self.shape.from_anchors) == 2 * len(self.scheme.anchors), "the anchors do not match the scheme")
        require_array("the error covariance", self.error_covariance, np.float32, (2 * count, 2 * count))
        require(not self.mirrored or len(self.scheme.mirror), "the scheme has no mirror pairs")
        for level in self.levels:
            require((level.points >= 0) & (level.points < count), "a level searches an unknown point")
            require(level.modes <= len(self.shape.modes), "a level uses more modes than the shape model has")
        require_int("the number of passes", len(self.passes), 1, 64)
        for step in self.passes:
            require_int("a pass's level", step.level, 0, len(self.levels) - 1)
        seen = [self.levels[step.level].evidence_size for step in self.passes]
        for step, inputs in zip(self.passes, seen, strict=True):
            require(not step.correction or step.correction.shape == (inputs, 2 * count), "a correction's size is wrong")
        gathered = sum(inputs for step, inputs in zip(self.passes, seen, strict=True) if step.in_video)
        require(self.passes[-1].in_video, "the last pass is not made in video")
        require(self.screen.shape == (seen[0], 1), "the screen's size is wrong")
        require(self.judge.shape == (gathered, 1 + count), "the judge's size is wrong")

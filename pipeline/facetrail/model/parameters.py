"""Everything that training learns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetrail.model.checks import require, require_array, require_int
from facetrail.model.classifiers import Detector
from facetrail.model.hierarchy import Level, Pass
from facetrail.model.scheme import Scheme
from facetrail.model.shape import ShapeModel


@dataclass(frozen=True, eq=False)
class Parameters:
    scheme: Scheme
    settings: dict[str, Any]  # how it was trained; a record that nothing reads
    shape: ShapeModel
    levels: tuple[Level, ...]
    passes: tuple[Pass, ...]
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
        gathered = 0
        for step in self.passes:
            require_int("a pass's level", step.level, 0, len(self.levels) - 1)
            seen = self.levels[step.level].evidence_size
            gathered += seen * step.in_video
            require(step.in_video or step.judge is None, "a pass that is not made in video has a judge")
            for regression, shape in ((step.correction, (seen, 2 * count)), (step.judge, (gathered, 1 + count))):
                require(regression is None or regression.shape == shape, "a regression has the wrong size")
        require(self.passes[-1].judge is not None, "the last pass gives no confidence")

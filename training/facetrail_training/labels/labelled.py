"""Labels: points that a person placed or accepted, as opposed to a model's predictions."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facetrail.model.face import Box, Points
from facetrail.model.scheme import Scheme


@dataclass(frozen=True, eq=False)
class LabelledFace:
    """`points` is NaN where unlabelled. `hidden`, (n,), marks points that are placed but covered."""

    points: Points
    hidden: NDArray[np.bool_]

    @classmethod
    def visible(cls, points: Points) -> LabelledFace:
        return cls(points, np.zeros(len(points), bool))

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.points[:, 0])

    @property
    def is_covered(self) -> bool:
        return bool(self.hidden[self.labelled].all())


@dataclass(frozen=True)
class Quality:
    """What a set's labels are worth beside those of other sets."""

    weight: float = 1.0  # how often its faces are drawn for finding faces and for the coarsest level
    fine_weight: float = 1.0  # and for the finest level
    marks_covered: bool = True  # a point that is not marked as hidden is known to be visible
    boxes_faces: bool = False  # each region to ignore is one face, from the hairline to the chin


@dataclass(frozen=True, eq=False)
class LabelledPicture:
    path: Path
    faces: tuple[LabelledFace, ...]
    ignore: tuple[Box, ...] = ()  # faces without labels: neither examples nor background
    exhaustive: bool = True  # every face is labelled or ignored, so the rest may serve as background
    size: tuple[int, int] | None = None  # width and height, if known
    quality: Quality = Quality()


@dataclass(frozen=True, eq=False)
class Labels:
    scheme: Scheme
    pictures: tuple[LabelledPicture, ...]

    @property
    def faces(self) -> list[LabelledFace]:
        return [face for picture in self.pictures for face in picture.faces]

    @property
    def shapes(self) -> NDArray[np.float64]:
        """Every face's points, (faces, n, 2)."""
        return np.array([face.points for face in self.faces], float).reshape(-1, len(self.scheme), 2)


def bounding_box(points: Points) -> Box:
    low, high = np.fmin.reduce(points), np.fmax.reduce(points)
    (x, y), (width, height) = low.tolist(), (high - low).round(6).tolist()
    return x, y, width, height

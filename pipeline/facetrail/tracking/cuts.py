"""Noticing that the scene has changed."""

from enum import IntEnum

import numpy as np

from facetrail.model.face import Image
from facetrail.tracking.appearance import Look, likeness, scene_look

# In units of 1 less the likeness of two frames.
SLIGHT, TOTAL = 0.12, 0.6  # never abrupt; always so
ABRUPT = 3.0  # between those, times the recent changes, which motion makes large
FADING = 0.9  # of the recent change, for each frame
NOTICEABLE, WIDESPREAD = 10, 0.4  # grey levels; the share of the picture that a cut changes by so many


class Change(IntEnum):
    NONE = 0
    JOLT = 1  # abrupt, in a part of the picture: a sudden movement, or a cut to someone else in the same room
    CUT = 2


class CutDetector:
    def __init__(self) -> None:
        self._scene: Look | None = None
        self._recent = 0.0

    def update(self, image: Image) -> Change:
        """The first frame is a cut."""
        before, self._scene = self._scene, scene_look(image)
        if before is None:
            return Change.CUT
        change, recent = 1 - likeness(before, self._scene), self._recent
        self._recent = max(change, FADING * recent)
        if change < min(max(ABRUPT * recent, SLIGHT), TOTAL):
            return Change.NONE
        changed = np.abs(before.astype(int) - self._scene) > NOTICEABLE
        return Change.CUT if changed.mean() > WIDESPREAD else Change.JOLT

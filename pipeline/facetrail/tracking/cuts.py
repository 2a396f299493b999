"""Noticing that the scene has changed."""

from facetrail.model.face import Image
from facetrail.tracking.appearance import Look, likeness, scene_look

# A change is 1 less the likeness of two frames.
SLIGHT, TOTAL = 0.12, 0.6  # never a cut; always one
ABRUPT = 3.0  # between those, a cut is this many times the recent changes, which motion makes large
FADING = 0.9  # of the recent change, for each frame


class CutDetector:
    def __init__(self) -> None:
        self._scene: Look | None = None
        self._recent = 0.0

    def is_cut(self, image: Image) -> bool:
        """The first frame is one."""
        before, self._scene = self._scene, scene_look(image)
        if before is None:
            return True
        change, recent = 1 - likeness(before, self._scene), self._recent
        self._recent = max(change, FADING * recent)
        return change > min(max(ABRUPT * recent, SLIGHT), TOTAL)

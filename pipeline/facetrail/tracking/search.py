"""Where and when to look for faces that are not being followed."""

import math

import cv2
import numpy as np

from facetrail.align.finding import Window
from facetrail.model.face import Box, Image
from facetrail.tracking.appearance import brightness

SWEEP = 0.92  # seconds in which the whole picture is searched at every size
THOROUGH_EVERY = 10  # sweeps
BAND = 9  # a band's height, in sizes of the smallest face that it is searched for
OVERLAP = 1.8  # in the same unit: the largest face of an octave is whole in one band or the next
SAMPLES_ACROSS = 6  # pixels across the smallest face in which a change is sought
NOISE = 8  # grey levels: a pixel that differs by no more has not changed
WIDEST = 3  # sizes around a lost face that are searched for it; the sweep covers the rest


def around(image: Image, box: Box, reach: float, min_face: float) -> Window:
    """Where a face that was in `box` may be now, if it moved by up to `reach` times its size."""
    x, y, side, _ = box
    margin = min(reach, WIDEST) * side
    left, top = max(int(x - margin), 0), max(int(y - margin), 0)
    right, bottom = min(int(x + side + margin), image.shape[1]), min(int(y + side + margin), image.shape[0])
    smallest = max(0.78 * side, min_face)
    return Window(left, top, right, bottom, smallest, 1.9 * smallest)


class Sweep:
    """Deals out a search of the whole picture over the frames of SWEEP seconds, again and again."""

    def __init__(self, width: int, height: int, min_face: float) -> None:
        self.areas = []
        size = min_face
        while (bands := round(height / (BAND * size))) > 1:
            step = (height - OVERLAP * size) / bands
            tops = (int(band * step) for band in range(bands))
            self.areas += [
                Window(0, top, width, min(math.ceil(top + step + OVERLAP * size), height), size, 2 * size)
                for top in tops
            ]
            size *= 2
        self.areas.append(Window(0, 0, width, height, size))
        self.cost = sum(area.cost for area in self.areas)
        self.done, self.credit = 0, 0.0
        self._searched: dict[Window, Image] = {}  # a few pixels of each area, as they were when last searched

    @property
    def thorough(self) -> bool:
        """Most sweeps are hasty; now and then one also finds the faces that are hard to see."""
        return self.done // len(self.areas) % THOROUGH_EVERY == THOROUGH_EVERY - 1

    def due(self, image: Image, seconds: float) -> list[Window]:
        """The areas to search in a frame that comes `seconds` after the last."""
        self.credit += min(seconds / SWEEP, 1) * self.cost
        areas: list[Window] = []
        thorough = self.thorough
        while self.credit > 0 and len(areas) < len(self.areas):
            areas.append(self.areas[self.done % len(self.areas)])
            self.credit -= areas[-1].cost
            self.done += 1
        return areas if thorough else [part for area in areas if (part := self._changed(image, area))]

    def forget(self) -> None:
        """The next sweep leaves nothing out."""
        self._searched.clear()

    def _changed(self, image: Image, area: Window) -> Window | None:
        """The columns of an area that have changed since its last search. Most cameras stand still."""
        if area.largest == math.inf:
            return area
        step = max(int(area.smallest / SAMPLES_ACROSS), 1)
        now = brightness(image)[area.top : area.bottom : step, ::step].copy()
        before = self._searched.setdefault(area, now)
        if before is now:
            return area
        columns = np.flatnonzero(np.count_nonzero(cv2.absdiff(now, before) > NOISE, axis=0) > 1)
        if not len(columns):
            return None
        first, end = int(columns[0]), int(columns[-1]) + 1
        before[:, first:end] = now[:, first:end]
        margin = int(area.largest)
        return area._replace(left=max(first * step - margin, 0), right=min(end * step + margin, area.right))

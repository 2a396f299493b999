"""Deciding where to search for faces: everywhere after a cut, around a face that was lost, and a part in each frame."""

import math
from collections import deque
from collections.abc import Sequence
from enum import IntEnum

import cv2
import numpy as np

from facetrail.align.finding import Window
from facetrail.align.model import Model
from facetrail.jit import kernel
from facetrail.model.face import DOUBTFUL, Box, Face, Image, Points, box_around

SWEEP = 0.92  # seconds in which the whole picture is searched at every size
SEARCH_TIME = 1.0  # seconds for which a lost face is expected back, and keeps its turn under `max_faces`
FLASH = 0.3  # seconds: an interruption this short, such as a flash or a broken frame, ends nothing
FLAT = 4.0  # grey levels: a picture with less contrast shows only noise


class Change(IntEnum):
    BLANK = 0  # the frame shows nothing
    NONE = 1
    PARTIAL = 2  # abrupt, in a part of the picture: a sudden movement, or a cut to someone else in the same room
    CUT = 3


class Searcher:
    """For frames of one size."""

    def __init__(self, model: Model, width: int, height: int, min_face: float) -> None:
        self.model, self.min_face, self.sweep = model, min_face, Sweep(width, height, min_face)

    def find(
        self,
        image: Image,
        interval: float,
        change: Change,
        known: Sequence[Points],
        lost: Sequence[tuple[Points, float]],
    ) -> list[Face]:
        """The faces other than the `known` ones, the largest first, in a frame `interval` seconds after the last.

        `lost` has each lost face's last points, and the seconds since then.
        """
        if change is Change.BLANK:
            return []
        faces: list[Face] = []
        taken = [box_around(points) for points in known]
        abrupt, cut = change > Change.NONE, change is Change.CUT

        def search(windows: list[Window], shapes: Sequence[Points] = (), dense: bool = False) -> None:
            found = self.model.find(
                image, windows, self.min_face, starts=shapes, taken=taken, known=known, dense=dense, exhaustive=cut
            )
            taken.extend(box_around(face.points) for face in found)
            faces.extend(face for face in found if face.confidence >= DOUBTFUL)

        if not self.model.has_detector:
            search([])
            return faces
        for points, seconds in lost:
            at_once = seconds < 1.5 * interval
            if at_once or _is_due(seconds, interval):
                near = self._around(image, box_around(points), seconds)
                window = Window.whole(image, near.smallest, near.largest) if at_once else near
                # The detector misses some faces that their last shape still finds.
                search([] if abrupt else [window], [points], dense=not at_once)
        dense = cut or self.sweep.dense
        if windows := [Window.whole(image, self.min_face)] if abrupt else self.sweep.due(image, interval):
            search(windows, dense=dense)
        if faces or any(seconds <= SEARCH_TIME for _, seconds in lost):
            self.sweep.forget()  # a face that stands still may be free to be taken now
        return sorted(faces, key=lambda face: -box_around(face.points)[2])

    def _around(self, image: Image, box: Box, seconds: float) -> Window:
        """Up to three face sizes each way, since the sweep covers the rest."""
        x, y, side, _ = box
        margin = min(1 + 9 * seconds, 3) * side
        left, top = max(int(x - margin), 0), max(int(y - margin), 0)
        right, bottom = min(int(x + side + margin), image.shape[1]), min(int(y + side + margin), image.shape[0])
        smallest = max(0.78 * side, self.min_face)
        return Window(left, top, right, bottom, smallest, 1.9 * smallest)


def _is_due(seconds: float, interval: float) -> bool:
    """A lost face is looked for whenever the time since it was seen has grown by a fifth."""
    return math.floor(math.log(seconds, 1.2)) > math.floor(math.log(seconds - interval, 1.2))


class Sweep:
    """Deals out a search of the whole picture over the frames of SWEEP seconds, again and again."""

    BAND = 9  # a band's height, in sizes of the smallest face that it is searched for
    OVERLAP = 1.8  # in the same unit: the largest face of an octave is whole in one band or the next
    DENSE_EVERY = 10  # sweeps

    def __init__(self, width: int, height: int, min_face: float) -> None:
        self.windows = []
        size = min_face
        while (bands := round(height / (self.BAND * size))) > 1:
            step = (height - self.OVERLAP * size) / bands
            tops = (int(band * step) for band in range(bands))
            self.windows += [
                Window(0, top, width, min(math.ceil(top + step + self.OVERLAP * size), height), size, 2 * size)
                for top in tops
            ]
            size *= 2
        self.windows.append(Window(0, 0, width, height, size))
        self.cost = sum(window.cost for window in self.windows)
        self.done, self.credit = 0, 0.0
        self._searched: dict[Window, Image] = {}  # a few pixels of each window, as they were when last searched

    @property
    def dense(self) -> bool:
        """Most sweeps are sparse; now and then one also finds the faces that are hard to see."""
        return self.done // len(self.windows) % self.DENSE_EVERY == self.DENSE_EVERY - 1

    def due(self, image: Image, seconds: float) -> list[Window]:
        """The windows to search in a frame that comes `seconds` after the last."""
        self.credit += min(seconds / SWEEP, 1) * self.cost
        windows: list[Window] = []
        dense = self.dense
        while self.credit > 0 and len(windows) < len(self.windows):
            windows.append(self.windows[self.done % len(self.windows)])
            self.credit -= windows[-1].cost
            self.done += 1
        return windows if dense else [part for window in windows if (part := self._changed(image, window))]

    def forget(self) -> None:
        """The next sweep leaves nothing out."""
        self._searched.clear()

    def _changed(self, image: Image, window: Window) -> Window | None:
        """The columns of a window that have changed since its last search. Most cameras stand still."""
        if window.largest == math.inf:
            return window
        step = max(int(window.smallest / 6), 1)  # six samples across the smallest face
        now = brightness(image)[window.top : window.bottom : step, ::step].copy()
        before = self._searched.setdefault(window, now)
        if before is now:
            return window
        columns = np.flatnonzero(np.count_nonzero(cv2.absdiff(now, before) > 2 * FLAT, axis=0) > 1)
        if not len(columns):
            return None
        first, end = int(columns[0]), int(columns[-1]) + 1
        before[:, first:end] = now[:, first:end]
        margin = int(window.largest)
        return window._replace(left=max(first * step - margin, 0), right=min(end * step + margin, window.right))


class CutDetector:
    """Compares a grid of 20 by 20 pixels in each frame with those of the last frames that showed something."""

    SLIGHT, TOTAL = 0.12, 0.6  # of 1 less their correlation: a change that is never abrupt, and one that always is
    WIDESPREAD = 0.4  # the share of the picture that a cut changes

    def __init__(self) -> None:
        self._scenes: deque[Image] = deque(maxlen=19)
        self._recent = self._blank_time = 0.0
        self._since_blend = math.inf

    @property
    def dissolving(self) -> bool:
        """Whether one picture is fading into another, or just has."""
        return self._since_blend <= FLASH

    def update(self, image: Image, interval: float) -> Change:
        """The first frame is a cut, and so is the first after a dissolve or a long time of blank ones."""
        grey = brightness(image)
        down, across = (max(length // 20, 1) for length in grey.shape)
        scene = grey[down // 2 :: down, across // 2 :: across].flatten()
        if _is_flat(scene) and _is_flat(grey[::4, ::4].flatten()):  # the grid can miss a small face before a plain wall
            self._blank_time += interval
            return Change.BLANK
        scenes, blank_time, self._blank_time = self._scenes, self._blank_time, 0.0
        scenes.append(scene)
        if len(scenes) == 1 or blank_time > FLASH:
            return Change.CUT
        was_dissolving = self.dissolving
        self._since_blend += interval
        for step in (1, 3, 9):  # frames, for dissolves from quick to slow
            if len(scenes) > 2 * step and _is_blend(scenes[-1 - 2 * step], scenes[-1 - step], scene):
                self._since_blend = 0.0
        before = scenes[-2]
        change, recent = 1 - correlation(before, scene), self._recent
        self._recent = max(change, 0.9 * recent)
        if change < min(max(3 * recent, self.SLIGHT), self.TOTAL):  # motion makes the recent changes large
            return Change.CUT if was_dissolving and not self.dissolving else Change.NONE
        changed = np.abs(before.astype(int) - scene) > 2.5 * FLAT
        return Change.CUT if changed.mean() > self.WIDESPREAD else Change.PARTIAL


def brightness(image: Image) -> Image:
    return image if image.ndim == 2 else image[..., 1]


def _is_flat(pixels: Image) -> bool:
    return bool(pixels[pixels.argmax()] - pixels[pixels.argmin()] <= 2 * FLAT)


@kernel
def _is_blend(first: Image, middle: Image, last: Image) -> bool:
    """Whether a part of the picture has changed, and most of it was halfway there in between, unlike what moves."""
    changed = halfway = 0
    for i in range(len(first)):
        a, b, c = np.float64(first[i]), np.float64(middle[i]), np.float64(last[i])
        if abs(c - a) > 2 * FLAT:
            changed, halfway = changed + 1, halfway + int(abs(c - a) > 3 * abs(2 * b - a - c))
    return halfway > max(0.08 * len(first), 0.6 * changed)


@kernel
def correlation(first: Image, second: Image) -> float:
    """Of two rows of pixels. A change of lighting leaves it near 1, and so does noise if both rows are flat."""
    count = min(len(first), len(second))
    a = b = aa = ab = bb = 0.0
    for i in range(count):
        u, v = np.float64(first[i]), np.float64(second[i])
        a, b, aa, ab, bb = a + u, b + v, aa + u * u, ab + u * v, bb + v * v
    floor = count * FLAT * FLAT
    return (ab - a * b / count + floor) / np.sqrt((aa - a * a / count + floor) * (bb - b * b / count + floor))

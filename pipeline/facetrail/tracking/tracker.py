"""Following every face from frame to frame, and deciding when and where to search for more."""

import math
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import ArrayLike

from facetrail.align.finding import Window
from facetrail.align.model import MIN_FACE, Model, checked_points, load_model
from facetrail.errors import FacetrailError
from facetrail.model.face import DOUBTFUL, Box, Face, Image, Points, box_around, checked_image, same_place
from facetrail.tracking.following import (
    REPLACED,
    UNCHANGED,
    Descriptor,
    Observation,
    Track,
    brightness,
    follow,
    similarity,
)
from facetrail.tracking.smoothing import CausalSmoother

CLEAR = 0.7  # the mean confidence of a face's points from which its descriptor can be trusted
MEMORY = 3.0  # seconds for which a lost face keeps its id
SEARCH_TIME = 1.0  # seconds for which a window around a lost face is searched
USUAL_INTERVAL = 1 / 30  # seconds, assumed between frames whose times are equal or unknown

SWEEP = 0.92  # seconds in which the whole picture is searched at every size
DENSE_EVERY = 10  # sweeps
BAND = 9  # a band's height, in sizes of the smallest face that it is searched for
OVERLAP = 1.8  # in the same unit: the largest face of an octave is whole in one band or the next
SAMPLES_ACROSS = 6  # pixels across the smallest face in which a change is sought
NOISE = 8  # grey levels: a pixel that differs by no more has not changed
WIDEST = 3  # sizes around a lost face that are searched for it; the sweep covers the rest

SCENE_GRID = 20  # pixels across and down in a scene's descriptor
# Cuts, in units of 1 less the similarity of two frames.
SLIGHT, TOTAL = 0.12, 0.6  # never abrupt; always so
ABRUPT = 3.0  # between those, times the recent changes, which motion makes large
FADING = 0.9  # of the recent change, for each frame
NOTICEABLE, WIDESPREAD = 10, 0.4  # grey levels; the share of the picture that a cut changes by so many


class Tracker:
    """Give `update` the frames of one video, in order or in reverse.

    With `max_faces`, the largest faces are taken and kept. `anchors` are the scheme's anchor points of a face in the
    first frame. `smooth` steadies the points from past frames alone.
    """

    def __init__(
        self,
        model: Model | None = None,
        max_faces: int | None = None,
        *,
        min_face: float = MIN_FACE,
        anchors: ArrayLike | None = None,
        smooth: bool = True,
    ) -> None:
        self.model = model or load_model()
        if max_faces is not None and max_faces < 1:
            raise FacetrailError(f"max_faces must be at least 1, not {max_faces}")
        self.model.check_min_face(min_face)
        self.max_faces, self.min_face = max_faces or math.inf, min_face
        self._anchors = None if anchors is None else checked_points("anchors", anchors, len(self.model.scheme.anchors))
        self._smoother = CausalSmoother() if smooth else None
        self._next_id = 0
        self._time, self._given_time = 0.0, math.nan
        self.reset()

    def reset(self) -> None:
        """Forget every face, and search the next frame afresh."""
        self._tracks: list[Track] = []
        self._size = (0, 0)

    def update(self, image: Image, time: float) -> list[Face]:
        """The faces in `image` (uint8, grey or RGB), by id. `time` is in seconds."""
        image = checked_image(image)
        elapsed = abs(time - self._given_time)
        interval = elapsed if elapsed > 0 else USUAL_INTERVAL
        self._time, self._given_time = self._time + min(interval, 2 * MEMORY), time
        self._take_size(image)
        change = self._follow_all(image, self._cuts.update(image))
        memory = 0 if change is Change.CUT else MEMORY
        self._tracks = [track for track in self._tracks if not track.lost or self._time - track.time < memory]
        if self._anchors is not None:
            self._start_from_anchors(image)
        if sum(not track.lost for track in self._tracks) < self.max_faces:
            self._admit(self._search(image, change, interval), image)

        faces = [track.last.face for track in self._tracks if not track.lost]
        return self._smoother.update(faces, self._time) if self._smoother else faces

    def settled_ids(self) -> dict[int, int]:
        """The final id of each id that `update` has given. Final ids count from 0 in order of first appearance."""
        return {given: given for given in range(self._next_id)}

    def trace_back(self, face: Face, earlier: Iterable[tuple[Image, float, Sequence[Face]]]) -> Iterator[Face]:
        """Follow a face that the last `update` found back in time, until it is lost or meets another.

        `earlier` gives the frames before that one, the newest first: the image, its time and the faces that it has.
        """
        last = next(track.last for track in self._tracks if track.last.face.id == face.id)
        for image, _, others in earlier:
            seen = follow(self.model, image, last) if image.shape[1::-1] == self._size else None
            if not seen or any(o.id == face.id or same_place(seen.box, box_around(o.points)) for o in others):
                return
            yield (last := seen).face

    def _take_size(self, image: Image) -> None:
        """A frame of another size than the last counts as a cut."""
        height, width = image.shape[:2]
        if (width, height) == self._size:
            return
        for track in self._tracks:
            track.rescale(width / self._size[0], height / self._size[1])
        self._size, self._sweep, self._cuts = (width, height), Sweep(width, height, self.min_face), CutDetector()

    def _recently_lost(self) -> list[Track]:
        return [track for track in self._tracks if track.lost and self._time - track.time <= SEARCH_TIME]

    def _follow_all(self, image: Image, change: Change) -> Change:
        """Returns what is left of `change`: a face that is unchanged shows that the scene is too."""
        followed = [track for track in self._tracks if not track.lost]
        least = UNCHANGED if change else REPLACED
        seen = {
            track: found
            for track in followed
            if (found := follow(self.model, image, track.last, track.expected_shift(self._time), least))
        }
        # Of two tracks on one face, the one that it resembles less is lost.
        for pair in combinations(list(seen), 2):
            if pair[0] in seen and pair[1] in seen and same_place(seen[pair[0]].box, seen[pair[1]].box):
                del seen[min(pair, key=lambda track: track.mean_similarity(seen[track]))]
        for track in followed:
            if track in seen:
                track.see(seen[track], self._time)
            else:
                track.lost, track.lost_abruptly = True, bool(change) and not seen
        return Change.NONE if seen else change

    def _start_from_anchors(self, image: Image) -> None:
        face, self._anchors = self.model.fit(image, anchors=self._anchors), None
        if face.confidence < DOUBTFUL:  # going on would track someone else in its place
            raise FacetrailError("the anchors are on no face that the model can fit: check their order and the frame")
        self._admit([face], image)

    def _search(self, image: Image, change: Change, interval: float) -> list[Face]:
        taken = [track.last.box for track in self._tracks if not track.lost]
        if not self.model.has_detector:
            return self.model.find(image, [], self.min_face, taken=taken)
        faces: list[Face] = []

        def search(windows: list[Window], shapes: Sequence[Points] = (), dense: bool = False) -> None:
            found = self.model.find(
                image, windows, self.min_face, starts=shapes, taken=taken, dense=dense, exhaustive=change is Change.CUT
            )
            taken.extend(box_around(face.points) for face in found)
            faces.extend(found)

        for track in self._recently_lost():
            if track.is_due(self._time):
                near = window_around(image, track.last.box, track.reach(self._time), self.min_face)
                at_once = track.searched <= track.time
                window = Window.whole(image, near.smallest, near.largest) if at_once else near
                # The detector misses faces that are turned or rolled; their last shape may still find them.
                search([] if change else [window], [track.last.face.points], dense=not at_once)
                track.searched = self._time
        dense = change is Change.CUT or self._sweep.dense
        if windows := [Window.whole(image, self.min_face)] if change else self._sweep.due(image, interval):
            search(windows, dense=dense)
        if faces or self._recently_lost():  # a face that stands still may be free to be taken now
            self._sweep.forget()
        return sorted(faces, key=lambda face: -box_around(face.points)[2])

    def _admit(self, faces: list[Face], image: Image) -> None:
        """Give each face, the largest first, the id of the lost track that matches it best, or a new one."""
        new = [Observation.of(face, image) for face in faces if face.confidence >= DOUBTFUL]
        matches = [
            (track.affinity(seen, self._time), track, seen) for seen in new for track in self._tracks if track.lost
        ]
        for affinity, track, seen in sorted(matches, key=lambda entry: -entry[0]):
            if affinity > 0 and track.lost and seen in new:
                track.see(seen.with_id(track.last.face.id), self._time)
                new.remove(seen)
        for seen in new:
            lost = self._recently_lost()
            if seen.face.point_confidence.mean() < CLEAR and any(t.could_be_at(seen.box, self._time) for t in lost):
                continue  # probably a lost face, too hidden to be recognised
            if len(self._tracks) >= self.max_faces:
                # A lost face holds its place for a while, so that the tracker does not jump to a bystander.
                holding = [t for t in lost if not (t.lost_abruptly and same_place(seen.box, t.last.box))]
                self._tracks = [track for track in self._tracks if not track.lost or track in holding]
            if len(self._tracks) < self.max_faces:
                self._tracks.append(Track.begin(seen.with_id(self._next_id), self._time))
                self._next_id += 1


def window_around(image: Image, box: Box, reach: float, min_face: float) -> Window:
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
        self.windows = []
        size = min_face
        while (bands := round(height / (BAND * size))) > 1:
            step = (height - OVERLAP * size) / bands
            tops = (int(band * step) for band in range(bands))
            self.windows += [
                Window(0, top, width, min(math.ceil(top + step + OVERLAP * size), height), size, 2 * size)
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
        return self.done // len(self.windows) % DENSE_EVERY == DENSE_EVERY - 1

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
        step = max(int(window.smallest / SAMPLES_ACROSS), 1)
        now = brightness(image)[window.top : window.bottom : step, ::step].copy()
        before = self._searched.setdefault(window, now)
        if before is now:
            return window
        columns = np.flatnonzero(np.count_nonzero(cv2.absdiff(now, before) > NOISE, axis=0) > 1)
        if not len(columns):
            return None
        first, end = int(columns[0]), int(columns[-1]) + 1
        before[:, first:end] = now[:, first:end]
        margin = int(window.largest)
        return window._replace(left=max(first * step - margin, 0), right=min(end * step + margin, window.right))


class Change(IntEnum):
    NONE = 0
    PARTIAL = 1  # abrupt, in a part of the picture: a sudden movement, or a cut to someone else in the same room
    CUT = 2


class CutDetector:
    def __init__(self) -> None:
        self._scene: Descriptor | None = None
        self._recent = 0.0

    def update(self, image: Image) -> Change:
        """The first frame is a cut."""
        before, self._scene = self._scene, scene_descriptor(image)
        if before is None:
            return Change.CUT
        change, recent = 1 - similarity(before, self._scene), self._recent
        self._recent = max(change, FADING * recent)
        if change < min(max(ABRUPT * recent, SLIGHT), TOTAL):
            return Change.NONE
        changed = np.abs(before.astype(int) - self._scene) > NOTICEABLE
        return Change.CUT if changed.mean() > WIDESPREAD else Change.PARTIAL


def scene_descriptor(image: Image) -> Descriptor:
    down, across = (max(length // SCENE_GRID, 1) for length in image.shape[:2])
    return brightness(image)[down // 2 :: down, across // 2 :: across].flatten()

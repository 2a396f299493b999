"""Following faces from frame to frame. `search` says where to look for more, and `identity` says whose they are."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, count

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facetrail.align.cascade import Cached
from facetrail.align.model import MIN_FACE, Model, checked_points, load_model
from facetrail.errors import FacetrailError
from facetrail.jit import kernel
from facetrail.model.face import DOUBTFUL, Box, Face, Image, Points, box_around, checked_image, same_place
from facetrail.tracking.appearance import Appearance
from facetrail.tracking.identity import People, Person, View
from facetrail.tracking.search import FLASH, SEARCH_TIME, Change, CutDetector, Searcher, brightness, correlation
from facetrail.tracking.smoothing import CausalSmoother

USUAL_INTERVAL = 1 / 30  # seconds, assumed between frames whose times are equal or unknown
COAST = 0.2  # seconds for which a face is expected to go on moving
FAR = 0.04  # face sizes, in x and y on average: a fit that ends this far from its start is made again
JUMP = 1.1  # face sizes: how far a face is sought that is not where it was expected
BLURRED, MOST_DOUBTS = 0.15, 2  # a face is followed through so many frames with as little confidence as this
REFITS = 2  # at most
RETURN_TIME = 6.0  # seconds for which a lost face's place is searched now and then: it may only be hidden
SOON, SELDOM = 0.19, 1.0  # seconds between two views of a face: while it is new or unfamiliar, and otherwise
FAMILIAR = 0.6  # the similarity with an earlier view
# Two faces whose pixels correlate less than CHANGED are usually two people's, and more than UNCHANGED hardly ever.
CHANGED, UNCHANGED = 0.7, 0.9


@lru_cache
def _triangles(points: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(points, size=(320, 3))


@kernel
def _places(points: Points, triangles: NDArray[np.int64], width: int, height: int) -> NDArray[np.int64]:
    places = np.empty((2, len(triangles)), np.int64)
    for i in range(len(triangles)):
        for axis in range(2):
            place = 0.5 * points[triangles[i, 0], axis] + 0.3 * points[triangles[i, 1], axis]
            place += 0.2 * points[triangles[i, 2], axis] + 0.5
            places[axis, i] = min(place, (height if axis else width) - 1) if place > 0 else 0
    return places


@dataclass(frozen=True, eq=False)
class Observation:
    """A face in one frame."""

    face: Face
    box: Box
    pixels: Image  # from fixed places between the landmarks: a cheap sign of whether the face has changed
    cached: Cached | None = None
    doubts: int = 0  # frames in a row, up to this one, in which the face was doubtful

    @classmethod
    def of(cls, face: Face, image: Image, cached: Cached | None = None, doubts: int = 0) -> Observation:
        places = _places(face.points, _triangles(len(face.points)), image.shape[1], image.shape[0])
        return cls(face, box_around(face.points), brightness(image)[places[1], places[0]], cached, doubts)


def follow(model: Model, image: Image, last: Observation, shift: ArrayLike = (0.0, 0.0)) -> Observation | None:
    """The face at the place of `last` in a neighbouring frame, earlier or later; None if there is none.

    `shift` is how far it is expected to have moved, in pixels.
    """
    face, cached = _fit_from(model, image, last, shift)
    if not face.confidence >= DOUBTFUL:
        face, cached = _fit_from(model, image, last, _block_match(image, last))
    doubts = 0 if face.confidence >= DOUBTFUL else last.doubts + 1
    return Observation.of(face, image, cached, doubts) if face.confidence >= BLURRED and doubts <= MOST_DOUBTS else None


def _block_match(image: Image, last: Observation) -> tuple[int, int]:
    """The shift at which the face's pixels recur best. It reaches much further than a fit does."""
    x, y = _places(last.face.points, _triangles(len(last.face.points)), image.shape[1], image.shape[0])
    steps = np.rint(np.linspace(-JUMP, JUMP, 23) * last.box[2]).astype(int)[:, None]
    rows, columns = (y + steps).clip(0, image.shape[0] - 1), (x + steps).clip(0, image.shape[1] - 1)
    differences = np.abs(brightness(image)[rows[:, None], columns] - last.pixels.astype(np.int16)).sum(axis=2)
    down, across = np.unravel_index(differences.argmin(), differences.shape)
    return steps[across, 0], steps[down, 0]


def _fit_from(model: Model, image: Image, last: Observation, shift: ArrayLike) -> tuple[Face, Cached | None]:
    start = np.add(last.face.points, shift)
    face, cached = model.cascade.follow(image, start, last.cached)
    for refit in range(REFITS):
        if abs(face.points - start).mean() <= FAR * last.box[2] and (face.confidence >= DOUBTFUL or refit):
            break
        face, cached = model.cascade.follow(image, start := face.points, cached)
    return face, cached


@dataclass(eq=False)
class Track:
    person: Person
    last: Observation
    time: float  # when it was last seen
    viewed: Observation  # as it was when last described
    view_time: float  # when a view last went into its gallery
    view_interval: float = SOON
    velocity: tuple[float, float] = (0.0, 0.0)  # pixels a second
    usual_change: float = 0.0  # of late, in 1 less the correlation of two frames
    reported: bool = False  # with `max_faces`, a face may be followed only to learn whose it is

    @property
    def lost(self) -> bool:
        return self.person.left is not None

    def expected_shift(self, time: float) -> tuple[float, float]:
        seconds = 0.7 * min(abs(time - self.time), COAST)  # a little short, since the face may be slowing
        return self.velocity[0] * seconds, self.velocity[1] * seconds

    def changes_abruptly(self, seen: Observation) -> bool:
        change, usual = 1 - correlation(seen.pixels, self.last.pixels), self.usual_change
        self.usual_change = max(change, 0.9 * usual)
        return change > min(max(2 * usual, 1 - UNCHANGED), 1 - CHANGED)

    def has_drifted(self, seen: Observation) -> bool:
        return correlation(seen.pixels, self.viewed.pixels) < CHANGED

    def move(self, seen: Observation, time: float) -> None:
        seconds, before, after = abs(time - self.time), self.last.box, seen.box
        growth = (after[2] - before[2]) / 2
        x, y = after[0] - before[0] + growth, after[1] - before[1] + growth
        self.velocity = (x / seconds, y / seconds) if 0 < seconds <= COAST else (0.0, 0.0)
        self.last, self.time = seen, time

    def lose(self) -> None:
        if not self.lost:
            self.person.left, self.person.place = self.time, self.last.box
            if self.reported:
                self.person.last_reported = self.time

    def rescale(self, x: float, y: float) -> None:
        """The frames have changed their size by these factors."""
        face = replace(self.last.face, points=self.last.face.points * (x, y))
        self.last, self.velocity = replace(self.last, face=face, box=box_around(face.points)), (0.0, 0.0)


class Tracker:
    """Give `update` the frames of one video, in order or in reverse.

    With `max_faces`, the largest faces are taken and kept. `anchors` are the scheme's anchor points of a face in the
    first frame, whose place among those is never given to another. `smooth` steadies the points from past frames alone.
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
        self._appearance = Appearance()
        self._people = People(distinctive=self._appearance.suits(self.model.shape.mean))
        self._frame, self._time, self._given_time = 0, 0.0, math.nan
        self.reset()

    def reset(self) -> None:
        """Forget every face, and search the next frame afresh."""
        for person in list(self._people.remembered):
            self._people.forget(person)
        self._tracks: list[Track] = []
        self._given_up: list[Track] = []  # lost for longer than SEARCH_TIME
        self._chosen: int | None = None  # the id of the face at the anchors
        self._size = (0, 0)

    def update(self, image: Image, time: float) -> list[Face]:
        """The faces in `image` (uint8, grey or RGB), by id. `time` is in seconds."""
        image = checked_image(image)
        elapsed = abs(time - self._given_time)
        interval = min(elapsed, 60) if elapsed > 0 else USUAL_INTERVAL
        self._frame, self._time, self._given_time = self._frame + 1, self._time + interval, time
        self._take_size(image)
        change = self._cuts.update(image, interval)
        viewed = self._follow_all(image, change)
        followed = [track for track in self._tracks if not track.lost]
        # A blend of two faces would lead from one person to the other, so the search waits until a dissolve is over.
        fading = self._cuts.dissolving and len(followed) < len(self._tracks)
        if (change > Change.NONE or fading) and not followed:
            self._people.cut()
        elif change > Change.NONE and followed and len(followed) == len(self._tracks):
            change = Change.NONE  # every face is still there, so the scene is the same
        if sum(track.reported for track in followed) < self.max_faces and not fading:
            begun = self._find_more(image, interval, change)
            if change > Change.NONE:
                self._release_places(begun, change)
            viewed += begun
        if viewed:
            self._people.recognise(viewed, self._time)
            self._tracks = [track for track in self._tracks if track.person in self._people.remembered]
        faces = [replace(track.last.face, id=self._people.id_of(track.person, self._frame)) for track in self._report()]
        faces.sort(key=lambda face: face.id)
        return self._smoother.update(faces, self._time) if self._smoother else faces

    def settled_ids(self) -> dict[int, int]:
        """The final id of each id that `update` has given. Final ids count from 0 in order of first appearance."""
        return self._people.settled_ids()

    def trace_back(self, face: Face, earlier: Iterable[tuple[Image, float, Sequence[Face]]]) -> Iterator[Face]:
        """Follow a face that the last `update` found back in time, until it is lost or meets another.

        `earlier` gives the frames before that one, the newest first: the image, its time and the faces that it has.
        """
        found = next(track for track in self._tracks if track.person.id == face.id)
        track = Track(found.person, found.last, self._given_time, found.last, self._time)
        for frame, (image, time, faces) in zip(count(self._frame - 1, -1), earlier):
            others = self._people.with_ids(other.id for other in faces)
            if track.person in others or image.shape[1::-1] != self._size:
                return
            seen = follow(self.model, image, track.last, track.expected_shift(time))
            if not seen or any(same_place(seen.box, box_around(other.points)) for other in faces):
                return
            if track.changes_abruptly(seen) or track.has_drifted(seen) or seen.doubts:
                track.viewed = seen
                if not track.person.gallery.admits(self._view(image, seen)):
                    return
            track.move(seen, time)
            self._people.meet(track.person, others)
            yield replace(seen.face, id=self._people.id_of(track.person, frame))

    def _take_size(self, image: Image) -> None:
        """A frame of another size than the last counts as a cut."""
        height, width = image.shape[:2]
        if (width, height) == self._size:
            return
        for track in self._tracks:
            track.rescale(width / self._size[0], height / self._size[1])
        self._size, self._cuts = (width, height), CutDetector()
        self._search = Searcher(self.model, width, height, self.min_face)

    def _view(self, image: Image, seen: Observation) -> View:
        if self._people.distinctive:
            descriptor = self._appearance.describe(image, seen.face.points)
        else:  # another kind of object, for which no descriptor has been learned
            centred = seen.pixels - seen.pixels.mean(dtype=np.float32)
            descriptor = centred / (np.linalg.norm(centred) + 1)
        return View(descriptor, float(seen.face.point_confidence.mean()), self._time)

    def _follow_all(self, image: Image, change: Change) -> list[Person]:
        """Move each track on, or lose it. Returns the people of whom a new view was taken."""
        overdue = [track for track in self._tracks if track.lost and self._time - track.time > SEARCH_TIME]
        self._tracks = [track for track in self._tracks if track not in overdue]
        awaited = () if change is Change.CUT else (*self._given_up, *overdue)
        self._given_up = [track for track in awaited if track.lost and self._time - track.time <= RETURN_TIME]
        seen = {
            track: found
            for track in self._tracks
            if change is not Change.BLANK
            and (not track.lost or self._time - track.time <= FLASH)
            and (found := follow(self.model, image, track.last, track.expected_shift(self._time)))
        }
        # Of two tracks on one face, the one whose person it resembles less is lost.
        for pair in combinations(list(seen), 2):
            if pair[0] in seen and pair[1] in seen and same_place(seen[pair[0]].box, seen[pair[1]].box):
                del seen[min(pair, key=lambda t: t.person.gallery.mean @ self._view(image, seen[t]).descriptor)]
        viewed = []
        for track, found in list(seen.items()):
            in_doubt = track.changes_abruptly(found) or track.lost or change is Change.CUT or self._cuts.dissolving
            if found.doubts and (track.lost or change > Change.NONE):  # too poor a fit to tell whose face it is
                del seen[track]
                continue
            in_doubt = in_doubt or bool(found.doubts or track.last.doubts)
            waited = self._time - track.view_time
            if not (in_doubt or waited >= track.view_interval or (waited >= SELDOM / 2 and track.has_drifted(found))):
                continue
            view, gallery = self._view(image, found), track.person.gallery
            if in_doubt and not gallery.admits(view):
                del seen[track]
            elif waited >= SOON and not self._cuts.dissolving:  # or views of a blend would lead to the other face
                familiar = gallery.resemblance(view) >= FAMILIAR and self._time - track.person.arrived > SELDOM
                track.viewed, track.view_time, track.view_interval = found, self._time, SELDOM if familiar else SOON
                gallery.add(view)
                viewed.append(track.person)
        for track in self._tracks:
            if track not in seen:
                track.lose()
        for track, found in seen.items():
            track.move(found, self._time)
            if track.lost:
                self._people.resume(track.person)
        return viewed

    def _find_more(self, image: Image, interval: float, change: Change) -> list[Person]:
        """Begin a track on each face that the search finds."""
        begun = []
        if self._anchors is not None:
            face, self._anchors = self.model.fit(image, anchors=self._anchors), None
            if face.confidence < DOUBTFUL:  # going on would track someone else in its place
                raise FacetrailError(
                    "the anchors are on no face that the model can fit: check their order and the frame"
                )
            begun.append(self._begin(face, image))
            self._chosen = self._people.id_of(begun[0], self._frame)
        known = [track.last.face.points for track in self._tracks if not track.lost]
        lost = [
            (track.last.face.points, self._time - track.time)
            for track in (*self._tracks, *self._given_up)
            if track.lost
        ]
        return begun + [self._begin(face, image) for face in self._search.find(image, interval, change, known, lost)]

    def _begin(self, face: Face, image: Image) -> Person:
        seen = Observation.of(face, image)
        person = self._people.arrive(self._view(image, seen), seen.box)
        self._tracks.append(Track(person, seen, self._time, seen, self._time))
        return person

    def _release_places(self, begun: list[Person], change: Change) -> None:
        """After a cut, or one to someone else in the same seat, nobody need wait for the faces that were lost."""
        boxes = [track.last.box for track in self._tracks if track.person in begun]
        for track in self._tracks:
            if track.lost and (change is Change.CUT or any(same_place(track.last.box, box) for box in boxes)):
                track.reported = False

    def _report(self) -> list[Track]:
        """The tracks in view that `max_faces` has room for.

        A lost face holds its place while it is searched for, so that the tracker does not jump to a bystander.
        """
        if all(track.reported and not track.lost for track in self._tracks):
            return self._tracks
        tracks = [track for track in self._tracks if not track.person.may_be_another(self._time)]
        present = [track for track in tracks if not track.lost]
        chosen = [track for track in present if self._is_chosen(track)]
        others = [t for t in tracks if (t.reported or not t.lost) and not self._is_chosen(t)]
        since = self._time - SEARCH_TIME
        others.sort(key=lambda t: (not t.reported, t.person.last_reported < since, -t.last.box[2]))
        room = int(min(self.max_faces - (self._chosen is not None), len(others)))
        reported = chosen + [track for track in others[:room] if not track.lost]
        for track in present:
            track.reported = track in reported
        if len(reported) == self.max_faces:
            for track in set(self._tracks) - set(reported):
                track.lose()
            self._tracks = reported
        return reported

    def _is_chosen(self, track: Track) -> bool:
        return self._chosen is not None and track.person.id == self._chosen

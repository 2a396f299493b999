"""Following every face from frame to frame."""

import math
from collections.abc import Sequence
from itertools import combinations

from numpy.typing import ArrayLike

from facetrail.align.finding import Window
from facetrail.align.model import MIN_FACE, Model, checked_points, load_model
from facetrail.errors import FacetrailError
from facetrail.model.face import DOUBTFUL, Face, Image, Points, box_around, checked_image, same_place
from facetrail.tracking.appearance import likeness
from facetrail.tracking.cuts import Change, CutDetector
from facetrail.tracking.identity import MEMORY, UNCHANGED, Sighting, Track
from facetrail.tracking.search import Sweep, around
from facetrail.tracking.smoothing import CausalSmoother

REPLACED = 0.35  # the likeness of a face in two frames below which it is not simply followed on
FAR = 0.04  # of a face's size, in x and y on average: a fit that ends this far from its start is made again
CLEAR = 0.7  # the mean confidence of a face's points from which its look can be trusted
VIGIL = 1.0  # seconds for which the place of a lost face is watched
USUAL_INTERVAL = 1 / 30  # seconds, assumed between frames whose time does not advance


class Tracker:
    """Give `update` the frames of one video, in order.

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
        interval = time - self._given_time if time > self._given_time else USUAL_INTERVAL
        self._time, self._given_time = self._time + min(interval, 2 * MEMORY), time
        self._take_size(image)
        change = self._follow_all(image, self._cuts.update(image))
        memory = 0 if change is Change.CUT else MEMORY
        self._tracks = [track for track in self._tracks if not track.lost or self._time - track.time < memory]
        if self._anchors is not None:
            self._start_from_anchors(image)
        if sum(not track.lost for track in self._tracks) < self.max_faces:
            self._admit(self._search(image, change, interval), image)

        faces = [track.face for track in self._tracks if not track.lost]
        return self._smoother.update(faces, self._time) if self._smoother else faces

    def _take_size(self, image: Image) -> None:
        """A frame of another size than the last counts as a cut."""
        height, width = image.shape[:2]
        if (width, height) == self._size:
            return
        for track in self._tracks:
            track.rescale(width / self._size[0], height / self._size[1])
        self._size, self._sweep, self._cuts = (width, height), Sweep(width, height, self.min_face), CutDetector()

    def _watched(self) -> list[Track]:
        return [track for track in self._tracks if track.lost and self._time - track.time <= VIGIL]

    def _follow_all(self, image: Image, change: Change) -> Change:
        """Returns what is left of `change`: a face that is unchanged shows that the scene is too."""
        followed = [track for track in self._tracks if not track.lost]
        least = UNCHANGED if change else REPLACED
        seen = {track: sighting for track in followed if (sighting := self._follow(track, image, least))}
        # Of two tracks on one face, the one that it resembles less is lost.
        for pair in combinations(list(seen), 2):
            if pair[0] in seen and pair[1] in seen and same_place(seen[pair[0]].box, seen[pair[1]].box):
                del seen[min(pair, key=lambda track: track.constancy(seen[track]))]
        for track in followed:
            if track in seen:
                track.see(seen[track], self._time)
            else:
                track.lost, track.lost_abruptly = True, bool(change) and not seen
        return Change.NONE if seen else change

    def _follow(self, track: Track, image: Image, least_likeness: float) -> Sighting | None:
        start = track.expected(self._time)
        face = self.model.cascade.follow(image, start)
        if face.confidence < DOUBTFUL or abs(face.points - start).mean() > FAR * track.box[2]:
            face = self.model.cascade.follow(image, face.points)
        if not face.confidence >= DOUBTFUL:
            return None
        sighting = Sighting.of(face, image)
        return sighting if likeness(sighting.look, track.look) >= least_likeness else None

    def _start_from_anchors(self, image: Image) -> None:
        face, self._anchors = self.model.fit(image, anchors=self._anchors), None
        if face.confidence < DOUBTFUL:  # going on would track someone else in its place
            raise FacetrailError("the anchors are on no face that the model can fit: check their order and the frame")
        self._admit([face], image)

    def _search(self, image: Image, change: Change, interval: float) -> list[Face]:
        taken = [track.box for track in self._tracks if not track.lost]
        if not self.model.has_detector:
            return self.model.find(image, [], self.min_face, taken=taken)
        faces: list[Face] = []

        def look_in(areas: list[Window], shapes: Sequence[Points] = (), thorough: bool = False) -> None:
            found = self.model.find(
                image, areas, self.min_face, starts=shapes, taken=taken, dense=thorough, exhaustive=change is Change.CUT
            )
            taken.extend(box_around(face.points) for face in found)
            faces.extend(found)

        for track in self._watched():
            if track.is_due(self._time):
                near = around(image, track.box, track.reach(self._time), self.min_face)
                at_once = track.searched <= track.time
                area = Window.whole(image, near.smallest, near.largest) if at_once else near
                # The detector misses faces that are turned or rolled; their last shape may still find them.
                look_in([] if change else [area], [track.face.points], thorough=not at_once)
                track.searched = self._time
        thorough = change is Change.CUT or self._sweep.thorough
        if areas := [Window.whole(image, self.min_face)] if change else self._sweep.due(image, interval):
            look_in(areas, thorough=thorough)
        if faces or self._watched():  # a face that stands still may be free to be taken now
            self._sweep.forget()
        return sorted(faces, key=lambda face: -box_around(face.points)[2])

    def _admit(self, faces: list[Face], image: Image) -> None:
        """Give each face, the largest first, the id of the lost track that claims it best, or a new one."""
        new = [Sighting.of(face, image) for face in faces if face.confidence >= DOUBTFUL]
        claims = [(track.claim(seen, self._time), track, seen) for seen in new for track in self._tracks if track.lost]
        for claim, track, seen in sorted(claims, key=lambda entry: -entry[0]):
            if claim > 0 and track.lost and seen in new:
                track.see(seen, self._time)
                new.remove(seen)
        for seen in new:
            watched = self._watched()
            if seen.face.point_confidence.mean() < CLEAR and any(t.could_be_at(seen.box, self._time) for t in watched):
                continue  # probably a lost face, too hidden to be recognised
            if len(self._tracks) >= self.max_faces:
                # A lost face holds its place for a while, so that the tracker does not jump to a bystander.
                holding = [t for t in watched if not (t.lost_abruptly and same_place(seen.box, t.box))]
                self._tracks = [track for track in self._tracks if not track.lost or track in holding]
            if len(self._tracks) < self.max_faces:
                self._tracks.append(Track.begin(seen, self._next_id, self._time))
                self._next_id += 1

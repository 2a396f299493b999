"""One face through time: its appearance, the step from one frame to another, and what its track remembers."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from facetrail.align.model import Model
from facetrail.jit import kernel
from facetrail.model.face import DOUBTFUL, Box, Face, Image, Points, box_around

Descriptor = NDArray[np.uint8]  # of appearance: the grey levels at a few hundred places

FACE_SAMPLES = 320
FLAT = 4.0  # grey levels: two descriptors with less contrast than this are alike, whatever their noise
REPLACED = 0.35  # the similarity of a face in two frames below which it is not simply followed on
FAR = 0.04  # of a face's size, in x and y on average: a fit that ends this far from its start is made again
PATIENCE = 0.15  # the wait between two searches for a lost face, as a share of the time since it was seen
MOMENTUM = 0.7  # of the last step's speed, expected of the next
LONGEST_COAST = 0.2  # seconds for which a face is expected to go on moving
STRAY, STRAY_SPEED = 1.0, 9.0  # how far a lost face may have gone, in its sizes: at once, and for each second
GROWTH, GROWTH_SPEED = 0.4, 0.3  # likewise for the logarithm of its size
# The least similarity after a loss: in the same place, more for each size away, and at most.
NEARBY_SIMILARITY, PER_SIZE, DISTANT_SIMILARITY = 0.4, 0.1, 0.75
UNCHANGED = 0.85  # the similarity from one frame to the next that keeps an id through what looks like a cut
GALLERY_INTERVAL = 0.25  # seconds
GALLERY_SIZE = 6  # a face is usually half covered or turned just before it is lost, so older descriptors are kept too


def brightness(image: Image) -> Image:
    return image if image.ndim == 2 else image[..., 1]


@lru_cache
def _triangles(count: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(count, size=(FACE_SAMPLES, 3))


@kernel
def _places(points: Points, triangles: NDArray[np.int64], width: int, height: int) -> NDArray[np.int64]:
    places = np.empty((2, len(triangles)), np.int64)
    for i in range(len(triangles)):
        for axis in range(2):
            place = 0.5 * points[triangles[i, 0], axis] + 0.3 * points[triangles[i, 1], axis]
            place += 0.2 * points[triangles[i, 2], axis] + 0.5
            places[axis, i] = min(place, (height if axis else width) - 1) if place > 0 else 0
    return places


def face_descriptor(image: Image, points: Points) -> Descriptor:
    """Pixels at fixed places between the landmarks, so that pose and expression change them little."""
    places = _places(points, _triangles(len(points)), image.shape[1], image.shape[0])
    return brightness(image)[places[1], places[0]]


@kernel
def similarity(first: Descriptor, second: Descriptor) -> float:
    """Their correlation, which a change of lighting leaves near 1."""
    count = min(len(first), len(second))
    a = b = aa = ab = bb = 0.0
    for i in range(count):
        u, v = np.float64(first[i]), np.float64(second[i])
        a, b, aa, ab, bb = a + u, b + v, aa + u * u, ab + u * v, bb + v * v
    floor = count * FLAT * FLAT
    return (ab - a * b / count + floor) / np.sqrt((aa - a * a / count + floor) * (bb - b * b / count + floor))


@dataclass(frozen=True, eq=False)
class Observation:
    """A face in one frame."""

    face: Face
    box: Box
    descriptor: Descriptor

    @classmethod
    def of(cls, face: Face, image: Image) -> Observation:
        return cls(face, box_around(face.points), face_descriptor(image, face.points))

    def with_id(self, face_id: int) -> Observation:
        return replace(self, face=replace(self.face, id=face_id))


def follow(
    model: Model,
    image: Image,
    last: Observation,
    shift: tuple[float, float] = (0.0, 0.0),
    least_similarity: float = REPLACED,
) -> Observation | None:
    """The face of `last` in a neighbouring frame, earlier or later, with its id; None if it is lost there.

    `shift` is how far it is expected to have moved, in pixels.
    """
    start = np.add(last.face.points, shift)
    face = model.cascade.follow(image, start)
    if face.confidence < DOUBTFUL or abs(face.points - start).mean() > FAR * last.box[2]:
        face = model.cascade.follow(image, face.points)
    if not face.confidence >= DOUBTFUL:
        return None
    seen = Observation.of(replace(face, id=last.face.id), image)
    return seen if similarity(seen.descriptor, last.descriptor) >= least_similarity else None


@dataclass(eq=False)
class Track:
    last: Observation
    time: float  # when it was last seen
    gallery: list[tuple[float, Descriptor]]  # earlier descriptors, with their times
    velocity: tuple[float, float] = (0.0, 0.0)  # pixels a second
    searched: float = -math.inf  # when it was last looked for
    lost: bool = False
    lost_abruptly: bool = False  # in a frame that may have been a cut

    @classmethod
    def begin(cls, seen: Observation, time: float) -> Track:
        return cls(seen, time, [(time, seen.descriptor)])

    def expected_shift(self, time: float) -> tuple[float, float]:
        seconds = MOMENTUM * min(time - self.time, LONGEST_COAST)
        return self.velocity[0] * seconds, self.velocity[1] * seconds

    def see(self, seen: Observation, time: float) -> None:
        seconds = time - self.time
        x, y = _displacement(self.last.box, seen.box)
        self.velocity = (x / seconds, y / seconds) if 0 < seconds <= LONGEST_COAST else (0.0, 0.0)
        self.last, self.time = seen, time
        self.lost = self.lost_abruptly = False
        if time - self.gallery[-1][0] >= GALLERY_INTERVAL:
            self.gallery = [*self.gallery[1 - GALLERY_SIZE :], (time, seen.descriptor)]

    def rescale(self, x: float, y: float) -> None:
        """The frames have changed their size by these factors."""
        face = replace(self.last.face, points=self.last.face.points * (x, y))
        self.last, self.velocity = replace(self.last, face=face, box=box_around(face.points)), (0.0, 0.0)

    def mean_similarity(self, seen: Observation) -> float:
        """With the gallery, weighted by the fit's confidence. It is low once a fit has slid onto someone else."""
        total = sum(similarity(seen.descriptor, known) for _, known in self.gallery)
        return seen.face.confidence * total / len(self.gallery)

    def best_similarity(self, seen: Observation) -> float:
        known = [*(descriptor for _, descriptor in self.gallery), self.last.descriptor]
        return max(similarity(seen.descriptor, each) for each in known)

    def is_due(self, time: float) -> bool:
        """A lost face is looked for in every frame at first, and then less often."""
        return time - self.searched >= PATIENCE * (time - self.time)

    def reach(self, time: float) -> float:
        """How far it may have gone since it was lost, in its sizes."""
        return STRAY + STRAY_SPEED * (time - self.time)

    def could_be_at(self, box: Box, time: float) -> bool:
        growth = abs(math.log(box[2] / self.last.box[2]))
        return self._distance(box) <= self.reach(time) and growth <= GROWTH + GROWTH_SPEED * (time - self.time)

    def _distance(self, box: Box) -> float:
        return math.hypot(*_displacement(self.last.box, box)) / self.last.box[2]

    def affinity(self, seen: Observation, time: float) -> float:
        """How well a face that was found matches this lost one; 0 if it cannot be the same."""
        distance, best = self._distance(seen.box), self.best_similarity(seen)
        least = UNCHANGED if self.lost_abruptly else min(NEARBY_SIMILARITY + PER_SIZE * distance, DISTANT_SIMILARITY)
        if best < least or not self.could_be_at(seen.box, time):
            return 0.0
        return best / (1 + PER_SIZE * distance)


def _displacement(before: Box, after: Box) -> tuple[float, float]:
    growth = (after[2] - before[2]) / 2
    return after[0] - before[0] + growth, after[1] - before[1] + growth

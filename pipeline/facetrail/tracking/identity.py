"""What is remembered of a face, and whether a face that is found is one that was lost."""

import math
from dataclasses import dataclass, replace

from facetrail.model.face import Box, Face, Image, Points, box_around
from facetrail.tracking.appearance import Look, face_look, likeness

MEMORY = 3.0  # seconds for which a lost face keeps its id
PATIENCE = 0.15  # the wait between two searches for a lost face, as a share of the time since it was seen
MOMENTUM = 0.7  # of the last step's speed, expected of the next
LONGEST_COAST = 0.2  # seconds for which a face is expected to go on moving
STRAY, STRAY_SPEED = 1.0, 9.0  # how far a lost face may have gone, in its sizes: at once, and for each second
GROWTH, GROWTH_SPEED = 0.4, 0.3  # likewise for the logarithm of its size
# The least likeness after a loss: in the same place, more for each size away, and at most.
NEARBY_LIKENESS, PER_SIZE, DISTANT_LIKENESS = 0.4, 0.1, 0.75
UNCHANGED = 0.85  # the likeness from one frame to the next that keeps an id through what looks like a cut
KEEPSAKE_EVERY = 0.25  # seconds
KEEPSAKES = 6  # a face is usually half covered or turned just before it is lost, so older looks are kept too


@dataclass(frozen=True, eq=False)
class Sighting:
    face: Face
    box: Box
    look: Look

    @classmethod
    def of(cls, face: Face, image: Image) -> Sighting:
        return cls(face, box_around(face.points), face_look(image, face.points))


@dataclass(eq=False)
class Track:
    face: Face
    box: Box
    time: float  # when it was last seen
    look: Look
    keepsakes: list[tuple[float, Look]]
    velocity: tuple[float, float] = (0.0, 0.0)  # pixels a second
    searched: float = -math.inf  # when it was last looked for
    lost: bool = False
    lost_abruptly: bool = False  # in a frame that may have been a cut

    @classmethod
    def begin(cls, seen: Sighting, face_id: int, time: float) -> Track:
        return cls(replace(seen.face, id=face_id), seen.box, time, seen.look, [(time, seen.look)])

    def expected(self, time: float) -> Points:
        seconds = MOMENTUM * min(time - self.time, LONGEST_COAST)
        return self.face.points + (self.velocity[0] * seconds, self.velocity[1] * seconds)  # noqa: RUF005

    def see(self, seen: Sighting, time: float) -> None:
        face, box, look = seen.face, seen.box, seen.look
        seconds = time - self.time
        x, y = _displacement(self.box, box)
        self.velocity = (x / seconds, y / seconds) if 0 < seconds <= LONGEST_COAST else (0.0, 0.0)
        self.face = Face(face.points, face.confidence, face.point_confidence, self.face.id)
        self.box, self.time, self.look = box, time, look
        self.lost = self.lost_abruptly = False
        if time - self.keepsakes[-1][0] >= KEEPSAKE_EVERY:
            self.keepsakes = [*self.keepsakes[1 - KEEPSAKES :], (time, look)]

    def rescale(self, x: float, y: float) -> None:
        """The frames have changed their size by these factors."""
        self.face = replace(self.face, points=self.face.points * (x, y))
        self.box, self.velocity = box_around(self.face.points), (0.0, 0.0)

    def constancy(self, seen: Sighting) -> float:
        """How much a fit looks as this face did; low once the fit has slid onto someone else."""
        return seen.face.confidence * sum(likeness(seen.look, look) for _, look in self.keepsakes) / len(self.keepsakes)

    def resemblance(self, look: Look) -> float:
        return max(likeness(look, known) for _, known in (*self.keepsakes, (self.time, self.look)))

    def is_due(self, time: float) -> bool:
        """A lost face is looked for in every frame at first, and then less often."""
        return time - self.searched >= PATIENCE * (time - self.time)

    def reach(self, time: float) -> float:
        """How far it may have gone since it was lost, in its sizes."""
        return STRAY + STRAY_SPEED * (time - self.time)

    def could_be_at(self, box: Box, time: float) -> bool:
        growth = abs(math.log(box[2] / self.box[2]))
        return self._distance(box) <= self.reach(time) and growth <= GROWTH + GROWTH_SPEED * (time - self.time)

    def _distance(self, box: Box) -> float:
        return math.hypot(*_displacement(self.box, box)) / self.box[2]

    def claim(self, seen: Sighting, time: float) -> float:
        """How well a face that was found matches this lost one; 0 if it cannot be the same."""
        distance, resemblance = self._distance(seen.box), self.resemblance(seen.look)
        least = UNCHANGED if self.lost_abruptly else min(NEARBY_LIKENESS + PER_SIZE * distance, DISTANT_LIKENESS)
        if resemblance < least or not self.could_be_at(seen.box, time):
            return 0.0
        return resemblance / (1 + PER_SIZE * distance)


def _displacement(before: Box, after: Box) -> tuple[float, float]:
    growth = (after[2] - before[2]) / 2
    return after[0] - before[0] + growth, after[1] - before[1] + growth

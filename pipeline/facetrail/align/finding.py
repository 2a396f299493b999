"""Finding faces: proposers say where to start, and the fits from there tell faces from background."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from facetrail.align.cascade import TINY, Cascade, mean_of, predict
from facetrail.align.region import Region
from facetrail.model.face import DOUBTFUL, Box, Face, Image, Points, box_around, same_place
from facetrail.model.parameters import EarlyRejector

# The early rejector's log-odds below which a proposal is dropped: in an exhaustive search, and in any other.
HOPELESS, UNPROMISING = -5.0, -1.0
MOST_FAILURES = 2  # proposals that are fitted in vain, unless the search is exhaustive
UNLIKELY = 0.05  # a proposal that ends with less confidence gets no second fit
SECOND_FITS = 2  # at most
DISAGREEMENT = 0.01  # of a new face's size: each such step between two fits of it takes 1 from its log-odds
SLACK = 0.85  # of the smallest size asked for: a face is narrower than its size, and fits vary


class Proposal(NamedTuple):
    start: Points
    score: float  # on its proposer's own scale; higher is more like a face


class Proposer(Protocol):
    smallest: int  # the size of the smallest face that it can see

    def propose(self, image: Image, smallest: float, largest: float, dense: bool) -> Iterator[Proposal]:
        """Faces from `smallest` up to `largest` pixels, the likeliest first. A dense scan finds more, at a cost."""


class Window(NamedTuple):
    """A search window: a rectangle of the picture, and the sizes of face to look for in it."""

    left: int
    top: int
    right: int
    bottom: int
    smallest: float
    largest: float = math.inf

    @classmethod
    def whole(cls, image: Image, smallest: float, largest: float = math.inf) -> Window:
        return cls(0, 0, image.shape[1], image.shape[0], smallest, largest)

    @property
    def cost(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top) / self.smallest**2

    def proposals(self, proposer: Proposer, image: Image, dense: bool) -> Iterator[Proposal]:
        if self.right > self.left and self.bottom > self.top:
            part = image[self.top : self.bottom, self.left : self.right]
            for found in proposer.propose(part, self.smallest, self.largest, dense):
                yield found._replace(start=np.add(found.start, (self.left, self.top)))


def confirm(
    cascade: Cascade,
    image: Image,
    starts: Iterable[Points],
    taken: Sequence[Box],
    min_face: float,
    exhaustive: bool,
) -> list[Face]:
    """The faces that the starts lead to, the largest first, but for those in the `taken` places.

    Unless `exhaustive`, it tries only the most promising, and gives up after a few failures.
    """
    faces: dict[Box, Face] = {}

    def is_free(box: Box) -> bool:
        return not any(same_place(box, other) for other in (*taken, *faces))

    if exhaustive:  # lazily, since each face that is found spares the starts that lie on it
        starts = (s for s in starts if is_free(box_around(s)) and _early_odds(cascade, image, s) >= HOPELESS)
    else:
        scored = [(_early_odds(cascade, image, start), start) for start in starts if is_free(box_around(start))]
        best_first = sorted(scored, key=lambda pair: -pair[0])
        starts = (start for odds, start in best_first if odds >= UNPROMISING and is_free(box_around(start)))
    failures = math.inf if exhaustive else MOST_FAILURES
    for start in starts:
        if face := _verify(cascade, image, start):
            box = box_around(face.points)
            if box[2] >= SLACK * min_face and is_free(box):
                faces[box] = face
        elif not (failures := failures - 1):
            break
    return [faces[box] for box in sorted(faces, key=lambda box: -box[2])]


def _early_odds(cascade: Cascade, image: Image, start: Points) -> float:
    """One cheap pass at the coarsest level, which most false alarms fail."""
    search = cascade.searches[cascade.passes[0].level]
    seen = search.observe(Region(image, box_around(start), 2 * search.level.size), start)
    return float(predict(cascade.parameters.one(EarlyRejector).mlp, seen.features)[0])


def _verify(cascade: Cascade, image: Image, start: Points) -> Face | None:
    """Nearly all that is searched is background, where one fit may look right but two seldom agree."""
    face = cascade.fit(image, start)
    for _ in range(SECOND_FITS):
        if face.confidence < UNLIKELY:
            break
        other = cascade.fit_mirrored(image, cascade.as_start(face.points))
        apart = np.linalg.norm(face.points - other.points, axis=1).mean() / box_around(face.points)[2]
        if (_log_odds(face) + _log_odds(other)) / 2 > apart / DISAGREEMENT:
            return mean_of(face, other)
        if other.confidence < DOUBTFUL:
            break
        # From a poor box, the fit may still be on its way.
        face = cascade.fit(image, cascade.as_start(other.points))
    return None


def _log_odds(face: Face) -> float:
    return math.log((face.confidence + TINY) / (1 - face.confidence + TINY))

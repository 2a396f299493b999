"""Finding faces: proposers say where to start, and the fits from there tell faces from background."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from facetrail.align.cascade import TINY, Cascade, mean_of
from facetrail.align.networks import predict
from facetrail.align.region import Region
from facetrail.model.face import Box, Face, Image, Points, box_around, same_place
from facetrail.model.parameters import EarlyRejector, Verification
from facetrail.model.shape import align_to, similarity, transform

# The early rejector's log-odds below which a proposal is dropped: in an exhaustive search, from the
# verification's threshold, and in any other.
HOPELESS, UNPROMISING = -5.0, -1.0
MOST_FAILURES = 2  # proposals that are fitted in vain, unless the search is exhaustive
UNLIKELY, QUICK_UNLIKELY = 2.94, 4.0  # a fit, and a quick one, that fall short by more log-odds are given up
SECOND_FITS = 2  # at most
NEARBY = 1.5  # of a lost face's size: how far from its place a proposal is expected
# The smallest turned face that is sought, in units of the smallest upright one: beside upright faces, and in a sparse
# scan without any. A scan's cost falls with the square of this.
TURNED_BESIDE, TURNED_ALONE = 4, 2
SLACK = 0.85  # of the smallest size asked for: a face is narrower than its size, and fits vary


class Proposal(NamedTuple):
    start: Points
    score: float  # on its proposer's own scale; higher is more like a face
    odds: float = 0.0  # what that score adds to the log-odds of the fit, if the two have been weighed together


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

    def proposals(self, proposer: Proposer, image: Image, dense: bool, turn: int = 0) -> Iterator[Proposal]:
        """Of faces whose roll is about `turn` quarter turns."""
        if self.right > self.left and self.bottom > self.top and self.smallest < self.largest:
            part = image[self.top : self.bottom, self.left : self.right]
            turned = np.rot90(part, turn)
            centre, turned_centre = (complex(each.shape[1] - 1, each.shape[0] - 1) / 2 for each in (part, turned))
            rotation = 1j**turn
            shift = complex(self.left, self.top) + centre - rotation * turned_centre
            to_picture = similarity(rotation.real, rotation.imag, shift.real, shift.imag)
            for found in proposer.propose(turned, self.smallest, self.largest, dense):
                yield found._replace(start=transform(to_picture, found.start))


class Search(NamedTuple):
    """Where to look for faces in one picture, and how hard."""

    windows: Sequence[Window]
    min_face: float
    starts: Sequence[Points] = ()  # the last shapes of faces that were lost
    taken: Sequence[Box] = ()  # the places of faces that are known
    known: Sequence[Points] = ()  # their shapes, which tell how the camera lies
    dense: bool = True  # the proposers' scan
    exhaustive: bool = True  # or else only the most promising proposals are fitted


def find_faces(cascade: Cascade, proposers: Sequence[Proposer], image: Image, search: Search) -> list[Face]:
    """The largest first. Faces on their side or upside down are sought closely only if there is a reason to."""
    rule = next(iter(cascade.parameters.all(Verification)), Verification())
    expected = [box_around(start) for start in search.starts]
    faces: list[Face] = []

    def weighed(proposal: Proposal, is_routine: bool) -> Proposal:
        x, y, side, _ = box_around(proposal.start)
        if any(math.hypot(x - u, y - v) < NEARBY * size and 0.7 < side / size < 1.4 for u, v, size, _ in expected):
            return proposal._replace(odds=proposal.odds + rule.margin)
        return proposal._replace(odds=proposal.odds - rule.margin * is_routine)

    def look(turn: int, scale: float, starts: Sequence[Points] = ()) -> None:
        windows = (each._replace(smallest=max(each.smallest, scale * search.min_face)) for each in search.windows)
        proposed = (found for w in windows for by in proposers for found in w.proposals(by, image, search.dense, turn))
        # A search that is made again and again, or in a way that faces seldom lie, has more chances to err.
        is_routine = not search.exhaustive or turn not in likely
        proposals = (weighed(each, is_routine) for each in chain((Proposal(s, 0.0) for s in starts), proposed))
        taken = [*search.taken, *(box_around(face.points) for face in faces)]
        faces.extend(_confirm(cascade, rule, image, proposals, taken, search.min_face, search.exhaustive))

    def turn_of(points: Points) -> int:
        matrix = align_to(cascade.shape.mean, points)
        return round(math.atan2(matrix[1, 0], matrix[0, 0]) / (math.pi / 2)) % 4

    likely = {0, *map(turn_of, (*search.starts, *search.known))}
    for turn in sorted(likely):
        look(turn, 1, () if turn else search.starts)
    for turn in () if search.starts else sorted({1, 2, 3} - likely):
        count = len(faces)
        scale = TURNED_BESIDE if faces or search.taken else 1 if search.dense else TURNED_ALONE
        look(turn, scale)
        if len(faces) > count:
            likely.add(turn)
            look(turn, 1)
    return sorted(faces, key=lambda face: -box_around(face.points)[2])


def _confirm(
    cascade: Cascade,
    rule: Verification,
    image: Image,
    proposals: Iterable[Proposal],
    taken: Sequence[Box],
    min_face: float,
    exhaustive: bool,
) -> list[Face]:
    """The faces that the proposals lead to, but for those in the `taken` places."""
    faces: dict[Box, Face] = {}

    def is_free(box: Box) -> bool:
        return not any(same_place(box, other) for other in (*taken, *faces))

    # Lazily, since each face that is found spares the proposals that lie on it.
    scored = ((_early_odds(cascade, image, each), each) for each in proposals if is_free(box_around(each.start)))
    least, failures = (rule.least_odds + HOPELESS, math.inf) if exhaustive else (UNPROMISING, MOST_FAILURES)
    for odds, proposal in scored if exhaustive else sorted(scored, key=lambda pair: -pair[0]):
        if odds < least or not is_free(box_around(proposal.start)):
            continue
        if face := _verify(cascade, rule, image, proposal):
            box = box_around(face.points)
            if box[2] >= SLACK * min_face and is_free(box):
                faces[box] = face
        elif not (failures := failures - 1):
            break
    return list(faces.values())


def _early_odds(cascade: Cascade, image: Image, proposal: Proposal) -> float:
    """One cheap pass at the coarsest level, which most false alarms fail."""
    search, start = cascade.searches[cascade.passes[0].level], proposal.start
    seen = search.observe(Region(image, box_around(start), 2 * search.level.size), start)
    return float(predict(cascade.parameters.one(EarlyRejector).mlp, seen.features)[0]) + proposal.odds


def _verify(cascade: Cascade, rule: Verification, image: Image, proposal: Proposal) -> Face | None:
    """Nearly all that is searched is background, where one fit may look right but two seldom agree."""
    needed, start = rule.least_odds - proposal.odds, proposal.start
    if not cascade.passes[-1].in_video:  # the level that only photos get costs more than all the others
        quick = cascade.follow(image, start)[0]
        if _log_odds(quick) < needed - QUICK_UNLIKELY:
            return None
    face = cascade.fit(image, start)
    for _ in range(SECOND_FITS):
        if _log_odds(face) < needed - UNLIKELY:
            break
        other = cascade.fit_mirrored(image, cascade.as_start(face.points))
        apart = np.linalg.norm(face.points - other.points, axis=1).mean() / box_around(face.points)[2]
        if (_log_odds(face) + _log_odds(other)) / 2 - apart / rule.disagreement > needed:
            return mean_of(face, other)
        if _log_odds(other) < needed:
            break
        # From a poor box, the fit may still be on its way.
        face = cascade.fit(image, cascade.as_start(other.points))
    return None


def _log_odds(face: Face) -> float:
    return math.log((face.confidence + TINY) / (1 - face.confidence + TINY))

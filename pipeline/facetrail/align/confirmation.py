"""Telling the faces among the detector's proposals from the background."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from facetrail.align.aligner import TINY, Aligner, mean_of
from facetrail.align.correction import regress
from facetrail.align.region import Region
from facetrail.model.face import DOUBTFUL, Box, Face, Image, Points, box_around, same_place

# The screen's log-odds below which a proposal is dropped: in a thorough search, and in a hasty one.
HOPELESS, UNPROMISING = -5.0, -1.0
MOST_FAILURES = 2  # proposals that a hasty search fits in vain
UNLIKELY = 0.05  # a proposal that ends with less confidence gets no second fit
OPINIONS = 2  # second fits, at most
DISAGREEMENT = 0.01  # of a new face's size: each such step between two fits of it takes 1 from its log-odds
SLACK = 0.85  # of the smallest size asked for: a face is narrower than its size, and fits vary


def confirm(
    aligner: Aligner,
    image: Image,
    starts: Iterable[Points],
    taken: Sequence[Box],
    min_face: float,
    thorough: bool,
) -> list[Face]:
    """The faces that the starts lead to, the largest first, but for those in the `taken` places.

    Unless `thorough`, it tries only the most promising, and gives up after a few failures.
    """
    faces: dict[Box, Face] = {}

    def is_free(box: Box) -> bool:
        return not any(same_place(box, other) for other in (*taken, *faces))

    if thorough:  # lazily, since each face that is found spares the starts that lie on it
        starts = (s for s in starts if is_free(box_around(s)) and _screen(aligner, image, s) >= HOPELESS)
    else:
        screened = [(_screen(aligner, image, start), start) for start in starts if is_free(box_around(start))]
        best_first = sorted(screened, key=lambda pair: -pair[0])
        starts = (start for odds, start in best_first if odds >= UNPROMISING and is_free(box_around(start)))
    failures = math.inf if thorough else MOST_FAILURES
    for start in starts:
        if face := _verify(aligner, image, start):
            box = box_around(face.points)
            if box[2] >= SLACK * min_face and is_free(box):
                faces[box] = face
        elif not (failures := failures - 1):
            break
    return [faces[box] for box in sorted(faces, key=lambda box: -box[2])]


def _screen(aligner: Aligner, image: Image, start: Points) -> float:
    """A cheap look at the coarsest level, which most false alarms fail."""
    search = aligner.searches[aligner.parameters.passes[0].level]
    seen = search.observe(Region(image, box_around(start), 2 * search.level.size), start)
    return float(regress(aligner.parameters.screen, seen.evidence)[0])


def _verify(aligner: Aligner, image: Image, start: Points) -> Face | None:
    """Nearly all that is searched is background, where one fit may look right but two seldom agree."""
    face = aligner.fit(image, start)
    for _ in range(OPINIONS):
        if face.confidence < UNLIKELY:
            break
        other = aligner.second_opinion(image, aligner.plain(face.points))
        apart = np.linalg.norm(face.points - other.points, axis=1).mean() / box_around(face.points)[2]
        if (_log_odds(face) + _log_odds(other)) / 2 > apart / DISAGREEMENT:
            return mean_of(face, other)
        if other.confidence < DOUBTFUL:
            break
        # From a poor box, the fit may still be on its way.
        face = aligner.fit(image, aligner.plain(other.points))
    return None


def _log_odds(face: Face) -> float:
    return math.log((face.confidence + TINY) / (1 - face.confidence + TINY))

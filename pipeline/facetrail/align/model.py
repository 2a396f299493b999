"""A trained model, ready to find and fit faces."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from facetrail.align.correction import regress
from facetrail.align.detection import scan, strongest
from facetrail.align.inputs import checked_box, checked_image, checked_pins, checked_points
from facetrail.align.pins import hold_pins
from facetrail.align.region import Region
from facetrail.align.search import LevelSearch, LocalModel
from facetrail.atomic import replacing
from facetrail.errors import FacetrailError
from facetrail.jit import kernel
from facetrail.model.face import DOUBTFUL, Box, Face, Image, Points, box_around, same_place
from facetrail.model.file import LARGEST, decode_model, encode_model
from facetrail.model.hierarchy import Pass
from facetrail.model.parameters import Parameters

SHIPPED = Path(__file__).parent.parent / "model" / "face87.npz"
MIN_FACE = 36
# Fed its own output frame after frame, a learned correction drifts; a start made of a few modes cannot.
START_MODES = 10
DISAGREEMENT = 0.01  # of a new face's size: each such step between two fits of it takes 1 from its log-odds
UNLIKELY = 0.05  # a proposal that ends with less confidence gets no second fit
OPINIONS = 2
TINY = 1e-12
SLACK = 0.85  # of the smallest size asked for: a face is narrower than its size, and fits vary
# The screen's log-odds below which a proposal is dropped: in a photo, and in video, where the next frames bring others.
HOPELESS, UNPROMISING = -5.0, -1.0
MOST_FAILURES = 2  # proposals that are fitted in vain in a frame of video


class Model:
    """`local_models`, one for each level, replace the boosted classifiers; they are for experiments."""

    def __init__(self, parameters: Parameters, local_models: Sequence[LocalModel] | None = None) -> None:
        self.parameters = parameters
        self.scheme, self.settings, self.shape = parameters.scheme, parameters.settings, parameters.shape
        self.has_detector = parameters.detector is not None
        self.searches = [
            LevelSearch(self.shape, level, local_models[index] if local_models else None)
            for index, level in enumerate(parameters.levels)
        ]
        self._video_passes = [step for step in parameters.passes if step.in_video]

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the model's file."""
        return hashlib.sha256(encode_model(self.parameters)).hexdigest()

    def save(self, path: str | Path) -> None:
        with replacing(Path(path)) as partial:
            partial.write_bytes(encode_model(self.parameters))

    def detect(self, image: Image, min_face: float = MIN_FACE) -> list[Face]:
        """Every face of at least `min_face` pixels, fitted; the largest first.

        A model without a detector fits its one object to the whole picture.
        """
        image = checked_image(image)
        if not self.has_detector:
            return [self.fit(image)]
        self.check_min_face(min_face)
        return self.confirm(image, map(self.shape.start_in_box, self.propose(image, min_face)), [], min_face)

    def fit(
        self,
        image: Image,
        box: Box | None = None,
        *,
        anchors: ArrayLike | None = None,
        start: ArrayLike | None = None,
        pinned: Mapping[int, tuple[float, float]] | None = None,
    ) -> Face:
        """Fit one face from a rough box, the scheme's anchors or a whole shape; `pinned` points stay as given.

        With none of the three, it starts from where the training objects lay in their pictures.
        """
        image = checked_image(image)
        if sum(given is not None for given in (box, anchors, start)) > 1:
            raise FacetrailError("give only one of box, anchors and start")
        if box is not None:
            points = self.shape.start_in_box(checked_box(box))
        elif anchors is not None:
            given = checked_points("anchors", anchors, len(self.scheme.anchors))
            points = self.shape.start_from_anchors(self.scheme.anchors, given)
        elif start is not None:
            points = self.shape.project(checked_points("start", start, len(self.scheme)), START_MODES)
        else:
            points = self.shape.start_in_picture(image.shape[1], image.shape[0])
        pins = checked_pins(pinned, len(self.scheme))
        face = self._align(image, points, self.parameters.passes, pins)
        return _mean_of(face, self._second_opinion(image, points, pins)) if self.parameters.mirrored else face

    def check_min_face(self, min_face: float) -> None:
        least = self.parameters.detector.size if self.parameters.detector else 1
        if not least <= min_face < math.inf:
            raise FacetrailError(f"the smallest face must be {least} pixels or more, not {min_face}")

    def propose(self, image: Image, smallest: float, largest: float = math.inf, thorough: bool = True) -> list[Box]:
        """The detector's rough boxes, the likeliest first. Many hold no face: `confirm` tells."""
        assert self.parameters.detector is not None
        squares = strongest(scan(self.parameters.detector, image, smallest, largest, thorough))
        return [(x - side / 2, y - side / 2, side, side) for x, y, side, _ in squares.tolist()]

    def confirm(
        self, image: Image, starts: Iterable[Points], taken: Sequence[Box], min_face: float, thorough: bool = True
    ) -> list[Face]:
        """The faces that the starts lead to, the largest first, but for those in the `taken` places.

        The likeliest starts come first: unless `thorough`, it gives up after a few failures.
        """
        faces: dict[Box, Face] = {}

        def is_free(box: Box) -> bool:
            return not any(same_place(box, other) for other in (*taken, *faces))

        least, failures = (HOPELESS, math.inf) if thorough else (UNPROMISING, MOST_FAILURES)
        for start in starts:
            if not is_free(box_around(start)) or self._screen(image, start) < least:
                continue
            if face := self._verify(image, start):
                box = box_around(face.points)
                if box[2] >= SLACK * min_face and is_free(box):
                    faces[box] = face
            elif not (failures := failures - 1):
                break
        return [faces[box] for box in sorted(faces, key=lambda box: -box[2])]

    def follow(self, image: Image, points: Points) -> Face:
        """One tracking step: the face that was near `points` in the frame before."""
        return self._align(image, self.shape.project(points, START_MODES), self._video_passes)

    def _screen(self, image: Image, start: Points) -> float:
        """A cheap look at the coarsest level, which most false alarms fail."""
        search = self.searches[self.parameters.passes[0].level]
        seen = search.observe(Region(image, box_around(start), 2 * search.level.size), start)
        return float(regress(self.parameters.screen, seen.evidence)[0])

    def _verify(self, image: Image, start: Points) -> Face | None:
        """Nearly all that is searched is background, where one fit may look right but two seldom agree."""
        face = self._align(image, start, self.parameters.passes)
        for _ in range(OPINIONS):
            if face.confidence < UNLIKELY:
                break
            other = self._second_opinion(image, self.shape.project(face.points, START_MODES))
            apart = np.linalg.norm(face.points - other.points, axis=1).mean() / box_around(face.points)[2]
            if (_log_odds(face) + _log_odds(other)) / 2 > apart / DISAGREEMENT:
                return _mean_of(face, other)
            if other.confidence < DOUBTFUL:
                break
            # From a poor box, the fit may still be on its way.
            face = self._align(image, self.shape.project(other.points, START_MODES), self.parameters.passes)
        return None

    def _second_opinion(self, image: Image, start: Points, pins: Points | None = None) -> Face:
        """A fit of the mirror image, if the model allows it, since that makes other mistakes."""
        if not self.parameters.mirrored:
            return self._align(image, start, self.parameters.passes, pins)
        pairs = list(self.scheme.mirror)

        def flip(points: Points) -> Points:
            return points[pairs] * (-1, 1) + (image.shape[1] - 1, 0)

        face = self._align(image[:, ::-1], flip(start), self.parameters.passes, None if pins is None else flip(pins))
        points = flip(face.points) if pins is None else np.where(np.isnan(pins), flip(face.points), pins)
        return Face(points, face.confidence, face.point_confidence[pairs])

    def _align(self, image: Image, points: Points, passes: Sequence[Pass], pins: Points | None = None) -> Face:
        parameters, evidence = self.parameters, []
        region = Region(image, box_around(points), parameters.levels[-1].size)
        for step in passes:
            search = self.searches[step.level]
            seen = search.observe(region, points)
            points = search.correct(seen, step.correction)
            # The first pass needs the pins to find the face. The others judge better from an unbent shape.
            if pins is not None and step in (passes[0], passes[-1]):
                points = hold_pins(points, pins, self.shape.mean, parameters.error_covariance)
            if step.in_video:
                evidence.append(seen.evidence)
        odds = regress(parameters.judge, np.concatenate(evidence))
        probabilities = _probabilities(odds, points, image.shape[1], image.shape[0])
        if pins is not None:
            probabilities[1:][~np.isnan(pins[:, 0])] = 1
        return Face(points, float(probabilities[0]), probabilities[1:])


def _log_odds(face: Face) -> float:
    return math.log((face.confidence + TINY) / (1 - face.confidence + TINY))


def _mean_of(first: Face, second: Face) -> Face:
    """Weighted by confidence, so that a fit that went astray does not spoil the other."""
    share = (second.confidence + TINY) / (first.confidence + second.confidence + 2 * TINY)
    return Face(
        first.points + share * (second.points - first.points),
        first.confidence + share * (second.confidence - first.confidence),
        first.point_confidence + share * (second.point_confidence - first.point_confidence),
    )


@kernel
def _probabilities(odds: np.ndarray, points: Points, width: int, height: int) -> np.ndarray:
    """The face's confidence, then each point's. What lies outside the picture is not seen."""
    probabilities = np.empty(len(odds))
    for i in range(len(odds)):
        probabilities[i] = 1 / (1 + np.exp(-odds[i]))
    for i in range(len(points)):
        if not (-0.5 <= points[i, 0] <= width - 0.5 and -0.5 <= points[i, 1] <= height - 0.5):
            probabilities[1 + i] = 0
    return probabilities


def load_model(path: str | Path | None = None) -> Model:
    """The model in a file; for None or "face87", the shipped one."""
    path = SHIPPED if path is None or str(path) == "face87" else Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size, LARGEST))
    except OSError as error:
        raise FacetrailError(f"{path}: the model cannot be read: {error.strerror}") from error
    model = Model(decode_model(content, str(path)))
    model.digest = hashlib.sha256(content).hexdigest()
    return model

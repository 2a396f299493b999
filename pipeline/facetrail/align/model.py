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
from facetrail.model.face import Box, Face, Image, Points, box_around, same_place
from facetrail.model.file import LARGEST, decode_model, encode_model
from facetrail.model.hierarchy import Pass
from facetrail.model.parameters import Parameters

SHIPPED = Path(__file__).parent.parent / "model" / "face87.npz"
MIN_FACE = 36
# Fed its own output frame after frame, a learned correction drifts; a start made of a few modes cannot.
START_MODES = 10
CONVINCING = 0.9  # the confidence that a new face needs: nearly all that is searched is background
SLACK = 0.85  # of the smallest size asked for: a face is narrower than its size, and fits vary
HOPELESS = -3.0  # the screen's log-odds below which a proposal is not worth finishing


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
        faces = self.confirm(image, map(self.shape.start_in_box, self.propose(image, min_face)), [], min_face)
        return [self.fit(image, start=face.points) for face in faces]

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
        return self._fit_both_ways(image, points, checked_pins(pinned, len(self.scheme)))

    def check_min_face(self, min_face: float) -> None:
        least = self.parameters.detector.size if self.parameters.detector else 1
        if not least <= min_face < math.inf:
            raise FacetrailError(f"the smallest face must be {least} pixels or more, not {min_face}")

    def propose(self, image: Image, smallest: float, largest: float = math.inf) -> list[Box]:
        """The detector's rough boxes, the likeliest first. Many hold no face: `confirm` tells."""
        assert self.parameters.detector is not None
        squares = strongest(scan(self.parameters.detector, image, smallest, largest))
        return [(x - side / 2, y - side / 2, side, side) for x, y, side, _ in squares.tolist()]

    def confirm(self, image: Image, starts: Iterable[Points], taken: Sequence[Box], min_face: float) -> list[Face]:
        """The faces that the starts lead to, the largest first, but for those in the `taken` places."""
        faces: dict[Box, Face] = {}

        def is_free(box: Box) -> bool:
            return not any(same_place(box, other) for other in (*taken, *faces))

        for start in starts:
            if is_free(box_around(start)) and (face := self._align(image, start, self.parameters.passes, screen=True)):
                box = box_around(face.points)
                if face.confidence >= CONVINCING and box[2] >= SLACK * min_face and is_free(box):
                    faces[box] = face
        return [faces[box] for box in sorted(faces, key=lambda box: -box[2])]

    def follow(self, image: Image, points: Points) -> Face:
        """One tracking step: the face that was near `points` in the frame before."""
        face = self._align(image, self.shape.project(points, START_MODES), self._video_passes)
        assert face is not None
        return face

    def _fit_both_ways(self, image: Image, start: Points, pins: Points | None) -> Face:
        """A fit and that of the mirror image err differently, so their mean is better than either."""
        face = self._align(image, start, self.parameters.passes, pins)
        assert face is not None
        if not self.parameters.mirrored:
            return face
        pairs = list(self.scheme.mirror)

        def flip(points: Points) -> Points:
            return points[pairs] * (-1, 1) + (image.shape[1] - 1, 0)

        other = self._align(image[:, ::-1], flip(start), self.parameters.passes, None if pins is None else flip(pins))
        assert other is not None
        share = (other.confidence + 1e-9) / (face.confidence + other.confidence + 2e-9)
        points = face.points + share * (flip(other.points) - face.points)
        return Face(
            points if pins is None else np.where(np.isnan(pins), points, pins),
            face.confidence + share * (other.confidence - face.confidence),
            face.point_confidence + share * (other.point_confidence[pairs] - face.point_confidence),
        )

    def _align(
        self, image: Image, points: Points, passes: Iterable[Pass], pins: Points | None = None, screen: bool = False
    ) -> Face | None:
        """With `screen`, a start that is plainly on no face is given up early."""
        parameters, evidence = self.parameters, []
        first, last = parameters.passes[0], parameters.passes[-1]
        region = Region(image, box_around(points), parameters.levels[-1].size)
        for step in passes:
            search = self.searches[step.level]
            seen = search.observe(region, points)
            if screen and step is first and regress(parameters.screen, seen.evidence)[0] < HOPELESS:
                return None
            points = search.correct(seen, step.correction)
            # The first pass needs the pins to find the face. The others judge better from an unbent shape.
            if pins is not None and step in (first, last):
                points = hold_pins(points, pins, self.shape.mean, parameters.error_covariance)
            if step.in_video:
                evidence.append(seen.evidence)
        odds = regress(parameters.judge, np.concatenate(evidence))
        probabilities = _probabilities(odds, points, image.shape[1], image.shape[0])
        if pins is not None:
            probabilities[1:][~np.isnan(pins[:, 0])] = 1
        return Face(points, float(probabilities[0]), probabilities[1:])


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

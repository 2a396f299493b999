"""A trained model, ready to find and fit faces."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from facetrail.align.cascade import Cascade, mean_of
from facetrail.align.detection import BoostedProposer, NetworkProposer
from facetrail.align.finding import Proposer, Search, Window, find_faces
from facetrail.align.local import LocalModel
from facetrail.atomic import replacing
from facetrail.errors import FacetrailError, reporting
from facetrail.model import MIN_FACE
from facetrail.model.face import Box, Face, Image, Points, checked_image
from facetrail.model.file import LARGEST, decode_model, encode_model
from facetrail.model.parameters import BoostedDetector, Parameters, ProposalNetwork

SHIPPED = Path(__file__).parent.parent / "model" / "face87.npz"
FURTHEST = 1e6  # pixels


class Model:
    """`local_models`, one for each level, replace the boosted classifiers; they are for experiments."""

    def __init__(self, parameters: Parameters, local_models: Sequence[LocalModel] | None = None) -> None:
        parameters.check()
        self.parameters, self.cascade = parameters, Cascade(parameters, local_models)
        self.scheme, self.settings, self.shape = parameters.scheme, parameters.settings, self.cascade.shape
        self.proposers: list[Proposer] = [
            *(NetworkProposer(each, self.shape) for each in parameters.all(ProposalNetwork)),
            *(BoostedProposer(each, self.shape) for each in parameters.all(BoostedDetector)),
        ]
        self.has_detector = bool(self.proposers)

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
        self.check_min_face(min_face)
        return self.find(image, [Window.whole(image, min_face)], min_face)

    def find(
        self,
        image: Image,
        windows: Sequence[Window],
        min_face: float,
        *,
        starts: Sequence[Points] = (),
        taken: Sequence[Box] = (),
        known: Sequence[Points] = (),
        dense: bool = True,
        exhaustive: bool = True,
    ) -> list[Face]:
        """The faces in a picture that has been checked, the largest first. `Search` explains the arguments."""
        if not self.has_detector:
            return [] if taken else [self.fit(image)]
        search = Search(windows, min_face, starts, taken, known, dense, exhaustive)
        return find_faces(self.cascade, self.proposers, image, search)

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
            points = self.cascade.as_start(checked_points("start", start, len(self.scheme)))
        else:
            points = self.shape.start_in_picture(image.shape[1], image.shape[0])
        pins = checked_pins(pinned, len(self.scheme))
        face = self.cascade.fit(image, points, pins)
        return mean_of(face, self.cascade.fit_mirrored(image, points, pins)) if self.parameters.mirrored else face

    def check_min_face(self, min_face: float) -> None:
        least = max((each.smallest for each in self.proposers), default=1)
        if not least <= min_face < math.inf:
            raise FacetrailError(f"the smallest face must be {least} pixels or more, not {min_face}")


def load_model(path: str | Path | None = None) -> Model:
    """The model in a file; for None or "face87", the shipped one."""
    path = SHIPPED if path is None or str(path) == "face87" else Path(path)
    with reporting(path, "read"), path.open("rb") as file:
        content = file.read(min(path.stat().st_size, LARGEST))
    model = Model(decode_model(content, str(path)))
    model.digest = hashlib.sha256(content).hexdigest()
    return model


def checked_numbers(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise FacetrailError(f"{name} must be numbers of shape {shape}") from error
    if array.shape != shape:
        raise FacetrailError(f"{name} must have shape {shape}, not {array.shape}")
    if not np.all(np.abs(array) < FURTHEST):
        raise FacetrailError(f"{name} must be finite, and below {FURTHEST:.0f} pixels")
    return array


def checked_box(box: Box) -> Box:
    x, y, width, height = checked_numbers("box", box, (4,)).tolist()
    if min(width, height) < 1:
        raise FacetrailError(f"box must be x, y, width, height, and at least a pixel large, not {box}")
    return x, y, width, height


def checked_points(name: str, points: ArrayLike, count: int) -> Points:
    array = checked_numbers(name, points, (count, 2))
    if np.ptp(array, axis=0).max() < 1:
        raise FacetrailError(f"{name} must not all lie in one place")
    return array


def checked_pins(pinned: Mapping[int, tuple[float, float]] | None, count: int) -> Points | None:
    """(n, 2), NaN where a point is free."""
    if not pinned:
        return None
    if not all(index in range(count) for index in pinned):
        raise FacetrailError(f"pinned points must be numbered from 0 to {count - 1}")
    pins = np.full((count, 2), np.nan)
    pins[list(pinned)] = checked_numbers("pinned", list(pinned.values()), (len(pinned), 2))
    return pins

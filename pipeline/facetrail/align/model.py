"""A trained model, ready to find and fit faces."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from numpy.typing import ArrayLike

from facetrail.align.aligner import Aligner, mean_of
from facetrail.align.confirmation import confirm
from facetrail.align.inputs import checked_box, checked_image, checked_pins, checked_points
from facetrail.align.proposals import propose
from facetrail.align.search import LocalModel
from facetrail.atomic import replacing
from facetrail.errors import FacetrailError
from facetrail.model.face import Box, Face, Image
from facetrail.model.file import LARGEST, decode_model, encode_model
from facetrail.model.parameters import Parameters

SHIPPED = Path(__file__).parent.parent / "model" / "face87.npz"
MIN_FACE = 36


class Model:
    """`local_models`, one for each level, replace the boosted classifiers; they are for experiments."""

    def __init__(self, parameters: Parameters, local_models: Sequence[LocalModel] | None = None) -> None:
        self.parameters = parameters
        self.scheme, self.settings, self.shape = parameters.scheme, parameters.settings, parameters.shape
        self.has_detector = parameters.detector is not None
        self.aligner = Aligner(parameters, local_models)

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
        return confirm(self.aligner, image, propose(self.parameters, image, min_face), [], min_face, thorough=True)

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
            points = self.aligner.plain(checked_points("start", start, len(self.scheme)))
        else:
            points = self.shape.start_in_picture(image.shape[1], image.shape[0])
        pins = checked_pins(pinned, len(self.scheme))
        face = self.aligner.fit(image, points, pins)
        return mean_of(face, self.aligner.second_opinion(image, points, pins)) if self.parameters.mirrored else face

    def check_min_face(self, min_face: float) -> None:
        least = self.parameters.detector.size if self.parameters.detector else 1
        if not least <= min_face < math.inf:
            raise FacetrailError(f"the smallest face must be {least} pixels or more, not {min_face}")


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

"""Fitting a model to labelled pictures, and keeping the result for each face."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from facetrail.align.model import MIN_FACE, Model
from facetrail.errors import FacetrailError
from facetrail.model.face import Box, Face, Image, Points, box_around, covered_share, overlaps
from facetrail.model.scheme import Scheme
from facetrail.model.shape import align_to, transform
from facetrail.video.photo import read_photo
from facetrail_training.evaluation.errors import (
    Array,
    face_errors,
    normaliser_distance,
    pixel_errors,
    point_errors,
    rough_box,
    scored_points,
)
from facetrail_training.labels.complete_scheme import conform
from facetrail_training.labels.labelled import LabelledPicture, Labels
from facetrail_training.work import Progress, Work

Start = Literal["box", "anchors", "detector"]

MATCH = 0.5  # the intersection over union from which a detected face is the labelled one, as is usual
IGNORED = 0.5  # a detection is not false if it shares this much of the smaller area with a region to ignore


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Arrays have a row for each labelled face, in the labels' order. A face that the detector missed is NaN."""

    scheme: Scheme
    start: Start
    paths: tuple[Path, ...]
    truth: Array  # (faces, n, 2), NaN where unlabelled
    fitted: Array  # (faces, n, 2)
    confidence: Array  # (faces,)
    point_confidence: Array  # (faces, n)
    normaliser: Array  # (faces,), in pixels
    false_faces: tuple[tuple[Path, int], ...]  # from the detector: for each picture whose every face is labelled

    @property
    def found(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.confidence)

    @cached_property
    def pixel_errors(self) -> Array:
        """(faces, n), in pixels."""
        return pixel_errors(self.fitted, self.truth)

    @cached_property
    def point_errors(self) -> Array:
        """(faces, n), in percent of the normaliser."""
        return point_errors(self.fitted, self.truth, self.scheme, self.normaliser)

    @cached_property
    def errors(self) -> Array:
        """(faces,): the mean over the scored points, in percent of the normaliser."""
        return face_errors(self.fitted, self.truth, self.scheme, self.normaliser)


def evaluate(
    model: Model,
    labels: Labels,
    start: Start = "box",
    *,
    seed: int = 0,
    min_face: int = MIN_FACE,
    progress: Progress | None = None,
) -> Evaluation:
    """Fit every labelled face: from a rough box drawn with `seed`, from its labelled anchors, or by detection."""
    if start not in get_args(Start):
        raise FacetrailError(f"the start must be one of {', '.join(get_args(Start))}, not {start}")
    scheme = model.scheme
    labels = conform(labels, scheme, Path(labels.scheme.name))
    pictures = [picture for picture in labels.pictures if picture.faces or start == "detector"]
    wholes = [[_whole(face.points, model.shape.mean) for face in picture.faces] for picture in pictures]

    def fit(index: int, rng: np.random.Generator) -> tuple[list[Face | None], int]:
        image = read_photo(pictures[index].path, grey=True)
        if start == "detector":
            return _detect(model, image, pictures[index], wholes[index], min_face)
        if start == "anchors":
            return [model.fit(image, anchors=whole[list(scheme.anchors)]) for whole in wholes[index]], 0
        return [model.fit(image, box=rough_box(whole[scored_points(scheme)], rng)) for whole in wholes[index]], 0

    results = Work(seed, progress or (lambda *_: None)).map("Evaluating", fit, range(len(pictures)))
    missed = Face(np.full((len(scheme), 2), np.nan), np.nan, np.full(len(scheme), np.nan))
    faces = [face or missed for found, _ in results for face in found]
    shape = (len(faces), len(scheme), 2)
    return Evaluation(
        scheme=scheme,
        start=start,
        paths=tuple(picture.path for picture in pictures for _ in picture.faces),
        truth=labels.shapes,
        fitted=np.reshape([face.points for face in faces], shape),
        confidence=np.array([face.confidence for face in faces]),
        point_confidence=np.reshape([face.point_confidence for face in faces], shape[:2]),
        normaliser=normaliser_distance(np.reshape([whole for each in wholes for whole in each], shape), scheme),
        false_faces=tuple(
            (picture.path, count)
            for picture, (_, count) in zip(pictures, results, strict=True)
            if picture.exhaustive and start == "detector"
        ),
    )


def _whole(points: Points, mean: Points) -> Points:
    """The mean shape stands in for unlabelled points, so that a partly labelled face has a box and a normaliser."""
    return np.where(np.isnan(points), transform(align_to(mean, points), mean), points)


def _detect(
    model: Model, image: Image, picture: LabelledPicture, wholes: list[Points], min_face: int
) -> tuple[list[Face | None], int]:
    """The detection that matches each labelled face, and the number of false ones."""
    detections = model.detect(image, min_face)
    boxes: dict[int, Box] = {index: box_around(face.points) for index, face in enumerate(detections)}
    found = np.reshape(list(boxes.values()), (-1, 4))
    pairs = [
        (score, labelled, detected)
        for labelled, whole in enumerate(wholes)
        for detected, score in enumerate(overlaps(found, box_around(whole)))
    ]
    matches: list[Face | None] = [None] * len(wholes)
    for score, labelled, detected in sorted(pairs, reverse=True):
        if score >= MATCH and matches[labelled] is None and detected in boxes:
            matches[labelled] = detections[detected]
            del boxes[detected]
    false = [box for box in boxes.values() if all(covered_share(box, region) < IGNORED for region in picture.ignore)]
    return matches, len(false)

"""What a person or a fitter can do to one face. Each edit returns a new face, so the old one serves for undo.

A fitter gives the points that a person has not placed: from a model, or until there is one, from the faces done so far.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facetrail.align.model import MIN_FACE, Model, load_model
from facetrail.errors import FacetrailError
from facetrail.model.face import DOUBTFUL, Box, Face, Image, Points, box_around, same_place
from facetrail.model.scheme import Indices, Scheme, face87
from facetrail.model.shape import align_to, transform
from facetrail_training.labels.complete_scheme import mean_shape
from facetrail_training.labels.project import AnnotatedFace, Project, Status

SMALLEST_SHARE = 16  # on a large photo, faces under 1/16 of its shorter side are not worth the wait


def shipped_model_for(scheme: Scheme) -> Model | None:
    return load_model() if scheme.points == face87().points else None


def project_model(project: Project) -> Model | None:
    """The model trained in this project, or else the shipped one if the points are the same."""
    if not project.model_path.exists():
        return shipped_model_for(project.scheme)
    model = load_model(project.model_path)
    if model.scheme.points != project.scheme.points:
        raise FacetrailError(f"{project.model_path}: has other points than the project's scheme; train again")
    return model


class ModelFitter:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.digest = model.digest
        self.shape: Points | None = model.shape.mean
        self.clicks: Indices = model.scheme.anchors

    def predict(self, image: Image) -> tuple[AnnotatedFace, ...]:
        faces = self.model.detect(image, min_face=max(MIN_FACE, min(image.shape[:2]) // SMALLEST_SHARE))
        return tuple(prediction(face, self.digest) for face in faces)

    def from_box(self, image: Image, box: Box) -> AnnotatedFace:
        return prediction(self.model.fit(image, box=box), self.digest)

    def refit(self, image: Image, face: AnnotatedFace, before: Points) -> AnnotatedFace:
        """Fit the points that are not pinned. `before` is where all were before the edit."""
        pinned = {int(index): tuple(face.points[index]) for index in np.flatnonzero(face.pinned)}
        if face.placed.all():
            fit = self.model.fit(image, start=face.points, pinned=pinned)
        else:
            fit = self.model.fit(image, anchors=face.points[list(self.clicks)], pinned=pinned)
        points = np.where(face.pinned[:, None], face.points, fit.points)
        return replace(face, points=points, confidence=fit.point_confidence)


class MeanFitter:
    """`done` holds the accepted faces, each with the (width, height) of its picture."""

    model = None
    digest = ""

    def __init__(self, scheme: Scheme, done: Sequence[tuple[Points, tuple[int, int]]]) -> None:
        self.clicks: Indices = tuple(range(len(scheme)))
        self.shape: Points | None = None
        if done:
            # Sizes are in picture diagonals and places in fractions of the picture, so no shape is stretched.
            self.shape = _usual_shape([points / np.hypot(*size) for points, size in done])
            self._centre = np.mean([np.nanmean(points, axis=0) / size for points, size in done], axis=0)

    def predict(self, image: Image) -> tuple[AnnotatedFace, ...]:
        if self.shape is None:
            return (blank_face(len(self.clicks), Status.PREDICTED),)
        size = np.array(image.shape[1::-1])
        return (AnnotatedFace.at(self.shape * np.hypot(*size) + self._centre * size, Status.PREDICTED),)

    def from_box(self, image: Image, box: Box) -> AnnotatedFace:
        if self.shape is None:
            raise FacetrailError("A box needs a shape to fill it with: place the first one point by point.")
        (x, y, side, _), (left, top, width, height) = box_around(self.shape), box
        unit = (self.shape - (x + side / 2, y + side / 2)) / side
        return AnnotatedFace.at(unit * (width + height) / 2 + (left + width / 2, top + height / 2), Status.PREDICTED)

    def refit(self, image: Image, face: AnnotatedFace, before: Points) -> AnnotatedFace:
        """Each free point follows the pins near it: the first drag moves everything, later ones less and less."""
        moves = (face.points - before)[face.pinned]
        if not len(moves) or np.isnan(moves).any():
            return face
        weights = 1 / (((before[:, None] - before[face.pinned]) ** 2).sum(axis=2) + 1e-9)
        followed = before + weights @ moves / weights.sum(axis=1, keepdims=True)
        return replace(face, points=np.where(face.pinned[:, None], face.points, followed))


Fitter = ModelFitter | MeanFitter


def prediction(face: Face, digest: str) -> AnnotatedFace:
    return replace(AnnotatedFace.at(face.points, Status.PREDICTED), confidence=face.point_confidence, model=digest)


def blank_face(count: int, status: Status) -> AnnotatedFace:
    return AnnotatedFace.at(np.full((count, 2), np.nan), status)


def _usual_shape(shapes: Sequence[Points]) -> Points:
    """Centred, with the shapes' mean size and turn. A point is NaN only if no shape has it."""
    mean = mean_shape(np.array(shapes))
    centred = np.ma.masked_invalid([transform(align_to(mean, shape), mean) for shape in shapes]).mean(axis=0)
    return np.asarray((centred - centred.mean(axis=0)).filled(np.nan))


def touched(face: AnnotatedFace) -> AnnotatedFace:
    return face if face.accepted else replace(face, status=Status.EDITED)


def pin(face: AnnotatedFace, indices: Sequence[int], positions: ArrayLike) -> AnnotatedFace:
    points, pinned = face.points.copy(), face.pinned.copy()
    points[list(indices)] = positions
    pinned[list(indices)] = True
    return touched(replace(face, points=points, pinned=pinned & ~np.isnan(points[:, 0])))


def unpin(face: AnnotatedFace, index: int) -> AnnotatedFace:
    if face.accepted:
        raise FacetrailError("This face is accepted, which pins all its points. Withdraw it first.")
    return touched(replace(face, pinned=face.pinned & (np.arange(len(face.points)) != index)))


def shift(face: AnnotatedFace, offset: Points) -> AnnotatedFace:
    return touched(replace(face, points=face.points + offset))


def toggle_hidden(face: AnnotatedFace, index: int) -> AnnotatedFace:
    return touched(replace(face, hidden=face.hidden ^ (np.arange(len(face.points)) == index)))


def swap_sides(face: AnnotatedFace, scheme: Scheme) -> AnnotatedFace:
    if not scheme.mirror:
        raise FacetrailError("The scheme does not say which points are left and right: it has no mirror.")
    order = list(scheme.mirror)
    swapped = AnnotatedFace(
        face.points[order], face.pinned[order], face.hidden[order], face.confidence[order], face.status
    )
    return touched(swapped)


def accept(face: AnnotatedFace, scheme: Scheme) -> AnnotatedFace:
    missing = np.flatnonzero(~face.placed & ~face.hidden)
    if len(missing):
        raise FacetrailError(f"{scheme.points[missing[0]]} is not placed yet: place it, or hide it if it is not there.")
    if not box_around(face.points)[2] > 0:
        raise FacetrailError("A face needs at least two points in different places.")
    return replace(face, status=Status.ACCEPTED)


def withdraw(face: AnnotatedFace) -> AnnotatedFace:
    """Stop training on a face. A person has vouched for its points, so they stay out of the model's reach."""
    return replace(face, status=Status.EDITED, pinned=face.placed) if face.accepted else face


def refit(face: AnnotatedFace, before: AnnotatedFace, image: Image, fitter: Fitter) -> AnnotatedFace:
    """The only way by which a model moves points: never those of an accepted face, and never a pinned one."""
    if face.accepted or not face.placed[list(fitter.clicks)].all():
        return face
    return fitter.refit(image, face, before.points)


def doubtful(face: AnnotatedFace) -> NDArray[np.bool_]:
    """The points that the model is unsure of, and that no person has dealt with."""
    return (face.confidence < DOUBTFUL) & face.placed & ~face.pinned & ~face.hidden & (not face.accepted)


def overlaps(face: AnnotatedFace, other: AnnotatedFace) -> bool:
    """Whether both are fits of the same face."""
    return bool(face.placed.any() and other.placed.any()) and same_place(
        box_around(face.points), box_around(other.points)
    )


def part_of(scheme: Scheme, index: int) -> list[int]:
    """The points of the first curve through this one, or the point alone."""
    return sorted(set(next((curve for curve in scheme.curves.values() if index in curve), (index,))))

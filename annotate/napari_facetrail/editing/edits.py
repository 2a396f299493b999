"""What a person can do to one face. Each edit returns a new face, so the old one serves for undo."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facetrail.errors import FacetrailError
from facetrail.model.face import DOUBTFUL, Image, Points, box_around, same_place
from facetrail.model.scheme import Scheme
from facetrail_training.labels.project import AnnotatedFace, Status
from napari_facetrail.editing.fitter import Fitter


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

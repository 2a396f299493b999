"""What a person can do to one face. Each edit returns a new face, so the old one serves for undo."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facetrail.errors import FacetrailError
from facetrail.model.face import DOUBTFUL, Image, Points, box_around, same_place
from facetrail.model.scheme import Scheme
from facetrail_training.labels.sheet import SheetFace, Standing
from napari_facetrail.editing.fitter import Fitter


def touched(face: SheetFace) -> SheetFace:
    return face if face.accepted else replace(face, standing=Standing.EDITED)


def pin(face: SheetFace, indices: Sequence[int], positions: ArrayLike) -> SheetFace:
    points, pinned = face.points.copy(), face.pinned.copy()
    points[list(indices)] = positions
    pinned[list(indices)] = True
    return touched(replace(face, points=points, pinned=pinned & ~np.isnan(points[:, 0])))


def unpin(face: SheetFace, index: int) -> SheetFace:
    if face.accepted:
        raise FacetrailError("This face is accepted, which pins all its points. Withdraw it first.")
    return touched(replace(face, pinned=face.pinned & (np.arange(len(face.points)) != index)))


def shift(face: SheetFace, offset: Points) -> SheetFace:
    return touched(replace(face, points=face.points + offset))


def toggle_hidden(face: SheetFace, index: int) -> SheetFace:
    return touched(replace(face, hidden=face.hidden ^ (np.arange(len(face.points)) == index)))


def swap_sides(face: SheetFace, scheme: Scheme) -> SheetFace:
    if not scheme.mirror:
        raise FacetrailError("The scheme does not say which points are left and right: it has no mirror.")
    order = list(scheme.mirror)
    swapped = SheetFace(
        face.points[order], face.pinned[order], face.hidden[order], face.confidence[order], face.standing
    )
    return touched(swapped)


def accept(face: SheetFace, scheme: Scheme) -> SheetFace:
    missing = np.flatnonzero(~face.placed & ~face.hidden)
    if len(missing):
        raise FacetrailError(f"{scheme.points[missing[0]]} is not placed yet: place it, or hide it if it is not there.")
    if not box_around(face.points)[2] > 0:
        raise FacetrailError("A face needs at least two points in different places.")
    return replace(face, standing=Standing.ACCEPTED)


def withdraw(face: SheetFace) -> SheetFace:
    """Stop training on a face. A person has vouched for its points, so they stay out of the model's reach."""
    return replace(face, standing=Standing.EDITED, pinned=face.placed) if face.accepted else face


def refit(face: SheetFace, before: SheetFace, image: Image, fitter: Fitter) -> SheetFace:
    """The only way by which a model moves points: never those of an accepted face, and never a pinned one."""
    if face.accepted or not face.placed[list(fitter.clicks)].all():
        return face
    return fitter.refit(image, face, before.points)


def doubtful(face: SheetFace) -> NDArray[np.bool_]:
    """The points that the model is unsure of, and that no person has dealt with."""
    return (face.confidence < DOUBTFUL) & face.placed & ~face.pinned & ~face.hidden & (not face.accepted)


def overlaps(face: SheetFace, other: SheetFace) -> bool:
    """Whether both are fits of the same face."""
    return bool(face.placed.any() and other.placed.any()) and same_place(
        box_around(face.points), box_around(other.points)
    )


def part_of(scheme: Scheme, index: int) -> list[int]:
    """The points of the first curve through this one, or the point alone."""
    return sorted(set(next((curve for curve in scheme.curves.values() if index in curve), (index,))))

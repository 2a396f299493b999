"""What must hold of labels before a model is trained or scored on them."""

import hashlib
import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from facetrail.errors import FacetrailError
from facetrail.model.face import box_around
from facetrail.model.shape import align_to, transform
from facetrail_training.labels.complete_scheme import mean_shape
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels

log = logging.getLogger(__name__)

FEWEST_POINTS = 3  # two points can be laid on any shape
FEWEST_EXAMPLES = 2
SMALLEST_FACE = 4  # pixels
SAME_FACE = 0.15  # two labellings whose points are on average nearer than this share of their size are of one face
SAME_LABELS = 1.0  # pixels: what a trip through a format of whole numbers may move a point
ODD_SHAPE = 0.25  # a mean distance from the mean shape, as a share of its size, that no turn of a head reaches
NAMED = 3  # how many examples a message lists


def check_labels(labels: Labels, source: str) -> Labels:
    """Refuse labels that cannot be right, and return the others with each picture and each face once.

    `source` names the label files in messages.
    """
    pictures = [_without_scraps(picture, len(labels.scheme)) for picture in labels.pictures]
    for picture in pictures:
        for face in picture.faces:
            _check_place(face, picture, source)
    if scraps := [old.path for old, new in zip(labels.pictures, pictures, strict=True) if new is not old]:
        log.warning(f"{source}: left out faces with fewer than {FEWEST_POINTS} points, in {_some(scraps)}")
    checked = replace(labels, pictures=_without_duplicates(pictures, source))
    if not checked.faces:
        raise FacetrailError(f"{source}: has no labelled faces (of a project's, only accepted ones count)")
    _warn_of_odd_shapes(checked, source)
    return checked


def check_coverage(labels: Labels, source: str) -> None:
    """A model trained from nothing needs examples of every point."""
    if len(labels.scheme) < FEWEST_POINTS:
        raise FacetrailError(f"{source}: a shape needs at least {FEWEST_POINTS} points, not {len(labels.scheme)}")
    if len(labels.faces) < FEWEST_EXAMPLES:
        raise FacetrailError(f"{source}: training needs at least {FEWEST_EXAMPLES} labelled faces, or --base")
    counts = np.sum([face.labelled for face in labels.faces], axis=0)
    for rare, how in (counts == 0, "never labelled"), (counts < FEWEST_EXAMPLES, "labelled only once"):
        if rare.any():
            names = _some([labels.scheme.points[index] for index in np.flatnonzero(rare)])
            holders = [each.path for each in labels.pictures if any(face.labelled[rare].any() for face in each.faces)]
            raise FacetrailError(
                f"{source}: point {names}: {how}{f' (in {_some(holders)})' if holders else ''}; "
                "label more, give a --scheme without them, or start from a --base model that has them"
            )


def _without_scraps(picture: LabelledPicture, scheme_size: int) -> LabelledPicture:
    faces = tuple(face for face in picture.faces if face.labelled.sum() >= min(FEWEST_POINTS, scheme_size))
    return picture if len(faces) == len(picture.faces) else replace(picture, faces=faces, exhaustive=False)


def _check_place(face: LabelledFace, picture: LabelledPicture, source: str) -> None:
    points = face.points[face.labelled]
    if box_around(points)[2] < SMALLEST_FACE:
        raise FacetrailError(
            f"{source}: a face in {picture.path} is under {SMALLEST_FACE} px wide; coordinates must be in pixels"
        )
    if picture.size and ((points < -1) | (points > picture.size)).any(axis=1).mean() > 0.75:
        width, height = picture.size
        raise FacetrailError(
            f"{source}: a face lies outside {picture.path}, which is {width}x{height} px; "
            "was the picture resized or cropped after it was labelled?"
        )


def _without_duplicates(pictures: list[LabelledPicture], source: str) -> tuple[LabelledPicture, ...]:
    """Copies of a picture, as 300-W has one for each face, become one picture with all their faces."""
    sizes = [picture.path.stat().st_size for picture in pictures]
    sharing = Counter(sizes)
    merged: dict[int | bytes, LabelledPicture] = {}
    repeats = []
    for picture, size in zip(pictures, sizes, strict=True):
        key = size if sharing[size] == 1 else hashlib.sha256(picture.path.read_bytes()).digest()
        first = merged.get(key, replace(picture, faces=(), ignore=()))
        faces = list(first.faces)
        for face in picture.faces:
            gap = min((_gap(face, other) for other in faces), default=np.inf)
            if gap <= SAME_LABELS:
                repeats.append(picture.path)
                twin = min(range(len(faces)), key=lambda index: _gap(face, faces[index]))
                faces[twin] = max(faces[twin], face, key=lambda each: each.labelled.sum())
            elif gap < SAME_FACE * box_around(face.points)[2]:
                copy = f" and its copy {first.path}" if first.path != picture.path else ""
                raise FacetrailError(
                    f"{source}: a face is labelled twice, {gap:.1f} px apart, in {picture.path}{copy}; remove one"
                )
            else:
                faces.append(face)
        merged[key] = replace(
            first,
            faces=tuple(faces),
            ignore=tuple(dict.fromkeys(first.ignore + picture.ignore)),
            exhaustive=first.exhaustive and picture.exhaustive,
        )
    if repeats:
        log.warning(f"{source}: {len(repeats)} duplicate face(s) count once, in {_some(repeats)}")
    return tuple(merged.values())


def _gap(one: LabelledFace, other: LabelledFace) -> float:
    shared = one.labelled & other.labelled
    return float(np.linalg.norm((one.points - other.points)[shared], axis=1).mean()) if shared.any() else np.inf


def _warn_of_odd_shapes(labels: Labels, source: str) -> None:
    """Points in the wrong order, or with left and right swapped, make a shape far from all others."""
    mean = mean_shape(labels.shapes)
    paths = []
    distances: list[float] = []
    for picture in labels.pictures:
        for face in picture.faces:
            if (face.labelled & ~np.isnan(mean[:, 0])).sum() >= FEWEST_POINTS:
                laid = transform(align_to(face.points, mean), face.points)
                paths.append(picture.path)
                distances.append(np.nanmean(np.linalg.norm(laid - mean, axis=1)))
    limit = max(ODD_SHAPE * box_around(mean)[2], 4 * np.median(distances or [0]))
    if odd := [path for path, distance in zip(paths, distances, strict=True) if distance > limit]:
        log.warning(f"{source}: check the order of the points, and left and right, in {_some(odd)}")


def _some(items: list[Path] | list[str]) -> str:
    names = list(dict.fromkeys(item.name if isinstance(item, Path) else repr(item) for item in items))
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if names[NAMED:] else "")

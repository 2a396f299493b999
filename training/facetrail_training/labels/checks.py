"""What must hold of labels before a model is trained or scored on them."""

import hashlib
import logging
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.model.face import Points, box_around
from facetrail.model.scheme import Indices, Scheme, face87
from facetrail.model.shape import align_to, transform
from facetrail_training.labels.complete_scheme import IBUG_POINTS, mean_shape, starts_with_ibug
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels

log = logging.getLogger(__name__)

type Complex = NDArray[np.complexfloating]

FEWEST_POINTS = 3  # two points can be laid on any shape
FEWEST_EXAMPLES = 2
SMALLEST_FACE = 4  # pixels
SAME_FACE = 0.15  # two labellings whose points are on average nearer than this share of their size are of one face
SAME_LABELS = 1.0  # pixels: what a trip through a format of whole numbers may move a point
ODD_SHAPE = 0.25  # a mean distance from the mean shape, as a share of its size, that no turn of a head reaches
# A face is swapped if swapping it back leaves less than this share of its Procrustes distance from the usual shape.
# In faces of all poses, profiles included, the share is at most 0.83 if they are swapped and at least 1.2 if not.
SWAPPED = 0.87
NEAR = 0.3  # the Procrustes distance within which a shape is as usual, as a nearly straight one is either way round
CROSSED = -0.7  # how far a pair of points is reversed, against its usual width; a profile's reach -0.6
WIDE_PAIR = 0.15  # of the face's width: narrower pairs do cross when the head turns
CANDIDATES = 40  # faces among which the most typical is sought
NAMED = 3  # how many examples a message lists


def check_labels(labels: Labels, source: str, usual: Points | None = None) -> Labels:
    """Refuse labels that cannot be right, and return the others with each picture and each face once.

    `source` names the label files in messages. `usual` is the mean shape of a model that the labels must agree with.
    """
    few = {face for face in labels.faces if face.labelled.sum() < min(FEWEST_POINTS, len(labels.scheme))}
    pictures = [_without(picture, few) for picture in labels.pictures]
    for picture in pictures:
        for face in picture.faces:
            _check_place(face, picture, source)
    if scraps := [old.path for old, new in zip(labels.pictures, pictures, strict=True) if new is not old]:
        log.warning(f"{source}: left out faces with fewer than {FEWEST_POINTS} points, in {_some(scraps)}")
    checked = replace(labels, pictures=_without_duplicates(pictures, source))
    if not checked.faces:
        raise FacetrailError(f"{source}: has no labelled faces (of a project's, only accepted ones count)")
    checked = _without_swapped(checked, source, usual)
    _warn_of_odd_shapes(checked, source)
    return checked


def check_coverage(labels: Labels, source: str) -> None:
    """A model trained from nothing needs examples of every point."""
    if len(labels.scheme) < FEWEST_POINTS:
        raise FacetrailError(f"{source}: a shape needs at least {FEWEST_POINTS} points, not {len(labels.scheme)}")
    if len(labels.faces) < FEWEST_EXAMPLES:
        raise FacetrailError(f"{source}: training needs at least {FEWEST_EXAMPLES} labelled faces, or --base")
    if all(face.is_covered for face in labels.faces):
        raise FacetrailError(f"{source}: every point is marked as hidden; in COCO, give visible points the flag 2")
    counts = np.sum([face.labelled for face in labels.faces], axis=0)
    for rare, how in (counts == 0, "never labelled"), (counts < FEWEST_EXAMPLES, "labelled only once"):
        if rare.any():
            names = _some([labels.scheme.points[index] for index in np.flatnonzero(rare)])
            holders = [each.path for each in labels.pictures if any(face.labelled[rare].any() for face in each.faces)]
            raise FacetrailError(
                f"{source}: point {names}: {how}{f' (in {_some(holders)})' if holders else ''}; "
                "label more, give a --scheme without them, or start from a --base model that has them"
            )


def _without(picture: LabelledPicture, unwanted: set[LabelledFace]) -> LabelledPicture:
    """A face that is left out is still in the picture, which can then be no background."""
    faces = tuple(face for face in picture.faces if face not in unwanted)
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


def _without_swapped(labels: Labels, source: str, usual: Points | None) -> Labels:
    """A few faces with left and right swapped are left out. With many, it may be the others that are wrong."""
    pairs = _mirror_pairs(labels.scheme)
    swapped = _swapped(labels, pairs, usual)
    if not swapped.any():
        return labels
    wrong = {face for face, is_swapped in zip(labels.faces, swapped, strict=True) if is_swapped}
    paths = [picture.path for picture in labels.pictures if wrong.intersection(picture.faces)]
    finding = f"{source}: {len(wrong)} of {len(swapped)} face(s) have left and right swapped, in {_some(paths)}"
    if swapped.mean() > (0.25 if pairs else 0.75):
        rule = "Left and right are the person's own" if starts_with_ibug(labels.scheme) else "Label all the same way"
        raise FacetrailError(f"{finding}. {rule}; were the pictures mirrored, or the points' order?")
    if not pairs:  # a shape without two sides, such as a wing, may truly lie either way
        log.warning(f"{finding}, or are mirror images of the others")
        return labels
    log.warning(f"{finding}; they are left out")
    return replace(labels, pictures=tuple(_without(picture, wrong) for picture in labels.pictures))


def _mirror_pairs(scheme: Scheme) -> Indices:
    """The scheme's own, or else those that the points' names show."""
    index_of = {name.lower(): index for index, name in enumerate(scheme.points)}
    other = {"left": "right", "right": "left"}
    names = (re.sub("left|right", lambda side: other[side[0]], name.lower()) for name in scheme.points)
    named = tuple(index_of.get(name, index) for index, name in enumerate(names))
    return scheme.mirror or (named if named != tuple(range(len(scheme))) else ())


def _swapped(labels: Labels, pairs: Indices, usual: Points | None) -> NDArray[np.bool_]:
    """For each face, whether it is swapped against `usual`, a frontal iBUG face, or else most of the others."""
    shapes, is_ibug = labels.shapes @ (1, 1j), starts_with_ibug(labels.scheme)
    if is_ibug:
        usual = np.full((len(labels.scheme), 2), np.nan)
        usual[:IBUG_POINTS] = np.array(face87().head.shape_3d)[:IBUG_POINTS, :2]
    reference = (_typical_shape(labels) if usual is None else usual) @ (1, 1j)
    distance, scale = _procrustes(shapes, reference)
    other_way, _ = _procrustes(shapes, reference[list(pairs)] if pairs else reference.conj())
    swapped = (other_way < SWAPPED * distance) & (distance > NEAR)
    if is_ibug and pairs:  # one part alone may be swapped, such as the eyes
        widths = reference - reference[list(pairs)]
        wide = np.abs(widths) > WIDE_PAIR * np.nanmax(np.abs(widths))
        spans = (shapes - shapes[:, list(pairs)])[:, wide] * (scale[:, None] * widths[wide]).conj()
        swapped |= (spans.real < CROSSED * np.abs(scale[:, None] * widths[wide]) ** 2).any(axis=1)
    return swapped


def _procrustes(shapes: Complex, reference: Complex) -> tuple[NDArray[np.float64], Complex]:
    """Each shape's Procrustes distance from the reference, 0 to 1, and the factor that turns and scales that onto it.

    Points are complex numbers. With fewer than three in common, both are NaN.
    """
    shared = ~np.isnan(shapes + reference)
    counts = shared.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        one, other = (np.where(shared, points, 0) for points in (shapes, reference))
        one, other = (shared * (points - points.sum(axis=1, keepdims=True) / counts) for points in (one, other))
        sizes, norms = (np.abs(one) ** 2).sum(axis=1), (np.abs(other) ** 2).sum(axis=1)
        scale = np.where(counts[:, 0] >= FEWEST_POINTS, (one * other.conj()).sum(axis=1) / norms, np.nan)
        return np.sqrt(np.maximum(1 - np.abs(scale) ** 2 * norms / sizes, 0)), scale


def _typical_shape(labels: Labels) -> Points:
    """The mean of the half of the faces that are most alike, so that no bad face sways it, wherever it stands."""
    points = labels.shapes
    shapes, counts = points @ (1, 1j), np.isfinite(points[..., 0]).sum(axis=1)
    full = shapes[counts >= np.median(counts)]
    candidates = full[:: len(full) // CANDIDATES + 1]
    distances = min((np.nan_to_num(_procrustes(shapes, each)[0], nan=1) for each in candidates), key=np.sum)
    return mean_shape(points[distances <= np.median(distances)])


def _warn_of_odd_shapes(labels: Labels, source: str) -> None:
    """Points in the wrong order make a shape far from all others."""
    mean = _typical_shape(labels)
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

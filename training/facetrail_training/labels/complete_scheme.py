"""The scheme of labels that say little about their points: recognising it, matching it to another, completing it."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.model.face import Points
from facetrail.model.scheme import Eyes, Indices, Scheme, TrainingHints, face87, read_scheme
from facetrail.model.shape import align_to, transform
from facetrail_training.labels.labelled import LabelledFace, Labels

IBUG_POINTS = 68  # face87 starts with those of iBUG 300-W, in their usual order
SYMMETRIC = 0.85  # a face turned well aside still reaches this, and other shapes of 68 points fall far short
ANCHORS = 6
FEWEST_SEARCHED = (12, 24)  # at the two coarser levels: fewer points hold a shape too loosely, and save little time


def numbered(count: int) -> list[str]:
    return [str(index) for index in range(count)]


def is_numbered(scheme: Scheme) -> bool:
    return all(name.isdecimal() for name in scheme.points)


def scheme_named(name: str, points: list[str], source: Path, curves: dict[str, Indices] | None = None) -> Scheme:
    """The scheme of a file that gives only names. The names of a built-in scheme bring the rest of it."""
    if tuple(points[:IBUG_POINTS]) == face68().points:
        for known in (face68(), face87()):
            if tuple(points) == known.points:
                return known
    return Scheme.from_dict({"name": name, "points": points, "curves": curves or {}}, source)


@cache
def face68() -> Scheme:
    """The iBUG points alone."""
    full = face87()

    def kept(indices: Indices) -> Indices:
        return tuple(index for index in indices if index < IBUG_POINTS)

    # A brow without its lower edge is an open curve.
    curves = {name: kept(curve[:-1] if "brow" in name else curve) for name, curve in full.curves.items()}
    return Scheme(
        name="face68",
        points=full.points[:IBUG_POINTS],
        curves=curves,
        mirror=kept(full.mirror),
        normaliser=full.normaliser,
        hints=TrainingHints(full.anchors, tuple(map(kept, full.hints.levels))),
        eyes=Eyes(full.eyes.lids),
    )


def load_scheme(name: str) -> Scheme:
    """A built-in scheme by its name, or else the one in that file."""
    if name == "face68":
        return face68()
    return face87() if name == "face87" else read_scheme(name)


def starts_with_ibug(scheme: Scheme) -> bool:
    return scheme.points[:IBUG_POINTS] == face68().points


def recognise_ibug(labels: Labels) -> Scheme:
    """face68 for 68 numbered points that are symmetric in just the way that iBUG's are, else the labels' own scheme."""
    if len(labels.scheme) != IBUG_POINTS or not is_numbered(labels.scheme) or labels.scheme.mirror:
        return labels.scheme
    shapes = labels.shapes @ (1, 1j)
    shapes = shapes[~np.isnan(shapes).any(axis=1)]
    shapes -= shapes.mean(axis=1, keepdims=True)
    # How well each shape's mirror image, with its points swapped, can be turned and scaled onto it.
    overlaps = np.abs((shapes * shapes[:, face68().mirror]).sum(axis=1))
    symmetric = overlaps > SYMMETRIC * (np.abs(shapes) ** 2).sum(axis=1)
    return face68() if symmetric.sum() > len(shapes) / 2 else labels.scheme


def conform(labels: Labels, scheme: Scheme, source: Path) -> Labels:
    """The labels with the points of `scheme`, in its order; those that they lack are unlabelled."""
    if labels.scheme.points == scheme.points:
        return replace(labels, scheme=scheme)
    origins = np.array(_origins(labels.scheme, scheme, source))
    absent = origins < 0

    def reordered(face: LabelledFace) -> LabelledFace:
        return LabelledFace(np.where(absent[:, None], np.nan, face.points[origins]), face.hidden[origins] & ~absent)

    return Labels(scheme, tuple(replace(each, faces=tuple(map(reordered, each.faces))) for each in labels.pictures))


def _origins(given: Scheme, wanted: Scheme, source: Path) -> list[int]:
    """For each wanted point, its index among the given ones, or -1."""
    given_names, wanted_names = set(given.points), set(wanted.points)
    has_names = not is_numbered(given) and not is_numbered(wanted)
    if given_names == wanted_names or (has_names and (given_names < wanted_names or given_names > wanted_names)):
        index_of = {name: index for index, name in enumerate(given.points)}
        return [index_of.get(name, -1) for name in wanted.points]
    is_ibug = len(given) == IBUG_POINTS and starts_with_ibug(wanted) and given_names.isdisjoint(wanted_names)
    if is_ibug or (len(given) == len(wanted) and not has_names):
        # Numbers that some tool has sorted as text, 10 before 2, go back in order.
        order = sorted(range(len(given)), key=lambda index: float(given.points[index]) if is_numbered(given) else index)
        return order + [-1] * (len(wanted) - len(given))
    if not has_names:
        raise FacetrailError(f"{source}: has {len(given)} points a face, but scheme {wanted.name} has {len(wanted)}")
    stranger = next(name for name in given.points if name not in wanted_names)
    raise FacetrailError(
        f"{source}: its point {stranger!r} is not among the {len(wanted)} of scheme {wanted.name}; "
        "points are matched by name"
    )


def complete_scheme(labels: Labels) -> Labels:
    """Fill what the scheme leaves empty with points that are spread over the mean shape."""
    scheme = labels.scheme
    if scheme.anchors and scheme.normaliser and scheme.hints.levels:
        return labels
    shapes = labels.shapes
    order = _spread_order(mean_shape(shapes), counts=np.isfinite(shapes[..., 0]).sum(axis=0))

    def first(count: int) -> tuple[int, ...]:
        return tuple(sorted(order[:count]))

    shares = (len(scheme) // 4, len(scheme) // 2)
    hints = TrainingHints(
        anchors=scheme.anchors or first(min(ANCHORS, max(2, len(scheme) // 2))),
        levels=scheme.hints.levels or tuple(first(max(pair)) for pair in zip(shares, FEWEST_SEARCHED, strict=True)),
    )
    return replace(labels, scheme=replace(scheme, normaliser=scheme.normaliser or first(2), hints=hints))


def mean_shape(shapes: NDArray[np.float64]) -> Points:
    """The mean of (faces, n, 2), each laid on the most fully labelled one. NaN for a point that none has."""
    labelled = np.isfinite(shapes[..., 0])
    fullest = labelled.sum(axis=1).argmax()
    usable = shapes[(labelled & labelled[fullest]).sum(axis=1) >= 2]
    aligned = np.array([transform(align_to(shape, shapes[fullest]), shape) for shape in usable])
    return np.ma.masked_invalid(aligned.reshape(-1, *shapes.shape[1:])).mean(axis=0).filled(np.nan)


def _spread_order(mean: Points, counts: NDArray[np.int64]) -> list[int]:
    """The two points furthest apart, then always the one furthest from those before it.

    Points that are often unlabelled come last, since a face without them could be neither started nor scored.
    """
    usual = counts >= 0.9 * np.sort(counts)[-2]
    distances = np.nan_to_num(np.linalg.norm(mean[:, None] - mean, axis=2))
    order = [int((distances * np.outer(usual, usual)).max(axis=1).argmax())]
    while len(order) < len(mean):
        merit = distances[order].min(axis=0) + usual * (distances.max() + 1)
        merit[order] = -1
        order.append(int(merit.argmax()))
    return order

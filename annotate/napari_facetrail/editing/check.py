"""Ranking accepted faces by how likely they are to hold a mistake."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.model.face import Points, box_around
from facetrail.model.scheme import Scheme
from facetrail.model.shape import ShapeModel, align_to, transform
from facetrail_training.labels.complete_scheme import mean_shape
from facetrail_training.labels.project import Project
from facetrail_training.work import Progress
from napari_facetrail.editing.edits import shipped_model_for

MODES = 20  # enough for pose and expression, too few to explain a slip of the hand
FEWEST_FACES = 3  # among which one can stand out, without a shape model
REFERENCE_FACES = 500
LEAST_SPREAD = 0.01  # of a face's size: no person clicks more exactly
MOST_SPREAD = 0.02  # around a shape model; more means that most faces share a mistake
SUSPECT = 6.0  # times a point's usual distance from its expected place
SWAPPED = 0.6  # swapping must leave less than this share of the distance


@dataclass(frozen=True)
class Finding:
    key: str
    title: str
    face: int
    point: int
    reason: str
    score: float


def check_labels(project: Project, progress: Progress) -> list[Finding]:
    """Worst first. Never by the project's own model, which has learned the mistakes."""
    keys, faces = project.keys(), []
    for done, key in enumerate(keys):
        progress("Reading labels", done, len(keys))
        annotation = project.read(key)
        faces += [
            (annotation, index, face.points)
            for index, face in enumerate(annotation.faces or ())
            if face.accepted and box_around(face.points)[2] > 0
        ]
    model = shipped_model_for(project.scheme)
    if len(faces) < (fewest := 1 if model else FEWEST_FACES):
        raise FacetrailError(f"Too few faces are accepted to check them: it takes {fewest}.")
    shapes = [points for *_, points in faces]
    reference = model.shape if model else _median_shape(shapes[:REFERENCE_FACES])
    distances, references = [], []
    for done, points in enumerate(shapes):
        progress("Comparing shapes", done, len(shapes))
        references.append(_reference_for(points, project.scheme, reference))
        distances.append(_distances(points, references[-1]))
    placed = ~np.isnan(np.array(shapes)[..., 0])
    usual = np.ma.median(np.ma.masked_array(distances, ~placed), axis=0).filled(0)
    usual = np.clip(usual, LEAST_SPREAD, MOST_SPREAD if model else None)
    findings = []
    for (annotation, index, points), distance, own in zip(faces, distances, references, strict=True):
        scores = distance / usual
        if scores.max() > SUSPECT:
            worst, score = int(scores.argmax()), float(np.linalg.norm(scores))
            reason = _reason(points, distance, worst, project.scheme, own)
            findings.append(Finding(annotation.key, annotation.title, index, worst, reason, score))
    return sorted(findings, key=lambda finding: -finding.score)


def _reference_for(points: Points, scheme: Scheme, reference: ShapeModel | Points) -> ShapeModel | Points:
    """A shape model of all poses explains a swapped face as a head that is turned right round. Its mean does not."""
    if isinstance(reference, ShapeModel) and scheme.mirror:
        both_ways = points, points[list(scheme.mirror)]
        distance, swapped = (np.linalg.norm(_distances(each, reference.mean)) for each in both_ways)
        if swapped < SWAPPED * distance:
            return reference.mean
    return reference


def _reason(
    points: Points, distance: NDArray[np.float64], worst: int, scheme: Scheme, reference: ShapeModel | Points
) -> str:
    name = scheme.points[worst]
    if scheme.mirror:
        mirror = np.array(scheme.mirror)
        trials = {"left and right are swapped": np.arange(len(scheme))}
        trials |= {f"{part} is on the wrong side": np.array(curve) for part, curve in scheme.curves.items()}
        trials[f"{name} and {scheme.points[mirror[worst]]} are swapped"] = np.array([worst])
        remaining = {}
        for reason, some in trials.items():
            both, swapped = np.union1d(some, mirror[some]), points.copy()
            swapped[both] = points[mirror[both]]
            remaining[reason] = np.linalg.norm(_distances(swapped, reference))
        best = min(remaining, key=remaining.__getitem__)
        if remaining[best] < SWAPPED * np.linalg.norm(distance):
            return best
    return f"{name} is {distance[worst]:.0%} of the face's size from its expected place"


def _distances(points: Points, reference: ShapeModel | Points) -> NDArray[np.float64]:
    """From each point to the nearest plausible shape, in face sizes; 0 where not placed."""
    mean = reference.mean if isinstance(reference, ShapeModel) else reference
    expected = transform(align_to(mean, points), mean)
    if isinstance(reference, ShapeModel):
        for _ in range(3 if np.isnan(points).any() else 1):
            expected = reference.project(np.where(np.isnan(points), expected, points), MODES)
    return np.nan_to_num(np.linalg.norm(points - expected, axis=1) / box_around(points)[2])


def _median_shape(shapes: list[Points]) -> Points:
    mean = mean_shape(np.array(shapes))
    aligned = np.ma.masked_invalid([transform(align_to(shape, mean), shape) for shape in shapes])
    return np.asarray(np.ma.median(aligned, axis=0).filled(np.nan))

"""Trying a new model on its own pictures, so that one that cannot work is never taken for a success."""

import math
from dataclasses import dataclass, replace

import numpy as np

from facetrail.align.model import MIN_FACE, Model
from facetrail.model.face import DOUBTFUL, box_around
from facetrail_training.evaluation.evaluate import evaluate
from facetrail_training.labels.labelled import Labels
from facetrail_training.work import Progress

PICTURES = 50
IN_PLACE = 0.1  # of a face's size: a fit whose points are further off on average has not found it
WORKING, SOUND = 0.25, 0.75  # shares of the faces found; the detector misses many that are turned or covered


@dataclass(frozen=True)
class Trial:
    faces: int
    pictures: int
    found: int
    error: float  # the median of the found faces' mean errors, in pixels
    min_face: int

    @property
    def passed(self) -> bool:
        return self.found >= WORKING * self.faces

    def __str__(self) -> str:
        option = f" with --min-face {self.min_face}" if self.min_face < MIN_FACE else ""
        error = f", with a median error of {self.error:.1f} px" if self.found else ""
        advice = "" if self.found >= SOUND * self.faces else " Check the labels, and label more faces."
        return (
            f"Tried on {self.pictures} of its own picture(s){option}, "
            f"the model finds {self.found} of {self.faces} face(s){error}.{advice}"
        )


def try_model(model: Model, labels: Labels, progress: Progress | None = None) -> Trial:
    """Look for the faces as tracking does in a first frame: from the picture alone, and passing over doubtful fits."""
    pictures = [picture for picture in labels.pictures if picture.faces]
    chosen = np.linspace(0, len(pictures) - 1, min(len(pictures), PICTURES)).round().astype(int)
    sample = replace(labels, pictures=tuple(pictures[index] for index in chosen))
    sizes = np.array([box_around(face.points)[2] for face in sample.faces])
    min_face = MIN_FACE
    if model.has_detector and np.median(sizes) < MIN_FACE:
        min_face = math.ceil(max(proposer.smallest for proposer in model.proposers))
    result = evaluate(model, sample, "detector", min_face=min_face, progress=progress)
    confident = result.confidence >= DOUBTFUL
    errors = np.nanmean(result.pixel_errors[confident], axis=1)
    errors = errors[errors < IN_PLACE * sizes[confident]]
    return Trial(len(sizes), len(chosen), len(errors), float(np.median(errors)) if len(errors) else np.nan, min_face)

"""From label files to a model file that is known to work: the one way in for the command and the plugin."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facetrail.align.model import MIN_FACE, Model
from facetrail.errors import FacetrailError
from facetrail.model.face import DOUBTFUL, box_around
from facetrail.model.scheme import Scheme
from facetrail_training.evaluation.evaluate import evaluate
from facetrail_training.labels.checks import check_coverage, check_labels
from facetrail_training.labels.complete_scheme import complete_scheme
from facetrail_training.labels.labelled import Labels
from facetrail_training.labels.read import name_of, read_labels
from facetrail_training.labels.split import split
from facetrail_training.publishing import ModelOutput
from facetrail_training.settings import Settings
from facetrail_training.train import train
from facetrail_training.work import Progress

PICTURES = 50  # on which a new model is tried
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


def train_on_files(
    paths: Sequence[Path],
    output: Path,
    settings: Settings,
    *,
    base: Model | None,
    scheme: Scheme | None,
    progress: Progress,
    say: Callable[[str], None],
    validate: float | None = None,
    overwrite: bool = False,
    move_aside: bool = False,
) -> tuple[Model, Path, Labels | None]:
    """Read, check and complete the labels, train, try the model, and publish it.

    Returns the model, its file and the labels held back. Another model at `output` that must stay is refused
    before the work, unless `move_aside` gives it a numbered name.
    """
    source, usual = name_of(paths), base.shape.mean if base else None
    labels = check_labels(read_labels(paths, base.scheme if base else scheme), source, usual)
    destination = ModelOutput(output, labels, overwrite)
    if not move_aside:
        destination.check()
    labels, held_back = (labels, None) if validate is None else split(labels, validate, settings.seed)
    if not base:
        check_coverage(labels, source)
    labels = complete_scheme(labels)
    say(f"Training on {len(labels.faces)} face(s) of {len(labels.scheme)} points in {len(labels.pictures)} picture(s)")
    model = train(labels, settings, base=base, progress=progress)
    trial = try_model(model, labels, progress)
    if not trial.passed:
        # It may have taken hours, and may still fit a face from anchors.
        kept = ModelOutput(output.with_suffix(".rejected.npz"), labels).publish(model)
        raise FacetrailError(f"{output}: not written, as the model does not work. {trial} It is kept as {kept.name}.")
    say(str(trial))
    return model, destination.publish(model, move_aside=move_aside), held_back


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

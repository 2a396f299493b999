"""The measurements behind the paper's figures 1 and 2 and its table 1, for one method."""

import time
from dataclasses import dataclass, replace

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.paper.baselines import Baseline, canvas_of
from benchmarks.paper.methods import WORK
from facetrail.align.local import BoostedLocalModel, window_corners
from facetrail.align.model import Model
from facetrail.align.region import Region
from facetrail.model.face import Image, Points, box_around
from facetrail.video.photo import read_photo
from facetrail_training.evaluation.errors import face_errors
from facetrail_training.evaluation.evaluate import evaluate
from facetrail_training.labels.labelled import Labels
from facetrail_training.shape import fill_unlabelled

LOWER_LIP = 57
AROUND = 32  # the side of the paper's region of interest, in pixels of a face of FACE_SIZE
FACE_SIZE = 180
EYE_DISTANCE = 87  # pixels between the eyes' centres in the paper's test of robustness
SHIFTS = np.arange(-40, 41, 10)
SAMPLE = 100  # faces for the peaks and figure 2c, which cost Gabor ASM a large window and nine fits each
TIMED = 20
PARTS = {
    "jaw": range(17),
    "brows": range(17, 27),
    "nose": range(27, 36),
    "eyes": range(36, 48),
    "mouth": range(48, 68),
    "added": range(68, 87),
}

Sample = list[tuple[Image, Points]]


@dataclass(frozen=True)
class Result:
    """Errors are in percent of the distance between the outer eye corners."""

    start_errors: np.ndarray  # (faces,), of the shape that is regressed from the six anchors
    errors: np.ndarray  # (faces,)
    point_errors: np.ndarray  # (faces, points)
    shifted_errors: np.ndarray  # (sample, SHIFTS)
    lip_peaks: np.ndarray  # (sample, 2): x and y from the label to the highest response, at FACE_SIZE
    milliseconds: float  # for one iteration


def sample_faces(labels: Labels, model: Model, count: int) -> Sample:
    """Evenly spread over the set, and the same for every method."""
    paths = [picture.path for picture in labels.pictures for _ in picture.faces]
    shapes = fill_unlabelled(labels.shapes, model.shape.mean, np.zeros((model.shape.mean.size,) * 2))
    chosen = np.unique(np.linspace(0, len(paths) - 1, count).astype(int))
    return [(read_photo(paths[face], grey=True), shapes[face]) for face in chosen]


def measure(model: Model, labels: Labels) -> Result:
    evaluation = evaluate(model, labels, "anchors")
    sample = sample_faces(labels, model, SAMPLE)
    anchors = list(model.scheme.anchors)
    starts = np.array([model.shape.start_from_anchors(model.scheme.anchors, each[anchors]) for each in labels.shapes])
    return Result(
        face_errors(starts, labels.shapes, model.scheme),
        evaluation.errors,
        evaluation.point_errors,
        shifted_errors(model, sample),
        lip_peaks(model, sample),
        time_iteration(model, sample[:TIMED]),
    )


def shifted_errors(model: Model, sample: Sample) -> np.ndarray:
    """(faces, SHIFTS): the error from a start that is moved sideways."""

    def fit(face: tuple[Image, Points], _: np.random.Generator) -> np.ndarray:
        image, truth = face
        pixel = np.linalg.norm(truth[36:42].mean(axis=0) - truth[42:48].mean(axis=0)) / EYE_DISTANCE
        anchors = truth[list(model.scheme.anchors)]
        fits = [model.fit(image, anchors=anchors + np.array([shift * pixel, 0])).points for shift in SHIFTS]
        return face_errors(np.array(fits), truth, model.scheme)

    return np.array(WORK.map("Shifting", fit, sample))


def lip_responses(model: Model, sample: Sample) -> tuple[np.ndarray, float]:
    """The finest local model's response around the lower lip, (faces, side, side), with the label in the middle.

    Also returns how many pixels of a FACE_SIZE face one of its steps is.
    """
    search = model.cascade.searches[-1]
    level = search.level
    level = replace(level, window=AROUND, width=level.width + AROUND, height=level.height + AROUND)
    if isinstance(search.local_model, Baseline):
        respond = type(search.local_model)(model.scheme, level, search.local_model.gaussians).respond_everywhere
    else:
        respond = BoostedLocalModel(level).respond
    row, step = level.points.tolist().index(LOWER_LIP), FACE_SIZE / level.size
    middle, reach = AROUND // 2, int((AROUND // 2 - 1) / step)

    def surface(face: tuple[Image, Points], _: np.random.Generator) -> np.ndarray:
        image, truth = face
        canvas, shape = canvas_of(Region(image, box_around(truth)), truth, model.shape.mean, level)
        corners = window_corners(shape, level.points, AROUND, level.classifiers.reach, level.width, level.height)
        corners[row] = np.rint(shape[LOWER_LIP]) - middle
        near = slice(middle - reach, middle + reach + 1)
        return respond(canvas, corners, shape)[0][row, near, near]

    return np.array(WORK.map("Responses", surface, sample)), step


def lip_peaks(model: Model, sample: Sample) -> np.ndarray:
    surfaces, step = lip_responses(model, sample)
    side = surfaces.shape[1]
    rows, columns = np.divmod(surfaces.reshape(len(surfaces), -1).argmax(axis=1), side)
    return (np.column_stack([columns, rows]) - side // 2) * step


def time_iteration(model: Model, sample: Sample) -> float:
    """Median CPU milliseconds, on one core, to warp, search for all the points and fit the shape once."""
    search, correction, times = model.cascade.searches[-1], model.cascade.passes[-1].correction, []
    cv2.setNumThreads(1)  # idle threads that spin would count as CPU time
    with threadpool_limits(1):
        for image, truth in sample:
            region = Region(image, box_around(truth))
            for _ in range(3):
                began = time.process_time()
                search.correct(search.observe(region, truth), correction)
                times.append(time.process_time() - began)
    return 1000 * float(np.median(times))

"""Training the detector: one boosted classifier for the whole face, taught by its own false alarms."""

import math

import numpy as np
from numpy.typing import NDArray

from facetrail.align.channels import integral_channels
from facetrail.align.detection import SCALE_STEP
from facetrail.align.haar import place_features
from facetrail.model.classifiers import CASCADE_STEP, Classifiers, Detector
from facetrail.model.face import Image, box_around
from facetrail_training.background import Scene, find_background, patch_around
from facetrail_training.boosting import boost
from facetrail_training.features import draw_features, feature_bins, with_ranges
from facetrail_training.views import Views
from facetrail_training.work import Work

SIZE = 18  # half the smallest face by default, so that the first layer is a plain halving
REACH, CANVAS, POOL = 12, 48, 2048
ROUNDS = (32, 96, 192, 320)  # weak classifiers; between two trainings, false alarms are added
MISSED = 0.04  # of the positives, by the last threshold; a face has several windows in which to be found
DROPPED = 0.012  # of the rest, at the first step of the cascade; each later step drops fewer
CENTRE = np.array([[CANVAS // 2, CANVAS // 2]])


def cascade_thresholds(
    positives: NDArray[np.uint8], chosen: NDArray[np.int64], tables: NDArray[np.int8]
) -> NDArray[np.int16]:
    votes = tables[np.arange(len(chosen)), positives[:, chosen]].cumsum(axis=1)[:, CASCADE_STEP - 1 :: CASCADE_STEP]
    last = np.quantile(votes[:, -1], MISSED)
    votes, thresholds = votes[votes[:, -1] >= last], []
    for step in range(votes.shape[1] - 1):
        thresholds.append(np.quantile(votes[:, step], DROPPED / (step + 1)))
        votes = votes[votes[:, step] >= thresholds[-1]]
    return np.array([*thresholds, last], np.int16)


def train_detector(views: Views, scenes: list[Scene], channels: int, count: int, work: Work) -> Detector:
    """`count` is the number of positives."""

    def render_face(_: int, rng: np.random.Generator) -> Image:
        view = views.draw(rng, covered=0.1)
        x, y, side, _side = box_around(view.points)
        shift_x, shift_y = side * (0.5 + rng.uniform(-0.6, 0.6, 2) / SIZE)
        side *= SCALE_STEP ** rng.uniform(-0.55, 0.55)
        return patch_around(view.image, x + shift_x, y + shift_y, side, rng.normal(0, 0.13), SIZE, CANVAS)

    faces = work.repeat("Detector: views", render_face, count)
    pool = draw_features(POOL, channels, REACH, REACH / 2.5, work.rng("detector"))
    pool = with_ranges(pool, [(integral_channels(face, channels), CENTRE) for face in faces[:500]])
    placed = place_features(pool, CANVAS, CANVAS)

    def measure(patch: Image) -> NDArray[np.uint8]:
        return feature_bins(integral_channels(patch, channels), CENTRE, placed)[0]

    def measure_background(step: str, found: list[tuple[Image, NDArray[np.float64]]]) -> list[NDArray[np.uint8]]:
        def job(index: int, _: np.random.Generator) -> NDArray[np.uint8]:
            image, (x, y, side) = found[index]
            return measure(patch_around(image, x, y, side, 0, SIZE, CANVAS))

        return work.repeat(step, job, len(found))

    positives = np.array(work.repeat("Detector: features", lambda index, _: measure(faces[index]), count))
    negatives: list[NDArray[np.uint8]] = []
    detector = None
    for round_, length in enumerate(ROUNDS, 1):
        step = f"Detector, round {round_} of {len(ROUNDS)}"
        # A weak detector has false alarms everywhere, so the early rounds need few scenes.
        some = scenes[: max(len(scenes) * length // ROUNDS[-2], 200)]
        found = find_background(f"{step}: search", some, detector, math.ceil(count / len(some)), work)
        negatives += measure_background(f"{step}: features", found)
        chosen, tables = boost(positives, np.array(negatives), length, work.rng(step))
        classifier = Classifiers(pool[None, chosen], tables[None], channels, REACH)
        detector = Detector(SIZE, classifier, cascade_thresholds(positives, chosen, tables))
    assert detector is not None
    return detector

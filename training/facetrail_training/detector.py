"""Training the detector: one boosted classifier for the whole face, taught by its own false alarms."""

import math

import numpy as np
from numpy.typing import NDArray

from facetrail.align.channels import integral_channels
from facetrail.align.detection import SCALE_STEP
from facetrail.align.haar import place_features
from facetrail.model.classifiers import BINS, CASCADE_STEP, Classifiers, Detector
from facetrail.model.face import Image, box_around
from facetrail_training.background import Scene, find_background, patch_around
from facetrail_training.boosting import boost
from facetrail_training.features import draw_features, feature_bins, with_ranges
from facetrail_training.views import Views
from facetrail_training.work import Work

SIZE = 18  # half the smallest face by default, so that the first layer is a plain halving
REACH, CANVAS, POOL = 11, 48, 3072
TRIAL = 24_000  # late rounds gain so little that a small sample would choose by chance
HOPELESS = 0.02  # of the positives are dropped after each training: learning them costs many false alarms
ROUNDS = (8, 24, 56, 120, 240, 400)  # weak classifiers; each round adds to the last, on its false alarms
NEW_NEGATIVES, KEPT_NEGATIVES = 2, 6  # for each positive
ROLL = 0.12  # radians, one sigma, beyond what the photos have
MISSED = 0.05  # of the positives, by the last threshold; a face has several windows in which to be found
DROPPED = 0.022  # of the rest, at the first step of the cascade; each later step drops fewer
CENTRE = np.array([[CANVAS // 2, CANVAS // 2]])


def running_votes(bins: NDArray[np.uint8], chosen: NDArray[np.int64], tables: NDArray[np.int8]) -> NDArray[np.int64]:
    """Each sample's votes after each step of the cascade."""
    return tables[np.arange(len(chosen)), bins[:, chosen]].cumsum(axis=1)[:, CASCADE_STEP - 1 :: CASCADE_STEP]


def cascade_thresholds(votes: NDArray[np.int64]) -> NDArray[np.int16]:
    """From the positives' running votes."""
    last = np.quantile(votes[:, -1], MISSED)
    votes, thresholds = votes[votes[:, -1] >= last], []
    for step in range(votes.shape[1] - 1):
        thresholds.append(np.quantile(votes[:, step], DROPPED / (step + 1)))
        votes = votes[votes[:, step] >= thresholds[-1]]
    return np.array([*thresholds, last], np.int16)


def train_detector(views: Views, scenes: list[Scene], channels: int, count: int, work: Work) -> Detector:
    """`count` is the number of positives."""

    def render_face(_: int, rng: np.random.Generator) -> Image:
        view = views.draw(rng, covered=0)
        x, y, side, _side = box_around(view.points)
        shift_x, shift_y = side * (0.5 + rng.uniform(-0.6, 0.6, 2) / SIZE)
        side *= SCALE_STEP ** rng.uniform(-0.55, 0.55)
        return patch_around(view.image, x + shift_x, y + shift_y, side, rng.normal(0, ROLL), SIZE, CANVAS)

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
    negatives, chosen, tables = positives[:0], np.empty(0, np.int64), np.empty((0, BINS), np.int8)
    detector = None
    for round_, length in enumerate(ROUNDS, 1):
        step = f"Detector, round {round_} of {len(ROUNDS)}"
        # A weak detector has false alarms everywhere, so the early rounds need few scenes.
        some = scenes[: max(len(scenes) * length // ROUNDS[-2], 200)]
        found = find_background(f"{step}: search", some, detector, math.ceil(NEW_NEGATIVES * count / len(some)), work)
        negatives = np.vstack([negatives, *measure_background(f"{step}: features", found)])[-KEPT_NEGATIVES * count :]
        votes = [running_votes(bins, chosen, tables)[:, -1:].sum(axis=1) for bins in (positives, negatives)]
        more_chosen, more_tables = boost(positives, negatives, length - len(chosen), TRIAL, work.rng(step), votes)
        chosen, tables = np.append(chosen, more_chosen), np.vstack([tables, more_tables])
        running = running_votes(positives, chosen, tables)
        classifier = Classifiers(pool[None, chosen], tables[None], channels, REACH)
        detector = Detector(SIZE, classifier, cascade_thresholds(running))
        positives = positives[running[:, -1] >= np.quantile(running[:, -1], HOPELESS)]
    assert detector is not None
    return detector

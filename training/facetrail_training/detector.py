"""Training the boosted detector: one classifier for the whole face, taught by its own false alarms."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.align.detection import SCALE_STEP, Hits, NetworkProposer, scan, strongest
from facetrail.align.local import integral_channels, place_features
from facetrail.align.model import Model
from facetrail.align.region import Region
from facetrail.model.face import Image, box_around, overlaps, square
from facetrail.model.parameters import BINS, CASCADE_STEP, BoostedDetector, Classifiers, ProposalNetwork
from facetrail.model.shape import ShapeModel, similarity
from facetrail.video.photo import read_photo
from facetrail_training.augmentation import Sampler
from facetrail_training.boosting import boost, draw_features, feature_bins, with_ranges
from facetrail_training.examples import Example
from facetrail_training.labels.labelled import LabelledPicture, Labels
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
LONGEST_SIDE = 640  # pictures are shrunk to this; small false alarms are the common ones anyway
MINED_ODDS = -3.5  # the proposal network's log-odds from which background is worth learning from
ROOMY = 0.3  # a picture has background worth scanning if its faces cover less than this share of it

Boxes = NDArray[np.float64]  # (k, 4)
Background = list[tuple[Image, list[float]]]  # rows of `Hits` that hold no face, each with its picture
Scan = Callable[[Image, np.random.Generator], Hits]


class Scene(NamedTuple):
    image: Image
    faces: Boxes
    ignored: Boxes


def read_scenes(labels: Labels, most: int, work: Work) -> list[Scene]:
    """Pictures known to have no unlabelled face are preferred, and those that show more than a face."""

    def read(picture: LabelledPicture, _: np.random.Generator) -> Scene:
        image = read_photo(picture.path, grey=True)
        scale = min(LONGEST_SIDE / max(image.shape), 1)
        size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
        faces = np.reshape([box_around(face.points) for face in picture.faces], (-1, 4))
        ignored = np.reshape([square(x + w / 2, y + h / 2, max(w, h)) for x, y, w, h in picture.ignore], (-1, 4))
        shrunk = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return Scene(np.asarray(shrunk), faces * scale, ignored * scale)

    def roomy(picture: LabelledPicture) -> bool:
        covered = sum(box_around(face.points)[2] ** 2 for face in picture.faces)
        return picture.size is None or covered < ROOMY * picture.size[0] * picture.size[1]

    pictures = [picture for picture in labels.pictures if picture.exhaustive] or list(labels.pictures)
    pictures = [picture for picture in pictures if roomy(picture)] or pictures
    areas = np.array([math.prod(picture.size or (1,)) for picture in pictures])
    chosen = work.rng("scenes").choice(len(pictures), min(most, len(pictures)), replace=False, p=areas / areas.sum())
    return work.map("Reading backgrounds", read, [pictures[index] for index in chosen])


def _beside_faces(scene: Scene, squares: Hits) -> Hits:
    for face in map(tuple, scene.faces.tolist()):
        squares = squares[overlaps(squares, face) < 0.22]
    for region in map(tuple, scene.ignored.tolist()):  # it may be a crowd, of faces much smaller than itself
        outside = np.abs(squares[:, :2] + (squares[:, 2:3] - region[2]) / 2 - region[:2]).max(axis=1) > region[2] / 2
        squares = squares[outside & (overlaps(squares, region) < 0.05)]
    return squares


def _varied(scene: Scene, rng: np.random.Generator) -> Scene:
    """Upside down, on its side or as a negative: more kinds of background than the pictures have."""
    image, faces, ignored = scene
    if rng.random() < 0.4:
        image, faces, ignored = image[::-1], faces.copy(), ignored.copy()
        for boxes in faces, ignored:
            boxes[:, 1] = len(image) - 1 - boxes[:, 1] - boxes[:, 3]
    if rng.random() < 0.3:
        image, faces, ignored = image.T, faces[:, [1, 0, 3, 2]], ignored[:, [1, 0, 3, 2]]
    return Scene(np.ascontiguousarray(255 - image if rng.random() < 0.25 else image), faces, ignored)


def patch_around(image: Image, x: float, y: float, side: float, angle: float, size: int, canvas: int) -> Image:
    """A square canvas on which the square at x, y is `size` pixels large, with its centre on pixel canvas / 2."""
    a, b = side / size * np.cos(angle), side / size * np.sin(angle)
    to_picture = similarity(a, b, x - (a - b) * canvas / 2, y - (a + b) * canvas / 2)
    reach = side * canvas / size / 2
    return Region(image, (x - reach / 2, y - reach / 2, reach, reach)).warp(to_picture, canvas, canvas)


def scan_with(detector: BoostedDetector) -> Scan:
    return lambda image, rng: scan(detector, image, detector.size * rng.uniform(1.1, 1.5))


def scan_with_network(network: ProposalNetwork, shape: ShapeModel) -> Scan:
    proposer = NetworkProposer(network, shape)
    return lambda image, rng: strongest(proposer.scan(image, network.size * rng.uniform(1, 2), math.inf, MINED_ODDS))


def proposed_share(model: Model, examples: list[Example]) -> float:
    """The share of the faces that a sparse scan proposes, and not with a score that would stand in their way."""

    def is_proposed(example: Example) -> bool:
        box = box_around(example.points)
        found = (each for by in model.proposers for each in by.propose(example.image, 0.7 * box[2], math.inf, False))
        boxes = np.reshape([box_around(each.start) for each in found if each.odds >= 0], (-1, 4))
        return bool((overlaps(boxes, box) > 0.5).any())

    return float(np.mean(list(map(is_proposed, examples))))


def find_background(step: str, scenes: list[Scene], hits_in: Scan | None, each: int, work: Work) -> Background:
    """Up to `each` squares from each scene: the false alarms of a scan, or any without one."""

    def search(scene: Scene, rng: np.random.Generator) -> Background:
        scene = _varied(scene, rng)
        height, width = scene.image.shape
        if hits_in:
            hits = hits_in(scene.image, rng)
        else:
            sides = np.maximum(min(height, width) * np.exp(rng.uniform(-2.8, -0.5, (2 * each, 1))), 8)
            corners = rng.random((2 * each, 2)) * (width, height) - sides / 2
            hits = np.hstack([corners, sides, sides, np.tile([0, 1, 0], (2 * each, 1))])
        return [(scene.image, hit) for hit in rng.permutation(_beside_faces(scene, hits))[:each].tolist()]

    return [found for squares in work.map(step, search, scenes) for found in squares]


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


def train_detector(sampler: Sampler, scenes: list[Scene], channels: int, count: int, work: Work) -> BoostedDetector:
    """`count` is the number of positives."""

    def render_face(_: int, rng: np.random.Generator) -> Image:
        sample = sampler.draw(rng, covered=0)
        x, y, side, _side = box_around(sample.points)
        shift_x, shift_y = side * (0.5 + rng.uniform(-0.6, 0.6, 2) / SIZE)
        side *= SCALE_STEP ** rng.uniform(-0.55, 0.55)
        return patch_around(sample.image, x + shift_x, y + shift_y, side, rng.normal(0, ROLL), SIZE, CANVAS)

    faces = work.repeat("Detector: samples", render_face, count)
    pool = draw_features(POOL, channels, REACH, REACH / 2.5, work.rng("detector"))
    pool = with_ranges(pool, [(integral_channels(face, channels), CENTRE) for face in faces[:500]])
    placed = place_features(pool, CANVAS, CANVAS)

    def measure(patch: Image) -> NDArray[np.uint8]:
        return feature_bins(integral_channels(patch, channels), CENTRE, placed)[0]

    def measure_background(step: str, found: Background) -> list[NDArray[np.uint8]]:
        def job(index: int, _: np.random.Generator) -> NDArray[np.uint8]:
            image, (x, y, side, *_rest) = found[index]
            return measure(patch_around(image, x + side / 2, y + side / 2, side, 0, SIZE, CANVAS))

        return work.repeat(step, job, len(found))

    positives = np.array(work.repeat("Detector: features", lambda index, _: measure(faces[index]), count))
    negatives, chosen, tables = positives[:0], np.empty(0, np.int64), np.empty((0, BINS), np.int8)
    detector = None
    for round_, length in enumerate(ROUNDS, 1):
        step = f"Detector, round {round_} of {len(ROUNDS)}"
        # A weak detector has false alarms everywhere, so the early rounds need few scenes.
        some = scenes[: max(len(scenes) * length // ROUNDS[-2], 200)]
        found = find_background(
            f"{step}: search",
            some,
            scan_with(detector) if detector else None,
            math.ceil(NEW_NEGATIVES * count / len(some)),
            work,
        )
        negatives = np.vstack([negatives, *measure_background(f"{step}: features", found)])[-KEPT_NEGATIVES * count :]
        votes = [running_votes(bins, chosen, tables)[:, -1:].sum(axis=1) for bins in (positives, negatives)]
        more_chosen, more_tables = boost(positives, negatives, length - len(chosen), TRIAL, work.rng(step), votes)
        chosen, tables = np.append(chosen, more_chosen), np.vstack([tables, more_tables])
        # A few faces are told from the background so surely that the votes would not fit 16 bits.
        tables = (tables * min(1, (2**15 - 1) / np.abs(tables).max(axis=1).sum(dtype=float).clip(1))).astype(np.int8)
        running = running_votes(positives, chosen, tables)
        classifier = Classifiers(pool[None, chosen], tables[None], channels, REACH)
        detector = BoostedDetector(SIZE, classifier, cascade_thresholds(running))
        positives = positives[running[:, -1] >= np.quantile(running[:, -1], HOPELESS)]
    assert detector is not None
    return detector

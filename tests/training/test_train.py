"""Training itself, on drawn kites."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from facetrail import Model
from facetrail.model.face import box_around
from facetrail.model.parameters import BINS
from facetrail.video.photo import read_photo
from facetrail_training.augmentation import push
from facetrail_training.boosting import boost
from facetrail_training.detector import Scene, find_background
from facetrail_training.evaluation.evaluate import evaluate
from facetrail_training.examples import Example
from facetrail_training.eyes import move_lid, paint_eye
from facetrail_training.labels.complete_scheme import complete_scheme
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels
from facetrail_training.occlusion import cover
from facetrail_training.settings import Settings
from facetrail_training.train import confidence_step, train
from facetrail_training.work import Work
from tests.training.labels.made_up import kites, with_shapes

QUICK = Settings(effort=0.05, detector=False)


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return complete_scheme(kites(tmp_path_factory.mktemp("kites"), 16))


def test_boosting_finds_the_feature_that_tells():
    rng = np.random.default_rng(0)
    positives, negatives = rng.integers(BINS, size=(2, 2000, 20), dtype=np.uint8)
    positives[:, 13] = rng.integers(6, 9, 2000)
    chosen, tables = boost(positives, negatives, 1, 1000, rng)
    assert chosen.tolist() == [13] and np.flatnonzero(tables[0] > 0).tolist() == [6, 7, 8]


def test_a_seed_gives_one_model_on_any_number_of_cores(labels, monkeypatch):
    def learned(settings):  # without the record of the settings, which has the seed in it
        return Model(replace(train(labels, settings).parameters, settings={})).digest

    first = learned(QUICK)
    monkeypatch.setattr("os.process_cpu_count", lambda: 5)
    assert learned(QUICK) == first
    assert learned(replace(QUICK, seed=1)) != first


def test_a_step_can_be_run_again_alone(labels):
    model = train(labels, QUICK)
    again = train(labels, replace(QUICK, seed=1), base=model, steps=[confidence_step])
    changed = set(again.parameters.components) - set(model.parameters.components)
    assert sorted(type(each).__name__ for each in changed) == ["ConfidenceHead", "EarlyRejector"]
    assert evaluate(again, labels).confidence.min() > 0.5


def test_a_point_is_learned_from_the_pictures_that_label_it(labels, tmp_path):
    shapes = labels.shapes
    shapes[::2, 4] = np.nan
    errors = evaluate(train(with_shapes(labels, shapes), QUICK), kites(tmp_path, 10, seed=1)).pixel_errors
    assert errors[:, 4].mean() < 1.5


def test_a_small_object_gets_a_detector(labels, tmp_path):
    rng, pictures = np.random.default_rng(0), []
    for picture in labels.pictures:
        scene = cv2.resize(rng.integers(20, 120, (30, 40), dtype=np.uint8), (400, 300))
        x, y = rng.integers((240, 180))
        scene[y : y + 120, x : x + 160] = read_photo(picture.path, grey=True)
        cv2.imwrite(str(tmp_path / picture.path.name), scene)
        face = LabelledFace.visible(picture.faces[0].points + np.array([x, y]))
        pictures.append(LabelledPicture(tmp_path / picture.path.name, (face,)))
    model = train(Labels(labels.scheme, tuple(pictures[:12])), Settings(effort=0.2))
    result = evaluate(model, Labels(labels.scheme, tuple(pictures[12:])), "detector")
    assert model.has_detector and result.pixel_errors.mean() < 1.5
    assert not any(count for _, count in result.false_faces)


def test_a_detector_of_a_few_plain_objects_has_votes_that_fit(labels):
    few = replace(labels, pictures=labels.pictures[:7])
    assert train(few, Settings(method="paper", effort=0.05, detector=True)).has_detector


def test_no_background_is_taken_inside_a_crowd():
    crowd = Scene(np.zeros((400, 400), np.uint8), np.empty((0, 4)), np.array([[50.0, 50, 300, 300]]))
    found = find_background("", [crowd] * 20, None, 10, Work(0, lambda *_: None))
    assert len(found) > 20 and all(np.abs(np.add(box[:2], box[2] / 2 - 200)).max() > 149 for _, box in found)


@pytest.fixture(scope="module")
def portrait(model, samples):
    image = cv2.resize(read_photo(samples / "portrait.jpg", grey=True), None, fx=2, fy=2)
    return Example(image, model.detect(image)[0].points, np.ones(87, bool), np.ones(87, bool))


def test_adapting_learns_a_labellers_habit(model, portrait, tmp_path):
    habit = portrait.points.copy()
    habit[6:11, 1] += 8
    pictures = []
    for number in range(20):
        cv2.imwrite(str(tmp_path / f"{number}.png"), portrait.image[:450, :650])
        pictures.append(LabelledPicture(tmp_path / f"{number}.png", (LabelledFace.visible(habit),)))
    adapted = train(Labels(model.scheme, tuple(pictures)), Settings(effort=0.2), base=model)
    moves = adapted.fit(portrait.image, box=box_around(habit)).points - portrait.points
    assert moves[8, 1] > 4 and np.abs(moves[36:48]).max() < 1.5


def test_what_is_covered_in_training_is_marked_as_hidden(model, portrait):
    rng, hidden = np.random.default_rng(0), []
    white = portrait._replace(image=np.full_like(portrait.image, 255))
    x, y = portrait.points.round().astype(int).T
    for _ in range(100):
        sample = cover(white, model.scheme, model.shape.mean, np.zeros((50, 50), np.uint8), 180, rng)
        assert sample.image[y, x][sample.visible].min(initial=255) >= 127
        hidden.append(~sample.visible)
    eyes, mouth = (np.array(hidden)[:, part].all(axis=1) for part in (slice(36, 48), slice(48, 68)))
    assert (eyes & ~mouth).sum() >= 10 and (mouth & ~eyes).sum() >= 10


def test_a_push_moves_pixels_and_points_alike(portrait):
    image = np.zeros_like(portrait.image)
    x, y = nose = portrait.points[30].round()
    image[int(y) - 2 : int(y) + 3, int(x) - 2 : int(x) + 3] = 255
    pushed = push(portrait._replace(image=image, points=nose[None]), nose - 20, 120, np.array([15.0, -9]))
    centre = [(pushed.image * place).sum() / pushed.image.sum() for place in np.indices(image.shape)[::-1]]
    assert centre == pytest.approx(pushed.points[0], abs=0.2) and np.linalg.norm(pushed.points[0] - nose) > 5


def test_a_shut_lid_meets_the_lower_one_and_hides_the_pupil(model, portrait):
    shut = move_lid(portrait, *model.scheme.eyes.lids[0], 1)
    assert np.abs(shut.points[[37, 38], 1] - shut.points[[41, 40], 1]).max() < 1
    assert np.flatnonzero(~shut.visible).tolist() == [84]
    assert np.array_equal(shut.image[:, 450:], portrait.image[:, 450:])


def test_a_painted_iris_lies_on_the_pupil(model, portrait):
    lids = model.scheme.eyes.lids[0]
    stare = paint_eye(move_lid(portrait, *lids, -0.5), *lids, 0.15)
    (x, y), width = stare.points[84].round().astype(int), stare.points[39, 0] - stare.points[36, 0]
    assert stare.points[37, 1] < portrait.points[37, 1] - 2
    assert stare.image[y, x] + 40 < stare.image[y, x - int(0.35 * width)]

"""Fitting and detecting in single pictures."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetrail import FacetrailError, Tracker
from facetrail.align.cascade import mean_of
from facetrail.align.region import Region
from facetrail.model.face import DOUBTFUL, box_around
from facetrail.model.shape import transform
from facetrail.video.photo import read_photo
from facetrail_training.evaluation.errors import face_errors

BOX = (178.5, 85.5, 91, 91)
JAW_ENDS = [0, 16]
seeded = settings(derandomize=True, deadline=None, max_examples=40)


@pytest.fixture(scope="module")
def portrait(samples):
    return read_photo(samples / "portrait.jpg")


@pytest.fixture(scope="module")
def face(model, portrait):
    return model.fit(portrait, box=BOX)


def test_the_portrait_has_one_face_with_its_eyes_in_place(model, portrait):
    (found,) = model.detect(portrait)
    assert found.confidence > 0.99 and np.delete(found.point_confidence, JAW_ENDS).min() > DOUBTFUL
    assert found.points[[84, 85]] == pytest.approx(np.array([[203, 101], [247, 103]]), abs=2)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the model doubts the jaw's ends; see docs/accuracy.md")
def test_the_ends_of_the_portraits_jaw_are_trusted(model, portrait):
    assert model.detect(portrait)[0].point_confidence[JAW_ENDS].min() > DOUBTFUL


def test_every_kind_of_start_gives_the_same_fit(model, portrait, face):
    for start in ({"anchors": face.points[list(model.scheme.anchors)] + 2}, {"start": face.points - 4}):
        assert face_errors(model.fit(portrait, **start).points, face.points, model.scheme) < 1


@seeded
@given(st.floats(-25, 25), st.floats(0.7, 6), st.floats(-0.5, 0.5), st.floats(-0.5, 0.5))
def test_a_fit_follows_a_roll_a_scale_and_a_shift(model, portrait, face, degrees, scale, x, y):
    matrix = cv2.getRotationMatrix2D((224, 131), degrees, scale)
    matrix[:, 2] += (np.array([x, y]) * 60 + 150) * scale - (224, 131)
    moved = cv2.warpAffine(portrait, matrix, (int(300 * scale),) * 2, flags=cv2.INTER_CUBIC)
    expected = transform(matrix, face.points)
    assert face_errors(model.fit(moved, box=box_around(expected)).points, expected, model.scheme) < 1.6


def test_a_mirror_image_gives_the_mirrored_fit(model, portrait, face):
    mirrored = model.fit(portrait[:, ::-1], box=(511 - BOX[0] - BOX[2], *BOX[1:])).points
    assert mirrored[list(model.scheme.mirror)] * (-1, 1) + (511, 0) == pytest.approx(face.points, abs=0.2)


@pytest.mark.parametrize("zoom", [1, 4])
def test_the_layout_in_memory_makes_no_difference(model, portrait, zoom):
    image, box = cv2.resize(portrait, None, fx=zoom, fy=zoom), tuple(zoom * value for value in BOX)
    for pixels in (image, image[..., 1].copy()):
        frozen = pixels.copy()
        frozen.flags.writeable = False
        expected = model.fit(pixels, box=box).points
        for view in (
            np.asfortranarray(pixels),
            np.repeat(pixels, 2, axis=1)[:, ::2],
            pixels[::-1].copy()[::-1],
            frozen,
        ):
            assert np.array_equal(model.fit(view, box=box).points, expected)


def test_pinned_points_stay_and_draw_their_neighbours(model, portrait, face):
    chin = face.points[8] + (0, 5)
    pinned = model.fit(portrait, start=face.points, pinned={8: tuple(chin)})
    moves = pinned.points - face.points
    assert np.array_equal(pinned.points[8], chin) and pinned.point_confidence[8] == pytest.approx(1)
    assert moves[[7, 9], 1].min() > 2.5 and np.abs(moves[36:48]).max() < 1


def test_covered_points_are_doubtful_and_do_not_drag_the_others(model, portrait, face):
    covered = portrait.copy()
    covered[132:185, 190:260] = portrait[330:383, 130:200]
    fit = model.fit(covered, box=BOX)
    assert np.median(fit.point_confidence[48:68]) < DOUBTFUL < fit.point_confidence[36:48].min()
    assert np.abs(fit.points - face.points)[36:48].max() < 1.5


def test_points_outside_the_picture_have_no_confidence(model, portrait):
    fit = model.fit(portrait[:160], box=BOX)
    assert fit.points[8, 1] > 160 and fit.point_confidence[8] == 0 and fit.point_confidence[36] > DOUBTFUL


def test_min_face_leaves_smaller_faces_out(model, portrait):
    small = cv2.resize(portrait, None, fx=0.41, fy=0.41, interpolation=cv2.INTER_AREA)  # a face of 37 px
    assert (len(model.detect(small)), len(model.detect(small, min_face=60))) == (1, 0)


@pytest.mark.parametrize("degrees", [-135, -90, -50, -35, 35, 50, 90, 135, 180])
def test_a_face_is_found_at_any_roll(model, portrait, face, degrees):
    matrix = cv2.getRotationMatrix2D((224, 200), degrees, 1)
    (found,) = model.detect(cv2.warpAffine(portrait, matrix, (512, 400)))
    assert face_errors(found.points, transform(matrix, face.points), model.scheme) < 2


@pytest.mark.parametrize("kept", [np.s_[:, 209:], np.s_[:, :239], np.s_[:146]])
def test_a_face_is_found_with_a_third_outside_the_picture(model, portrait, face, kept):
    (found,) = model.detect(portrait[kept])
    shift = (209, 0) if kept == np.s_[:, 209:] else (0, 0)
    trusted = found.point_confidence > DOUBTFUL
    assert 25 < trusted.sum() < 80 and np.linalg.norm(found.points + shift - face.points, axis=1)[trusted].mean() < 2


def test_a_masked_face_is_found_with_its_eyes_trusted_and_its_mouth_not(model, portrait, face):
    mask = face.points[[*range(2, 15), 28]].round().astype(np.int32)
    (found,) = model.detect(cv2.fillPoly(portrait.copy(), [mask], (170, 200, 230)))
    assert found.point_confidence[48:68].max() < DOUBTFUL < found.point_confidence[36:48].min()


def test_eyes_behind_dark_lenses_are_doubtful(model, portrait, face):
    image = portrait.copy()
    for pupil in face.points[84:86].round().astype(int).tolist():
        cv2.ellipse(image, pupil, (19, 13), 0, 0, 360, (20, 20, 20), -1)
    (found,) = model.detect(image)
    assert found.point_confidence[[*range(36, 48), 84, 85]].max() < DOUBTFUL < found.point_confidence[48:68].min()


def test_a_dense_crowd_is_found_to_its_last_row(model, portrait):
    head = cv2.resize(portrait[60:200, 164:284], None, fx=0.45, fy=0.45, interpolation=cv2.INTER_AREA)
    assert len(model.detect(np.tile(head, (20, 30, 1)))) >= 595


sides = st.one_of(st.integers(1, 70), st.sampled_from([200, 3000]))


@settings(seeded, max_examples=150)
@given(
    sides,
    sides,
    st.booleans(),
    st.sampled_from([0, 255, None]),
    st.tuples(*[st.floats(-9000, 9000)] * 2),
    st.floats(1, 9e5),
)
def test_odd_pictures_and_boxes_are_safe_and_hold_no_face(model, height, width, colour, tone, corner, side):
    shape = (height, width, 3) if colour else (height, width)
    image = (
        np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        if tone is None
        else np.full(shape, tone, np.uint8)
    )
    for box in ((*corner, side, side), (0, 0, width, height)):
        fit = model.fit(image, box=box)
        assert np.isfinite(fit.points).all() and 0 <= fit.confidence < 0.9
    assert model.detect(image) == [] == Tracker(model).update(image, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"image": np.zeros((9, 9))}, "uint8"),
        ({"image": np.zeros((9, 9, 4), np.uint8)}, "uint8"),
        ({"image": np.zeros((0, 9), np.uint8)}, "uint8"),
        ({"box": (0, 0, np.nan, 5)}, "finite"),
        ({"box": (0, 0, -5, 5)}, "at least a pixel"),
        ({"anchors": np.zeros((5, 2))}, "shape"),
        ({"start": np.ones((87, 2))}, "one place"),
        ({"box": BOX, "pinned": {87: (1, 1)}}, "0 to 86"),
        ({"box": BOX, "start": np.ones((87, 2))}, "only one"),
    ],
)
def test_bad_arguments_are_refused_by_cause(model, portrait, arguments, cause):
    with pytest.raises(FacetrailError, match=cause):
        model.fit(**{"image": portrait} | arguments)


def test_a_tracking_step_forgets_the_fine_detail_of_its_start(model, portrait, face):
    """Or an error would be handed from frame to frame, and grow."""
    ragged = face.points + np.random.default_rng(0).normal(0, 2, face.points.shape)
    steps = [model.cascade.follow(portrait, start)[0].points for start in (ragged, model.cascade.as_start(ragged))]
    assert steps[0] == pytest.approx(steps[1], abs=0.1)


def test_a_fit_that_went_astray_does_not_spoil_the_mean_of_two(face):
    astray = replace(face, points=face.points + 30, confidence=0.001)
    for pair in (face, astray), (astray, face):
        assert mean_of(*pair).points == pytest.approx(face.points, abs=0.1) and mean_of(*pair).confidence > 0.9


@pytest.mark.parametrize("scale", [1, 2, 4, 8])
def test_a_canvas_is_read_from_its_true_place_at_any_size(scale):
    ramp = np.tile(np.clip(4 * (np.arange(256) - 56), 0, 255).astype(np.uint8), (256, 1))
    to_picture = np.array([[scale, 0, 64.0], [0, scale, 64.0]])
    for image, axis in (ramp, 0), (ramp.T, 1):
        canvas = Region(image, (64, 64, 128, 128), size=128 / scale).warp(to_picture, 6, 6)
        assert canvas.mean(axis=axis) / 4 + 56 == pytest.approx(64 + scale * np.arange(6), abs=0.25)


def test_a_face_below_min_face_is_left_out_however_it_was_proposed(model, portrait, face):
    assert [len(model.find(portrait, [], least, starts=[face.points])) for least in (80, 130)] == [1, 0]


@pytest.mark.parametrize(("apart", "count"), [(0, 1), (10, 0)])
def test_a_new_face_needs_two_fits_that_agree(model, portrait, face, monkeypatch, apart, count):
    monkeypatch.setattr(model.cascade, "fit", lambda *_: replace(face, confidence=0.9))
    monkeypatch.setattr(
        model.cascade, "fit_mirrored", lambda *_: replace(face, confidence=0.9, points=face.points + apart)
    )
    assert len(model.detect(portrait)) == count

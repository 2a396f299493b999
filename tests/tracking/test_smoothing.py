"""Smoothing removes noise and keeps movement."""

import numpy as np
import pytest

from facetrail.model.face import Face
from facetrail.tracking.smoothing import LOOK_AHEAD, CausalSmoother, smooth

TIMES = np.arange(90) / 30


def as_faces(shapes):
    return [[Face(points, 1.0, np.ones(len(points)))] for points in shapes]


def without_lag(shapes, times=TIMES):
    frames = zip(times, as_faces(shapes), strict=True)
    return np.array([faces[0].points for _, faces in smooth(frames, lambda frame: frame[0], lambda frame: frame[1])])


def causal(shapes, times=TIMES):
    smoother = CausalSmoother()
    return np.array(
        [smoother.update(faces, time)[0].points for time, faces in zip(times, as_faces(shapes), strict=True)]
    )


both = pytest.mark.parametrize("smoother", [without_lag, causal])


@pytest.fixture
def still(model):
    return np.tile(model.shape.mean * 200 + 300, (len(TIMES), 1, 1))


@both
def test_a_still_face_is_steadied(smoother, still):
    rng = np.random.default_rng(0)
    noisy = still + rng.normal(0, 0.15, still.shape) + rng.normal(0, 0.2, (len(still), 1, 2))
    before, after = (np.median(np.abs(np.diff(shapes, 2, axis=0))) for shapes in (noisy, smoother(noisy)))
    assert after < 0.3 * before


@both
def test_a_blink_of_one_frame_still_shuts_the_eye(smoother, still):
    still[40, [37, 38]] = still[40, [41, 40]]
    gaps = np.linalg.norm(np.subtract(*smoother(still)[:, [37, 41]].transpose(1, 0, 2)), axis=1)
    assert gaps[40] < 0.05 * gaps[0] and gaps[[39, 41]].min() > 0.97 * gaps[0]


@both
def test_speech_keeps_its_speed_and_closes_the_mouth(smoother, still):
    opening = np.maximum(8 * np.sin(2 * np.pi * 4 * TIMES), 0)
    still[:, [55, 56, 57, 58, 59, 65, 66, 67], 1] += opening[:, None]
    smoothed = smoother(still)
    gap = smoothed[:, 66, 1] - smoothed[:, 62, 1] - (still[0, 66, 1] - still[0, 62, 1])
    assert np.abs(np.diff(gap)).max() == pytest.approx(np.abs(np.diff(opening)).max(), rel=0.1)
    assert np.abs(gap[opening == 0]).max() < 0.5


def test_steady_motion_has_no_lag_at_an_uneven_rate(still):
    times = np.cumsum(np.random.default_rng(0).uniform(0.01, 0.06, len(still)))
    moving = still + 15 * times[:, None, None]
    assert without_lag(moving, times) == pytest.approx(moving, abs=1e-3)


def test_the_look_ahead_is_bounded(still):
    frames = iter(zip(TIMES, as_faces(still), strict=True))
    next(smooth(frames, lambda frame: frame[0], lambda frame: frame[1]))
    assert len(list(frames)) == len(TIMES) - LOOK_AHEAD - 1


@both
def test_a_shift_as_small_as_noise_arrives_within_half_a_second(smoother, still):
    still[30:] += 0.2
    assert smoother(still)[45] == pytest.approx(still[45], abs=0.02)


@both
def test_a_quick_small_nod_keeps_its_depth(smoother, still):
    nod = 10 * np.exp(-(((TIMES - 1.5) / 0.04) ** 2))
    moved = smoother(still + nod[:, None, None] * (0, 1)) - still
    assert moved[..., 1].mean(axis=1).max() == pytest.approx(10, rel=0.1)

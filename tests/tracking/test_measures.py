import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.pose import another_head, mirrored_poses, pose_errors
from facetrail.errors import FacetrailError
from facetrail.model.face import Face
from facetrail.model.scheme import Scheme, face87
from facetrail.model.scheme_json import POSE
from facetrail.tracking.measures import Gauge, fit_pose, measure_names
from facetrail.tracking.pose import Pose, rotation

SCHEME = face87()
HEAD = np.array(SCHEME.head.shape_3d)
LOWER_LIP_AND_CHIN = [*range(5, 12), *range(55, 60), 65, 66, 67]
KITE = Scheme.from_dict(
    {
        "name": "kite",
        "points": ["a", "b", "c", "d"],
        "normaliser": ["a", "b"],
        "measures": {
            "slope": {"distance": ["b", "c"]},
            "rise": {"height": ["c", ["a", "b"]]},
            "ratio": {"distance": ["a", "b"], "per": ["a", "c"]},
            "corner": {"angle": ["b", "a", "c"]},
        },
    },
    "kite",
)
KITE_POINTS = np.array([[0.0, 0], [4, 0], [0, -3], [2, 2]])


def measure(points, doubtful=(), scheme=SCHEME, aligned=False):
    confidence = np.ones(len(points))
    confidence[list(doubtful)] = 0.2
    return Gauge(scheme, aligned)(Face(points, 1.0, confidence))


def seen(head, yaw=0, pitch=0, roll=0):
    return (head @ rotation(yaw, pitch, roll).T)[:, :2] * 100 + 300


def moved(head, points, by):
    head = head.copy()
    head[points] += by
    return head


def aligned_points(measures):
    return np.reshape([value for name, value in measures.items() if name.startswith("aligned_")], (-1, 2))


def empty(measures):
    return {name for name, value in measures.items() if math.isnan(value)}


def test_pose_of_the_schemes_own_shape_is_exact():
    assert pose_errors([HEAD] * 100, np.random.default_rng(0)).max() < 1e-6


def test_a_pose_has_the_heads_place_and_scale():
    pose = fit_pose(seen(HEAD, 30, -10, 20) + np.array([5, -40]), np.linspace(0, 1, 87), HEAD, np.empty((87, 2)))
    assert pose == pytest.approx(Pose(yaw=30, pitch=-10, roll=20, x=305, y=260, scale=100))


def test_pose_of_other_heads_is_within_three_degrees():
    rng = np.random.default_rng(0)
    errors = pose_errors([another_head(rng) for _ in range(200)], rng)
    assert (np.percentile(errors, 90, axis=0) < 3).all()


def test_signs_of_pose_follow_the_person():
    nose = [28, 29, 30, 31, 32, 33, 34, 35]
    assert 3 < measure(seen(moved(HEAD, nose, [0.15, 0, 0])))["yaw"] < 30  # the picture's right is the person's left
    assert 3 < measure(seen(moved(HEAD, nose, [0, -0.15, 0])))["pitch"] < 30
    left_side_lower = seen(HEAD) @ [[1, 0.2], [-0.2, 1]]
    assert left_side_lower[45, 1] > left_side_lower[36, 1]
    assert measure(left_side_lower)["roll"] == pytest.approx(math.degrees(math.atan(0.2)))


def test_a_mirrored_clip_has_opposite_yaw_and_roll(shared_data, model):
    plain, mirrored = mirrored_poses(shared_data / "clips" / "head_turns_512sq.mp4", model)
    errors = np.abs(plain - mirrored * [-1, 1, -1])
    assert np.isfinite(errors).mean() > 0.9
    assert np.nanmax(plain[:, 0]) > 30
    assert (np.nanmean(errors, axis=0) < 3).all()


@pytest.mark.parametrize(
    ("points", "by", "changes"),
    [
        ([54], [0, -0.1, 0], {"left_lip_corner_lift": 0.1, "mouth_width": 0.008}),
        ([48], [0, 0.1, 0], {"right_lip_corner_lift": -0.1, "mouth_width": 0.008}),
        ([54], [0.1, 0, 0], {"mouth_width": 0.1}),
        (range(22, 27), [0, -0.1, 0], {"left_brow_height": 0.1}),
        (range(17, 22), [0, -0.1, 0], {"right_brow_height": 0.1}),
        (LOWER_LIP_AND_CHIN, [0, 0.2, 0], {"lip_gap": 0.2}),
        ([43, 44], [0, 0.05, 0], {"left_eye_openness": -0.05 / (HEAD[45, 0] - HEAD[42, 0])}),
        ([37, 38], [0, 0.05, 0], {"right_eye_openness": -0.05 / (HEAD[39, 0] - HEAD[36, 0])}),
    ],
)
def test_a_movement_changes_only_its_own_measures_in_any_pose(points, by, changes):
    assert HEAD[45, 0] > HEAD[36, 0]  # the person's left eye is on the picture's right
    before, after = measure(seen(HEAD)), measure(seen(moved(HEAD, list(points), by), 30, -15, 50))
    for name in SCHEME.measures:
        assert after[name] - before[name] == pytest.approx(changes.get(name, 0), abs=0.003), name


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(0.05, 50), st.floats(-150, 150), st.floats(-4000, 4000))
def test_nothing_but_roll_changes_with_place_size_or_roll(scale, roll, shift):
    for scheme, points in (SCHEME, seen(another_head(np.random.default_rng(1)), 25, 10)), (KITE, KITE_POINTS):
        expected = measure(points, scheme=scheme, aligned=True)
        if "roll" in expected:
            expected["roll"] += roll
        turned = points @ rotation(0, 0, roll)[:2, :2].T * scale + shift
        assert measure(turned, scheme=scheme, aligned=True) == pytest.approx(expected, abs=1e-6)


def test_aligned_points_keep_all_of_the_lips_travel_and_none_of_the_heads():
    open_mouth = moved(HEAD, LOWER_LIP_AND_CHIN, [0, 0.3, 0])
    assert aligned_points(measure(seen(open_mouth, -30, 20, 15), aligned=True)) == pytest.approx(open_mouth[:, :2])


@pytest.mark.parametrize(
    ("doubtful", "lost"),
    [
        ([66], {"lip_gap"}),
        ([54], {"mouth_width", "left_lip_corner_lift"}),
        ([37], {"right_eye_openness"}),
        ([0, 1, 2, 8], set()),
        ([45], set(SCHEME.measures) - {"right_eye_openness"}),
        (SCHEME.head.rigid[:15], set(measure_names(SCHEME))),
    ],
)
def test_measures_are_empty_where_their_points_are_doubtful(doubtful, lost):
    truth, astray = measure(seen(HEAD, 20)), measure(moved(seen(HEAD, 20), list(doubtful), 40), doubtful)
    assert empty(astray) == lost
    assert astray == pytest.approx(truth | dict.fromkeys(lost, math.nan), nan_ok=True)
    assert empty(measure(moved(seen(HEAD, 20), list(doubtful), np.nan))) == lost


def test_a_doubtful_face_has_no_measures():
    assert empty(Gauge(SCHEME)(Face(seen(HEAD), 0.3, np.ones(87)))) == set(measure_names(SCHEME))


def test_confidences_that_a_file_did_not_state_are_not_doubts():
    assert Gauge(SCHEME)(Face(seen(HEAD), math.nan, np.full(87, np.nan))) == measure(seen(HEAD))


@pytest.mark.parametrize("points", [np.zeros((87, 2)), seen(HEAD) * [1, 0], seen(HEAD, 89), seen(HEAD) * np.inf])
def test_a_collapsed_face_has_no_measures(points):
    assert empty(measure(points)) == set(measure_names(SCHEME))


def test_any_scheme_can_declare_measures():
    measures = measure(KITE_POINTS, scheme=KITE)
    assert measures == pytest.approx({"slope": 5 / 4, "rise": 3 / 4, "ratio": 4 / 3, "corner": 90})
    assert not set(POSE) & set(measures)


def test_a_scheme_without_depth_is_aligned_on_its_normaliser():
    assert aligned_points(measure(KITE_POINTS, scheme=KITE, aligned=True)) == pytest.approx((KITE_POINTS - [2, 0]) / 4)
    assert np.isnan(aligned_points(measure(KITE_POINTS, [1], KITE, aligned=True))).all()


def test_a_scheme_without_measures_adds_nothing():
    assert measure(KITE_POINTS, scheme=Scheme("bare", KITE.points)) == {}


def test_lengths_without_a_unit_and_faces_of_another_scheme_are_refused():
    with pytest.raises(FacetrailError, match="normaliser"):
        Gauge(replace(KITE, normaliser=()))
    with pytest.raises(FacetrailError, match="4 points"):
        measure(KITE_POINTS)


def test_pose_needs_half_of_the_rigid_points_however_they_are_spread():
    rigid, most = SCHEME.head.rigid, len(SCHEME.head.rigid) // 2 + 1
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(rigid)
        assert empty(measure(seen(HEAD, 20), order[:most])) == set(measure_names(SCHEME))
        assert measure(seen(HEAD, 20), order[:3])["yaw"] == pytest.approx(20)


def test_pose_does_not_jump_as_a_stray_point_becomes_doubtful():
    points, confidence, yaws = moved(seen(HEAD), [30], [20, 0]), np.ones(87), []
    for confidence[30] in 1.0, 0.51, 0.49:
        yaws.append(Gauge(SCHEME)(Face(points, 1.0, confidence))["yaw"])
    trusted, barely, dropped = yaws
    assert abs(barely - dropped) < 0.25 * abs(trusted - dropped)

"""Floors under the figures of docs/accuracy.md, for the shipped model."""

from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import clips, finding, hard_clips, stills
from benchmarks.data import DATA, clip, faces
from facetrail import track
from facetrail_training.evaluation.errors import failure_rate
from facetrail_training.evaluation.evaluate import evaluate
from facetrail_training.labels.complete_scheme import complete_scheme
from facetrail_training.labels.read import read_labels
from facetrail_training.train import train

pytestmark = pytest.mark.usefixtures("shared_data")
MISSED = pytest.mark.xfail(strict=True, raises=AssertionError, reason="a bound that docs/accuracy.md lists as missed")


def test_the_error_from_rough_boxes(model):
    errors = evaluate(model, faces("300w-test")).errors
    assert errors.mean() <= 3.12 and failure_rate(errors) <= 0.005


def test_detection(model):
    result = evaluate(model, faces("300w-test"), "detector")
    assert result.found.mean() >= 0.99 and np.mean([count for _, count in result.false_faces]) <= 0.02


def test_no_group_is_served_much_worse(model):
    (_, _, error, found), *groups = stills.by_group(model, faces("fairface-test"))
    assert len(groups) == 7
    assert all(own_error <= 1.15 * error and own_found >= found - 0.03 for _, _, own_error, own_found in groups)


def test_confidence_tells_covered_points(model):
    confidence, covered, _ = stills.with_a_ninth_covered(model, faces("300w-test"))
    assert stills.roc_area(confidence[~covered], confidence[covered]) >= 0.85


def test_profiles_and_covered_points(model):
    profiles, pictures = faces("cfp-test").pictures, faces("aflw-test").pictures
    assert stills.size_errors(stills.from_boxes(model, profiles), profiles).mean() <= 3.45
    assert finding.found_share(model, profiles) >= 0.92
    fits = stills.from_boxes(model, pictures)
    assert stills.size_errors(fits, pictures).mean() <= 2.5
    visible, covered = stills.really_covered(fits, pictures, stills.yaws_of("aflw-test") <= 45)
    assert (
        stills.roc_area(visible, covered) >= 0.95 and np.mean(covered < 0.5) >= 0.55 and np.mean(visible > 0.5) >= 0.95
    )


@pytest.fixture(scope="module")
def in_scenes(model, shared_data):
    return finding.in_scenes(model, faces("scenes-test").pictures)


def test_scenes_give_most_faces_and_few_false_ones(in_scenes):
    assert in_scenes[0] >= 0.7 and in_scenes[1] <= 0.05


@MISSED
def test_scenes_give_four_faces_in_five(in_scenes):
    assert in_scenes[0] >= 0.8


@pytest.mark.parametrize("change", [finding.masked, finding.rolled, pytest.param(finding.cut_off, marks=MISSED)])
def test_faces_that_are_masked_rolled_or_cut_off(model, change):
    assert finding.found_share(model, faces("300w-test").pictures[::5], change) >= 0.8


def test_footage_as_it_comes(model):
    assert {name: share for name, share in hard_clips.shares(model).items() if share < 0.95} == {}


def test_adapting_teaches_a_face_in_a_headset_to_be_found(model):
    before, after = hard_clips.adapted_to_a_headset(model, "head_turns")
    assert before < 0.5 and after >= 0.9


@pytest.fixture(scope="module")
def on_references(model, shared_data):
    """Each figure of each reference clip."""
    rows = []
    for path in clips.reference_clips():
        frames = clips.follow(path, model, 1)
        points, truth = clips.points_of(clips.smoothed(frames)), clips.reference(path)
        errors = clips.errors(points, truth)
        jitters = [clips.jitter(each) / clips.jitter(truth) for each in (clips.points_of(frames), points)]
        medians = np.median(errors), np.median(errors[-len(errors) // 3 :])
        rows.append([np.mean(errors <= clips.NEAR), *medians, *jitters, clips.jitter(truth)])
    names = "near", "median", "late", "raw_jitter", "jitter", "own_jitter"
    return SimpleNamespace(**dict(zip(names, np.transpose(rows), strict=True)))


def test_the_reference_clips_are_followed_steadily(on_references):
    assert on_references.near.mean() >= 0.98 and on_references.jitter.mean() <= 0.41
    still = on_references.own_jitter < 5  # more than this is the head's own movement, which must stay
    assert on_references.jitter[still].max() <= 0.75


@MISSED
@pytest.mark.parametrize(
    ("figure", "summary", "most"),
    [("median", np.max, 4), ("late", np.max, 4.3), ("median", np.mean, 2.5), ("raw_jitter", np.mean, 1.0)],
)
def test_the_reference_clips_are_followed_closely(on_references, figure, summary, most):
    assert summary(getattr(on_references, figure)) <= most


def test_expressions_keep_their_size(model):
    path = clip("extreme_expressions")
    points = clips.points_of(clips.smoothed(clips.follow(path, model, 1)))
    correlations, slopes = zip(*clips.agreement(points, clips.reference(path)).values(), strict=True)
    assert min(correlations[:2]) >= 0.85 and min(correlations[2:]) >= 0.75
    eyelids, lips, brows, corners = slopes
    assert 0.75 <= eyelids <= 1.5  # the reference's lids fall short of staring eyes
    assert 0.75 <= lips <= 1.15 and 0.6 <= brows <= 1.3 and 0.6 <= corners <= 1.2


@pytest.mark.parametrize("name", ["grid_dark_skin_man", "mead_happy"])
def test_smoothing_keeps_speech(model, name):
    frames = clips.follow(clip(name), model, 1)
    kept = clips.lip_speed(clips.points_of(clips.smoothed(frames))) / clips.lip_speed(clips.points_of(frames))
    assert 0.85 <= kept <= 1.05


def test_a_blink_hardly_raises_the_brows(model):
    heights = np.array([frame.faces[0].measures["left_brow_height"] for frame in track(clip("mead_happy"), model)])
    assert abs(heights[[89, 117, 130, 144]].mean() - heights[[84, 112, 124, 138]].mean()) < 0.025


def test_there_are_no_ghosts(model):
    assert clips.spans(clips.follow(clip("negative_no_face"), model)) == {}
    assert clips.spans(clips.follow(clip("sign_skull_print"), model)) == {0: [[0, 76]]}
    present = [bool(faces) for _, faces in clips.follow(clip("foreman"), model)]
    assert np.mean(present[:150]) > 0.8 and len(present) > 250 and not any(present[189:])


def test_a_face_is_found_at_a_cut(model):
    (runs,) = clips.spans(clips.follow(clip("none_then_face"), model)).values()
    assert 96 <= runs[0][0] <= 99


def test_three_people_keep_their_ids(model):
    frames = clips.follow(clip("webcam_three_people"), model)
    assert len(clips.spans(frames)) == 3
    early, late = ([face.id for face in sorted(frames[i][1], key=lambda face: face.points[30, 0])] for i in (100, 690))
    assert len(early) == 3 and early == late


def test_another_scheme_needs_no_tuning():
    model = train(complete_scheme(read_labels([DATA / "flywings" / "train.xml"])))
    result = evaluate(model, read_labels([DATA / "flywings" / "test.xml"], model.scheme), "detector")
    assert not model.has_detector and result.pixel_errors.mean() < 2.67

import numpy as np
import pytest

from benchmarks.blinks import MARKS, find, score
from facetrail.tracking.blinks import find_blinks


def eyes(*dips, level=0.3, fps=30, seconds=10, noise=0.004):
    """Times, and both eyes' openness with a dip for each start, duration and share that is lost."""
    time = np.arange(seconds * fps) / fps
    openness = np.full((len(time), 2), level)
    for start, lasts, share in dips:
        openness[(time >= start - 1e-9) & (time < start + lasts - 1e-9)] *= 1 - np.array(share)
    return time, openness + np.random.default_rng(0).normal(0, noise, openness.shape)


def judge(time, openness, width=25.0):
    duration = np.full(len(time), time[1] - time[0])
    return find_blinks(time, duration, openness, np.broadcast_to(width, openness.shape))


def starts(time, openness):
    return time[judge(time, openness).rows[:, 0]].round(1).tolist()


@pytest.mark.parametrize("level", [0.14, 0.3, 0.5])
@pytest.mark.parametrize("fps", [10, 30, 240])
def test_blinks_are_found_in_narrow_and_wide_eyes_at_any_frame_rate(level, fps):
    assert starts(*eyes((2, 0.1, 0.8), (2.5, 0.1, 0.8), (7, 0.3, 0.9), level=level, fps=fps)) == [2, 2.5, 7]


def test_a_blink_runs_from_its_first_shut_frame_to_its_last():
    assert judge(*eyes((2, 0.1, 0.8))).rows.tolist() == [[60, 62]]


@pytest.mark.parametrize(
    "dips",
    [
        pytest.param([(2, 3, 0.5)], id="smile"),
        pytest.param([(2, 0.6, 0.95)], id="eyes kept shut"),
        pytest.param([(2, 0.4, 0.4)], id="glance down"),
        pytest.param([(2, 0.15, [0.9, 0])], id="wink"),
        pytest.param([(2, 0.2, -0.7), (2.3, 0.2, -0.7)], id="two stares"),
        pytest.param([(0, 0.1, 0.9), (9.9, 0.1, 0.9)], id="shut at either end"),
    ],
)
def test_other_movements_are_not_blinks(dips):
    assert starts(*eyes(*dips)) == []


def test_noise_is_no_blink_in_shut_eyes_or_in_one_fast_frame():
    assert starts(*eyes(level=0.03, noise=0.012)) == []
    assert starts(*eyes((2, 0.004, 0.9), fps=240)) == []


def test_a_blink_within_a_smile_counts():
    assert starts(*eyes((2, 4, 0.4), (4, 0.1, 0.8))) == [4]


def test_a_blink_with_one_weak_lid_or_one_hidden_eye_counts():
    assert starts(*eyes((2, 0.1, [0.9, 0.25]))) == [2]
    time, openness = eyes((2, 0.1, 0.8))
    openness[:, 0] = np.nan
    assert starts(time, openness) == [2]


def test_time_without_eyes_is_not_judged_and_hides_no_blink():
    time, openness = eyes((2, 0.2, 0.8), (6, 2, 0.5))
    openness[62] = openness[150:180] = np.nan
    assert starts(time, openness) == [2]
    assert judge(time, openness).judged.sum() == 300 - 31


@pytest.mark.parametrize(
    ("blinks", "obstacle"),
    [
        (judge(*eyes((2, 0.1, 0.8)), width=8.0), "eyes too small"),
        (judge(*eyes((2, 0.2, 0.8), fps=5)), "too few frames a second"),
        (judge(*eyes(level=np.nan)), "eyes not seen clearly"),
        (judge(*eyes(seconds=0.5)), "eyes seen too briefly"),
    ],
)
def test_what_cannot_be_judged_says_why(blinks, obstacle):
    assert (blinks.obstacle, len(blinks.rows), blinks.judged.any()) == (obstacle, 0, False)


def test_blinks_in_real_clips_are_found(shared_data):
    recall, precision, _ = score(find(MARKS["scored"], shared_data / "clips"), MARKS["scored"])
    assert recall >= 0.85
    assert precision >= 0.85

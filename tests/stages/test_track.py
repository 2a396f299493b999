import json
import threading
from itertools import islice

import numpy as np
import pytest

import facetrail
from facetrail.model.face import box_around
from facetrail.stages import smooth_faces
from facetrail.video.frame import Frame


def first_points(frames):
    return np.array([frame.faces[0].points for frame in frames])


def test_frames_come_in_order_with_times_pictures_and_faces_where_they_are(samples, model):
    motion = json.loads((samples / "motion.json").read_text())["moving.mp4"]
    frames = facetrail.track(samples / "moving.mp4", model, max_faces=1)
    for index, (frame, [truth]) in enumerate(zip(frames, motion, strict=True)):
        [face] = frame.faces
        assert (frame.index, frame.time, face.id) == (index, pytest.approx(index / 30), 0)
        assert frame.picture.size == (480, 360)
        assert "yaw" in face.measures
        (x, y, side, _), (true_x, true_y, true_side, _) = box_around(face.points), truth["box"]
        assert np.hypot(x + side / 2 - true_x - true_side / 2, y + side / 2 - true_y - true_side / 2) < true_side / 5


def test_leaving_the_loop_early_stops_the_decoder(samples, model):
    before = set(threading.enumerate())
    for _ in facetrail.track(samples / "moving.mp4", model):
        assert set(threading.enumerate()) > before
        break
    assert set(threading.enumerate()) <= before


def test_an_error_in_a_stage_stops_the_decoder(samples, model, monkeypatch):
    before = set(threading.enumerate())
    monkeypatch.setattr(facetrail.Tracker, "update", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(facetrail.track(samples / "moving.mp4", model))
    assert set(threading.enumerate()) <= before


def test_a_missing_file_is_refused_before_the_loop(tmp_path, model):
    with pytest.raises(facetrail.FacetrailError, match=r"gone\.mp4"):
        facetrail.track(tmp_path / "gone.mp4", model)


def test_frames_held_for_smoothing_come_out_before_an_error():
    def damaged():
        yield from (Frame(index, index / 30) for index in range(20))
        raise facetrail.FacetrailError("cut short")

    frames = smooth_faces(damaged())
    assert [frame.index for frame in islice(frames, 20)] == list(range(20))
    with pytest.raises(facetrail.FacetrailError, match="cut short"):
        next(frames)


def test_without_smoothing_the_points_are_the_trackers_own(samples, model):
    raw = list(facetrail.track(samples / "moving.mp4", model, smooth=False, end=1))
    tracker = facetrail.Tracker(model, smooth=False)
    own = [tracker.update(frame.picture.luma(), frame.time)[0].points for frame in raw]
    np.testing.assert_array_equal(first_points(raw), own)
    smoothed = first_points(facetrail.track(samples / "moving.mp4", model, end=1))
    assert np.abs(np.diff(smoothed, 2, axis=0)).mean() < np.abs(np.diff(own, 2, axis=0)).mean()

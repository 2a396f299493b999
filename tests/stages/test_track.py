import json
import threading
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest

import facetrail
from facetrail.model.face import box_around
from facetrail.stages import measure_faces, smooth_faces, track_faces
from facetrail.tracking.measures import measure_names
from facetrail.video.frame import Frame
from facetrail.video.reader import Video


def first_points(frames):
    return np.array([frame.faces[0].points for frame in frames])


def test_frames_come_in_order_with_times_pictures_and_faces_where_they_are(samples, model):
    motion = json.loads((samples / "motion.json").read_text())["moving.mp4"]
    frames = facetrail.track(samples / "moving.mp4", model, max_faces=1)
    beyond_the_turn = []
    for index, (frame, [truth]) in enumerate(zip(frames, motion, strict=True)):
        [face] = frame.faces
        assert (frame.index, frame.time, face.id) == (index, pytest.approx(index / 30), 0)
        assert frame.picture.size == (480, 360)
        assert list(face.measures) == measure_names(model.scheme) and np.isfinite([*face.measures.values()]).all()
        (a, _, _), (b, _, _) = truth["matrix"]
        beyond_the_turn.append(
            [face.measures["yaw"], face.measures["pitch"], face.measures["roll"] - np.angle(a + b * 1j, True)]
        )
        (x, y, side, _), (true_x, true_y, true_side, _) = box_around(face.points), truth["box"]
        assert np.hypot(x + side / 2 - true_x - true_side / 2, y + side / 2 - true_y - true_side / 2) < true_side / 5
    # The clip only turns, scales and shifts a frontal portrait.
    assert np.abs(beyond_the_turn).max() < 15 and np.ptp(beyond_the_turn, axis=0).max() < 5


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
    assert np.abs(np.diff(smoothed, 2, axis=0)).mean() < 0.7 * np.abs(np.diff(own, 2, axis=0)).mean()
    assert np.abs(smoothed - own).max() < 1


@pytest.mark.parametrize("causal", [False, True])
def test_a_new_field_of_a_face_passes_the_tracker_the_smoothing_and_the_measures(samples, model, monkeypatch, causal):
    @dataclass(frozen=True, eq=False)
    class GrownFace(facetrail.Face):
        depth: float = 0.0

    monkeypatch.setattr("facetrail.align.cascade.Face", lambda *fields: GrownFace(*fields, depth=42.0))
    with Video(samples / "leaving.mp4") as video:  # found, followed, lost and found again
        frames = track_faces(video.frames(), facetrail.Tracker(model, smooth=causal))
        faces = [face for frame in measure_faces(smooth_faces(frames), model.scheme) for face in frame.faces]
    assert len(faces) >= 60 and {face.depth for face in faces} == {42.0}


def test_a_new_field_of_a_frame_passes_every_stage(samples, model):
    @dataclass(frozen=True, eq=False)
    class GrownFrame(Frame):
        camera: str = ""

    with Video(samples / "moving.mp4") as video:
        frames = (GrownFrame(**vars(frame), camera="left") for frame in video.frames(end=0.5))
        frames = measure_faces(smooth_faces(track_faces(frames, facetrail.Tracker(model))), model.scheme)
        assert [frame.camera for frame in frames] == ["left"] * 15

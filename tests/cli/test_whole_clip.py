"""What a file gains from its later frames: rows from a face's first frame, and ids settled over the whole clip."""

import weakref
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from facetrail import Tracker, read_tracks
from facetrail.stages import pipeline, trace_faces, track_faces
from facetrail.video.encoder import Recorder
from facetrail.video.frame import Frame
from facetrail.video.picture import VideoPicture
from facetrail.video.reader import Video


@pytest.fixture(scope="module")
def entering(samples):
    """Gives frames of one person, and from frame `first` on a second, too small to be taken for a cut."""
    with Video(samples / "two_faces.mp4") as video:
        scene = next(video.frames()).picture.rgb()
    before = np.pad(scene[:, :240], ((0, 0), (0, 400), (0, 0)), constant_values=110)
    after = before.copy()
    after[100:220, 500:620] = cv2.resize(cv2.imread(samples / "portrait.jpg")[30:230, 125:325, ::-1], (120, 120))

    def frames(first, count=70, rate=30):
        for index in range(count):
            yield Frame(index, index / rate, VideoPicture.of_rgb(after if index >= first else before))

    return frames


def newcomer(frames):
    return {frame.index: face.points for frame in frames for face in frame.faces if face.points[:, 0].min() > 400}


def test_someone_who_appears_has_rows_from_that_frame_though_found_later(entering, model):
    delays = []
    for first in 10, 19, 28:
        assert list(newcomer(trace_faces(entering(first), Tracker(model)))) == list(range(first, 70))
        delays.append(min(newcomer(track_faces(entering(first), Tracker(model)))) - first)
    assert max(delays) > 5


def test_a_face_is_followed_back_through_halved_pictures_to_nearly_the_same_points(entering, model, monkeypatch):
    for first in 10, 24:
        monkeypatch.undo()
        whole = newcomer(trace_faces(entering(first), Tracker(model)))
        monkeypatch.setattr(pipeline, "_WHOLE_PIXELS", 0)
        halved = newcomer(trace_faces(entering(first), Tracker(model)))
        assert list(halved) == list(whole)
        assert np.abs(halved[first] - whole[first]).mean() < 1


@pytest.mark.parametrize(("rate", "max_faces", "most"), [(30, None, 39), (1000, None, 51), (30, 1, 1)])
def test_few_frames_are_held_at_any_rate(entering, model, monkeypatch, rate, max_faces, most):
    monkeypatch.setattr(pipeline, "_HELD_PIXELS", 50 * 640 * 360)
    alive = weakref.WeakSet()
    frames = (alive.add(frame.picture) or frame for frame in entering(99, rate=rate))
    assert max(len(alive) for _ in trace_faces(frames, Tracker(model, max_faces))) <= most


def test_the_table_has_the_first_rows_smoothed_and_measured(facetrail, entering):
    for first in 10, 24:
        recorder = Recorder(Path(f"{first}.mkv"), (640, 360), 30)
        for frame in entering(first):
            recorder.write(frame.picture, frame.time)
        recorder.close()
        facetrail("track", f"{first}.mkv")
        facetrail("track", f"{first}.mkv", "-o", "raw", "--no-smooth")
        facetrail("convert", f"raw/{first}.csv", f"later{first}.csv", "--smooth")
        tracks, later = read_tracks(f"{first}.csv"), read_tracks(f"later{first}.csv")
        assert tracks.frame[tracks.face == 1].tolist() == list(range(first, 70))
        assert np.isfinite(tracks.measures["yaw"]).all()
        assert np.abs(tracks.points - later.points).max() < 0.005


@pytest.mark.parametrize("hide", [[], ["--hide-picture"]])
def test_every_output_has_the_settled_ids(facetrail, put, monkeypatch, hide):
    put("two.mp4", "two_faces.mp4")
    outputs = ["--overlay", "--events", "--report", *hide]
    facetrail("track", "two.mp4", "--end", 0.3, "-o", "given")
    facetrail("convert", "given/two.csv", "renamed/two.csv", "--rename", "0=10,1=2", *outputs)
    monkeypatch.setattr(Tracker, "settled_ids", lambda _: {0: 10, 1: 2})
    assert facetrail("track", "two.mp4", "--end", 0.3, "--format", "csv", "--format", "parquet", *outputs).code == 0
    assert pd.read_parquet("two.parquet").face.tolist() == [2, 10] * 9
    for name in "two.csv", "two.faces.csv", "two.report.html", "two.overlay.mp4":
        assert Path(name).read_bytes() == Path("renamed", name).read_bytes(), name

"""Measures, events, the report and edits of ids, through the commands."""

import csv
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from facetrail import read_tracks, write_tracks
from facetrail.model.face import Face
from facetrail.model.scheme import face87
from facetrail.stages import measure_faces
from facetrail.stages.report import clock
from facetrail.tracking.measures import measure_names
from facetrail.tracks import TrackWriter
from facetrail.video.frame import Frame

SCHEME = face87()
OPEN = np.array(SCHEME.head.shape_3d)[:, :2]
SHUT = OPEN.copy()
SHUT[[37, 38, 43, 44]] = OPEN[[41, 40, 47, 46]]


@pytest.fixture
def run(facetrail):
    def joined(*arguments):
        code, lines = facetrail(*arguments)
        return code or 0, "\n".join(lines)

    return joined


@pytest.fixture
def group(tmp_path):
    """20 s at 25 frames a second. One person is id 0, is away from 8 s to 12 s, and returns as id 2,
    blinking at 2 s and 14 s. Id 1 blinks with them, but is too far from the camera.
    """

    def frame(index):
        points = SHUT if index % 300 in (50, 51, 52) else OPEN
        near = Face(points * 100 + 200, 1.0, np.ones(87), 0 if index < 200 else 2)
        far = Face(points * 20 + 500, 1.0, np.ones(87), 1)
        return Frame(index, index / 25, None, [far] if 200 <= index < 300 else [near, far])

    with TrackWriter(tmp_path / "group.csv", SCHEME, measure_names(SCHEME)) as writer:
        for each in measure_faces(map(frame, range(500)), SCHEME):
            writer.write(each)
    return tmp_path / "group.csv"


def rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def tags(path):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(path.read_text("utf-8"))
    return found


def test_rates_count_only_the_time_observed_and_small_eyes_are_not_measurable(run, group):
    assert run("convert", group, "people.csv", "--merge", "0,2", "--events")[0] == 0
    assert rows(group.with_name("people.events.csv")) == [
        ["face", "event", "start", "end", "first_frame", "last_frame"],
        ["0", "blink", "2.000", "2.120", "50", "52"],
        ["0", "blink", "14.000", "14.120", "350", "352"],
    ]
    assert rows(group.with_name("people.faces.csv")) == [
        ["face", "first", "last", "observed", "coverage", "eyes_observed", "blinks", "blinks_per_minute", "note"],
        ["0", "0.000", "19.960", "16.000", "0.800", "16.000", "2", "7.500", ""],
        ["1", "0.000", "19.960", "20.000", "1.000", "0.000", "", "", "not measurable: eyes too small"],
    ]


def test_observed_time_follows_the_timestamps(run, group):
    tracks = read_tracks(group)
    slowing = {name: np.maximum(time, 2 * time - 10) for name, time in [("time", tracks.time), ("times", tracks.times)]}
    write_tracks(replace(tracks, **slowing), "slowing.csv")
    run("convert", "slowing.csv", "out.csv", "--events")
    assert [row[3] for row in rows(group.with_name("out.faces.csv"))[1:]] == ["8.000", "30.000", "16.000"]


@pytest.mark.parametrize(("slower", "pause"), [(1, 0.5), (1, 3000), (100, 3000)])
def test_a_pause_is_not_observed_time_but_a_time_lapse_is(run, group, slower, pause):
    tracks = read_tracks(group)
    paused = {
        name: slower * time + pause * (time > 5) for name, time in [("time", tracks.time), ("times", tracks.times)]
    }
    write_tracks(replace(tracks, **paused), "paused.csv")
    run("convert", "paused.csv", "out.csv", "--events")
    assert [float(row[3]) / slower for row in rows(group.with_name("out.faces.csv"))[1:]] == [8, 20, 8]


def test_ids_are_dropped_merged_and_renamed_and_every_frame_keeps_a_row(run, group):
    run("convert", group, "one.csv", "--drop", "1", "--merge", "2, 0", "--rename", "2=7")
    before, after = read_tracks(group), read_tracks("one.csv")
    assert set(after.face) == {7}
    assert np.array_equal(after.points, before.points[before.face != 1])
    assert np.array_equal(after.frames, np.arange(500))
    assert after.record.settings["edits"] == [{"drop": [1], "merge": [[2, 0]], "rename": {"2": 7}}]


def test_two_ids_can_swap(run, group):
    run("convert", group, "swapped.parquet", "--rename", "0=1,1=0")
    before, after = read_tracks(group), read_tracks("swapped.parquet")
    assert after.points[after.face == 0] == pytest.approx(before.points[before.face == 1], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--merge", "0,1"], "group.csv: faces 0 and 1 cannot be merged: both are in frame 0"),
        (["--merge", "0"], "two or more ids"),
        (["--drop", "9"], "no face 9 to drop: the ids are 0, 1, 2"),
        (["--drop", "2", "--merge", "0,2"], "no face 2 to merge"),
        (["--rename", "2=0"], "which is taken: merge them"),
        (["--rename", "0=5,2=5"], "which is taken"),
        (["--rename", "0=5", "--rename", "0=6"], "renamed twice"),
        (["--rename", "0=anna"], "ids are whole numbers"),
        (["--rename", "0=" + "9" * 30], "an id is a number from 0"),
    ],
)
def test_an_edit_that_cannot_be_right_writes_nothing(run, group, options, message):
    code, messages = run("convert", group, "out.csv", "--events", *options)
    assert (code, list(group.parent.iterdir())) == (1, [group])
    assert message in messages


def test_events_replace_no_file_unasked(run, group):
    group.with_name("out.faces.csv").write_text("my notes")
    assert run("convert", group, "out.csv", "--events")[0] == 1
    assert group.with_name("out.faces.csv").read_text() == "my notes"


def test_dropping_everyone_leaves_empty_tables_and_a_page(run, group):
    assert run("convert", group, "out.csv", "--drop", "0,1,2", "--smooth", "--events", "--report")[0] == 0
    assert len(rows(group.with_name("out.faces.csv"))) == 1
    assert "No face was found" in group.with_name("out.report.html").read_text()


def test_raw_tracks_smoothed_later_equal_tracks_smoothed_at_once(run, samples):
    run("track", samples / "two_faces.mp4", "--end", "1", "-o", "smooth", "--aligned")
    run("track", samples / "two_faces.mp4", "--end", "1", "-o", "raw", "--no-smooth")
    run("convert", "raw/two_faces.csv", "later.csv", "--smooth", "--aligned")
    smooth, raw, later = map(read_tracks, ["smooth/two_faces.csv", "raw/two_faces.csv", "later.csv"])
    assert np.abs(later.points - smooth.points).max() < 0.005 < np.abs(raw.points - smooth.points).mean()
    assert list(later.measures) == list(smooth.measures) == measure_names(SCHEME, aligned=True)
    for name in "lip_gap", "aligned_y_57":
        assert later.measures[name] == pytest.approx(smooth.measures[name], abs=0.001)

    assert "smoothed already" in run("convert", "later.csv", "twice.csv", "--smooth")[1]
    assert np.array_equal(read_tracks("twice.csv").points, later.points)


def test_measuring_again_keeps_a_users_columns_and_faces_with_missing_points(run, group):
    tracks = read_tracks(group)
    tracks.points[100, 8] = np.nan
    write_tracks(replace(tracks, measures={"trial": tracks.frame // 100.0}), "mine.csv")
    run("convert", "mine.csv", "out.csv", "--smooth")
    out = read_tracks("out.csv")
    assert np.isnan(out.points).sum() == 2
    assert np.array_equal(out.measures["trial"], tracks.frame // 100)
    assert out.measures["mouth_width"] == pytest.approx(tracks.measures["mouth_width"], abs=0.001)


def test_tracks_without_times_need_a_frame_rate(run, group):
    run("convert", group, "cut.csv", "--drop", "1,2", "--to", "deeplabcut")
    [source] = group.parent.glob("cut*.csv")
    assert "--fps" in run("convert", source, "out.csv", "--events")[1]
    assert run("convert", source, "out.csv", "--events", "--fps", "25")[0] == 0
    assert rows(group.with_name("out.events.csv"))[1][2:4] == ["2.000", "2.120"]


def test_a_users_own_measure_is_added_without_training(run, samples, tmp_path):
    scheme = {"extends": "face87", "measures": {"eye_span": {"distance": ["right_eye_outer", "left_eye_outer"]}}}
    (tmp_path / "mine.json").write_text(json.dumps(scheme))
    run("track", samples / "portrait.jpg", "--max-faces", "1")
    run("convert", "portrait.csv", "later.csv", "--scheme", "mine.json")
    run("track", samples / "portrait.jpg", "--max-faces", "1", "--scheme", "mine.json")
    for tracks in map(read_tracks, ["later.csv", "portrait.csv"]):
        assert list(tracks.measures) == [*measure_names(SCHEME), "eye_span"]
        assert tracks.measures["eye_span"] == pytest.approx([1])


def test_a_scheme_that_does_not_fit_is_refused_before_tracking(run, samples, tmp_path, group):
    (tmp_path / "wing.json").write_text('{"points": ["root", "tip"]}')
    (tmp_path / "eyeless.json").write_text('{"extends": "face87", "blinks": []}')
    assert "must be the model's" in run("track", samples, "-o", "out", "--scheme", "wing.json")[1]
    assert "has 87 points" in run("convert", group, "out/out.csv", "--scheme", "wing.json")[1]
    assert '"blinks"' in run("track", samples, "-o", "out", "--scheme", "eyeless.json", "--events")[1]
    assert not (tmp_path / "out").exists()


def test_a_scheme_with_the_points_in_another_order_is_refused(run, tmp_path, group):
    (tmp_path / "reversed.json").write_text(json.dumps({"extends": "face87", "points": SCHEME.points[::-1]}))
    code, message = run("convert", group, "out.csv", "--scheme", "reversed.json")
    assert (code, (tmp_path / "out.csv").exists()) == (1, False)
    assert f"has the point {SCHEME.points[0]!r} where scheme 'reversed' has {SCHEME.points[-1]!r}" in message


def test_a_scheme_without_a_normaliser_takes_the_tracks_own(run, tmp_path, group):
    scheme = {"points": SCHEME.points, "measures": {"aligned_x_1_span": {"distance": SCHEME.normaliser}}}
    (tmp_path / "mine.json").write_text(json.dumps(scheme))
    assert run("convert", group, "out.csv", "--scheme", "mine.json", "--report")[0] == 0
    assert read_tracks("out.csv").measures["aligned_x_1_span"] == pytest.approx(1)
    assert "aligned x 1 span" in (tmp_path / "out.report.html").read_text("utf-8")


def test_the_report_shows_each_id_and_hides_pictures_when_asked(run, samples, tmp_path):
    name = "<b onclick=x>&{{7}}"
    shutil.copy(samples / "two_faces.mp4", f"{name}.mp4")
    page = tmp_path / f"{name}.report.html"
    run("track", f"{name}.mp4", "--report")
    found = tags(page)
    assert [each["id"] for tag, each in found if tag == "section" and each] == ["face0", "face1"]
    assert len({each["src"] for tag, each in found if tag == "img" and each["src"].startswith("data:image/jpeg")}) == 2
    assert not {"b", "script", "link"} & {tag for tag, _ in found}

    run("convert", f"{name}.csv", "shown.csv", "--report")
    assert "data:image" in (tmp_path / "shown.report.html").read_text("utf-8")
    run("convert", f"{name}.csv", "hidden.csv", "--report", "--hide-picture")
    run("track", f"{name}.mp4", "--report", "--hide-picture")
    assert "data:image" not in page.read_text("utf-8") + (tmp_path / "hidden.report.html").read_text("utf-8")

    shutil.copy(samples / "moving.mp4", f"{name}.mp4")
    assert "no thumbnails" in run("convert", f"{name}.csv", "other.csv", "--report")[1]


def test_the_report_marks_blinks_and_breaks_lines_where_the_face_is_away(run, group):
    run("convert", group, "out.csv", "--merge", "0,2", "--report")
    page = group.with_name("out.report.html")
    paths = [each for tag, each in tags(page) if tag == "path"]
    blinks = next(each["d"] for each in paths if each["class"] == "blink")
    confidence = next(each["d"] for each in paths if each["class"].startswith("line"))
    assert [float(x) / 860 * 20 for x in re.findall(r"M([\d.]+)", blinks)] == pytest.approx([2, 14])
    assert [float(x) / 860 * 20 for x in re.findall(r"M([\d.]+)", confidence)] == pytest.approx([0, 12])
    assert "not measurable: eyes too small" in page.read_text("utf-8")


def test_times_read_as_on_a_player():
    assert [clock(5.2), clock(59.999), clock(7265.2, 0)] == ["0:05.20", "1:00.00", "2:01:05"]

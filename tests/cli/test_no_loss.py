"""A result is replaced only by one of the same source that covers as much, or on request."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest

from facetrail import read_tracks
from facetrail.video.photo import read_photo
from facetrail.video.reader import DamagedVideo, Video

ANCHORS = "95,143 113,146 139,148 158,147 102,184 146,185"


@pytest.fixture
def track(facetrail):
    def run(*arguments, code=0):
        result = facetrail("track", *arguments, "-o", "out", "-j", 1)
        assert result.code == code, result.lines
        return "\n".join(result.lines)

    return run


def new_table(before, after):
    """The one table that was added, given that nothing else has changed."""
    assert before.items() <= after.items()
    [name] = [name for name in after.keys() - before.keys() if name.endswith(".csv")]
    return Path("out", name)


def as_written_by_0_1_0(path):
    record = json.loads(path.read_text())
    record["source"]["sample"] = record["source"]["sample"][:64]
    path.write_text(json.dumps(record))


@pytest.mark.parametrize("age", [lambda path: None, as_written_by_0_1_0], ids=["today", "0.1.0"])
def test_another_video_at_the_same_path_gets_another_name_and_keeps_it(put, track, files, age):
    put("card/take.mp4", "moving.mp4")
    track("card", "--end", 0.2)
    age(Path("out/take.json"))
    assert "skipped" in track("card", "--end", 0.2)
    for sample in "two_faces.mp4", "leaving.mp4":
        before = files("out")
        video = put("card/take.mp4", sample)
        assert "--overwrite" in track("card", "--end", 0.2)
        table = new_table(before, files("out"))
        assert read_tracks(table).record.source.bytes == video.stat().st_size
        assert f"finished already -> {table}" in track("card", "--end", 0.2)


def test_videos_that_differ_only_in_the_middle_are_two_videos(samples, track, files, facetrail):
    def record(middle):
        with av.open("take.avi", "w") as video:
            stream = video.add_stream("rawvideo", 30, width=middle.shape[1], height=middle.shape[0], pix_fmt="bgr24")
            for picture in middle * 0, middle, middle * 0:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")))
        return Path("take.avi").read_bytes()

    portrait = read_photo(samples / "portrait.jpg")[:320, :320]
    first = record(portrait)
    track("take.avi")
    before, second = files("out"), record(portrait[:, ::-1])
    assert (len(first), first[:70_000], first[-70_000:]) == (len(second), second[:70_000], second[-70_000:])
    track("take.avi")
    new_table(before, files("out"))


def test_a_video_that_was_only_copied_again_keeps_its_name(put, track, files):
    photo = put("a.jpg", "portrait.jpg")
    track("a.jpg")
    os.utime(photo, (0, 0))
    track("a.jpg")
    assert list(files("out")) == ["a.csv", "a.json"]


def test_overwrite_replaces_another_videos_result_whole(put, track, files):
    put("take.mp4", "moving.mp4")
    track("take.mp4", "--end", 0.3, "--events")
    put("take.mp4", "two_faces.mp4")
    track("take.mp4", "--end", 0.2, "--overwrite")
    assert list(files("out")) == ["take.csv", "take.json"]
    assert len(read_tracks("out/take.csv").frames) == 6
    assert "skipped" in track("take.mp4", "--end", 0.2, "--overwrite")


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ([], ["--end", 1], "take.end-1.csv"),
        (["--end", 0.5], ["--start", 0.2, "--end", 1], "take.start-0.2.end-1.csv"),
        (["--start", 0.3, "--end", 0.5], ["--end", 0.4], "take.end-0.4.csv"),
        (["--end", 0.2], ["--end", 0.2, "--max-faces", 1], "take.end-0.2.max-faces-1.csv"),
        (["--end", 0.2], ["--end", 0.2, "--min-face", 250], "take.end-0.2.min-face-250.csv"),
        (["--end", 0.2, "--aligned"], ["--end", 0.2], "take.end-0.2.csv"),
        (
            ["--end", 0.2, "--max-faces", 1],
            ["--end", 0.2, "--max-faces", 1, "--anchors", ANCHORS],
            "take.end-0.2.max-faces-1.anchors.csv",
        ),
    ],
)
def test_a_run_that_covers_less_gets_another_name(put, track, files, first, second, name):
    put("take.mp4", "two_faces.mp4")
    track("take.mp4", *first)
    before = files("out")
    track("take.mp4", *second)
    assert new_table(before, files("out")).name == name
    assert "skipped" in track("take.mp4", *first) and "skipped" in track("take.mp4", *second)
    track("take.mp4", *second, "--overwrite")
    assert Path("out/take.csv").read_bytes() == Path("out", name).read_bytes()


def test_a_run_that_covers_as_much_replaces_the_result(put, track, files):
    put("take.mp4", "two_faces.mp4")
    track("take.mp4", "--start", 0.1, "--end", 0.2, "--max-faces", 1)
    track("take.mp4", "--end", 0.3, "--no-smooth", "--aligned")
    assert list(files("out")) == ["take.csv", "take.json"]
    assert len(read_tracks("out/take.csv").frames) == 9


@pytest.mark.parametrize("product", ["--format=parquet", "--format=deeplabcut", "--overlay", "--events", "--report"])
def test_a_preview_touches_no_product_of_the_longer_run(put, track, files, product):
    put("take.mp4")
    track("take.mp4", "--end", 0.3, product)
    before = files("out")
    track("take.mp4", "--end", 0.1, product)
    assert before.items() < files("out").items() and len(files("out")) == 2 * len(before)


def test_a_rerun_that_can_read_fewer_frames_leaves_the_whole_table(put, track, files, monkeypatch):
    def failing(video, start, end, whole=Video.frames):
        yield from whole(video, start, 0.1)
        raise DamagedVideo(f"{video.path}: the card was pulled")

    put("take.mp4")
    track("take.mp4", "--end", 0.3)
    before = files("out")
    monkeypatch.setattr(Video, "frames", failing)
    track("take.mp4", "--end", 0.3, "--no-smooth", code=1)
    assert len(read_tracks(new_table(before, files("out"))).frames) == 3


def test_names_that_differ_only_in_case_are_one_name_across_runs(put, track, files):
    put("a/Take.jpg", "portrait.jpg"), put("b/take.jpg", "portrait.jpg")
    track("a/Take.jpg")
    track("b/take.jpg")
    assert list(files("out")) == ["Take.csv", "Take.json", "take.jpg.csv", "take.jpg.json"]


def test_two_processes_that_chose_one_name_both_keep_their_results(put, start, wait_for, tmp_path):
    videos = [put("a/take.mp4", "moving.mp4"), put("b/take.mp4", "two_faces.mp4")]
    processes = []
    for count, video in enumerate(videos, 1):
        processes.append(start("track", video, "-o", "out", "--overlay"))
        wait_for(lambda count=count: len(list(tmp_path.glob("out/.take.partial/*/take.csv"))) == count)
        processes[-1].send_signal(signal.SIGSTOP)
    for process in processes:
        process.send_signal(signal.SIGCONT)
    for process in processes:
        assert "Traceback" not in process.communicate(timeout=120)[1] and process.returncode == 0
    tables = list(map(read_tracks, tmp_path.glob("out/*.csv")))
    assert {table.source: len(set(table.face)) for table in tables} == {videos[0]: 1, videos[1]: 2}
    assert len(list(tmp_path.glob("out/*"))) == 6
    for video in videos:
        assert "skipped" in start("track", video, "-o", "out", "--overlay").communicate(timeout=120)[1]


def test_of_many_processes_that_publish_at_once_each_gets_a_name(tmp_path):
    script = """
import itertools, pathlib, sys
from facetrail.atomic import Placement, publish, staging
for turn in range(40):
    with staging(pathlib.Path("result")) as staged:
        (staged / "new").write_text(f"{sys.argv[1]} {turn}")
        publish(staged, (Placement({str(n): staged / "new"}) for n in itertools.count()), "")
"""
    processes = [subprocess.Popen([sys.executable, "-c", script, name], cwd=tmp_path) for name in "abc"]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    written = sorted(path.read_text() for path in tmp_path.iterdir())
    assert written == sorted(f"{name} {turn}" for name in "abc" for turn in range(40))


KILLED_AT_A_RENAME = """
import os, signal, sys
from facetrail.cli.app import main
left = int(sys.argv.pop(1))
def watch(event, arguments):
    global left
    if event == "os.rename" and ".facetrail.committed" in str(arguments[0]):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
main()
"""


@pytest.mark.parametrize("renames", range(4))
def test_a_kill_while_publishing_leaves_whole_files_and_the_next_run_completes_them(put, facetrail, files, renames):
    put("a.jpg", "portrait.jpg"), put("b.jpg", "portrait.jpg")
    options = ["a.jpg", "--format", "csv", "--format", "parquet", "--aligned"]
    facetrail("track", *options, "-o", "new")
    facetrail("track", *options[:-1], "-o", "out")
    old, new = files("out"), files("new")
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, str(renames), "track", *options, "-o", "out"])
    assert killed.returncode == -signal.SIGKILL
    assert all(files("out")[name] in (old[name], new[name]) for name in old)

    assert facetrail("track", "b.jpg", "-o", "out").code == 0
    assert {name: files("out")[name] for name in old} == (new if renames else old)
    assert facetrail("track", *options, "-o", "out").code == 0
    assert new.items() <= files("out").items() and not list(Path("out").glob(".*"))


def test_a_table_edited_after_such_a_kill_stays(put, facetrail):
    put("a.jpg", "portrait.jpg")
    facetrail("track", "a.jpg")
    subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, "1", "track", "a.jpg", "--aligned"])
    Path("a.csv").write_text("mine")
    assert "has been changed since" in facetrail("track", "a.jpg", "--aligned").lines[0]
    assert Path("a.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("earlier", "later", "shown"),
    [
        (["--report"], [], "take.report.html"),
        (["--overlay"], ["--report"], "take.overlay.mp4"),
        (["--overlay"], ["--end", 0.1], "take.overlay.mp4"),
        (["--overlay", "--end", 0.1], [], "take.end-0.1.overlay.mp4"),
    ],
)
def test_hide_picture_writes_nothing_beside_an_earlier_picture(put, track, files, earlier, later, shown):
    put("take.mp4")
    track("take.mp4", "--end", 0.2, "--hide-picture")
    track("take.mp4", "--end", 0.2, *earlier)
    before = files("out")
    assert f"{shown}: is from an earlier run" in track("take.mp4", "--end", 0.2, "--hide-picture", *later, code=1)
    assert files("out") == before
    Path("out", shown).unlink()
    track("take.mp4", "--end", 0.2, "--hide-picture", *later)


def test_hide_picture_replaces_the_pictures_that_it_makes_again(put, track, files):
    put("a.jpg", "portrait.jpg")
    track("a.jpg", "--overlay", "--report")
    before = files("out")
    track("a.jpg", "--overlay", "--report", "--hide-picture")
    assert b"data:image" not in files("out")["a.report.html"]
    assert files("out")["a.overlay.png"] != before["a.overlay.png"] and files("out").keys() == before.keys()


def test_convert_with_hide_picture_writes_nothing_beside_an_earlier_picture(put, facetrail, files):
    put("a.jpg", "portrait.jpg")
    facetrail("track", "a.jpg")
    facetrail("convert", "a.csv", "out/b.csv", "--report")
    hidden, before = ["convert", "a.csv", "out/b.csv", "--hide-picture", "--overwrite"], files("out")
    assert "shows the picture" in facetrail(*hidden).lines[0] and files("out") == before
    assert facetrail(*hidden, "--report").code == 0
    assert b"data:image" not in files("out")["b.report.html"]


def test_convert_puts_no_table_beside_the_record_of_another_video(put, facetrail, files):
    put("a.jpg", "portrait.jpg"), put("b.mp4")
    facetrail("track", "a.jpg", "b.mp4", "--end", 0.1, "--format", "parquet", "-j", 1)
    before = files(".")
    assert "another video's" in facetrail("convert", "b.parquet", "a.csv").lines[0] and files(".") == before
    assert facetrail("convert", "a.parquet", "a.csv").code == 0 and before.items() < files(".").items()


def test_track_leaves_the_record_of_a_converted_table(put, facetrail, track, files):
    put("a.jpg", "portrait.jpg")
    facetrail("track", "a.jpg")
    facetrail("convert", "a.csv", "out/a.csv", "--rename", "0=7")
    before = files("out")
    track("a.jpg", "--format", "parquet", "--overwrite")
    assert before.items() < files("out").items()

import json
import os
import pty
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import av
import numpy as np
import pytest

from facetrail import read_tracks, track
from facetrail.cli.app import COMMANDS
from facetrail.model.face import box_around
from facetrail.stages.settings import Settings


def test_help_lists_every_command_and_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "facetrail", "--help"], capture_output=True, text=True, check=True
    )
    assert all(f"  {name} " in result.stdout for name in COMMANDS)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "av", "cv2", "pyarrow", "qtpy", "napari"}


def test_the_table_is_what_the_python_api_yields_and_the_record_says_how(facetrail, put, model):
    clip = put("clip.mp4", "leaving.mp4")
    assert facetrail("track", "clip.mp4").code == 0
    tracks, frames = read_tracks("clip.csv"), [(frame.index, frame.faces) for frame in track(clip, model)]
    assert tracks.frames.tolist() == list(range(120))
    assert 0 < len(tracks) < 120
    assert tracks.frame.tolist() == [index for index, faces in frames for _ in faces]
    np.testing.assert_allclose(tracks.points, [face.points for _, faces in frames for face in faces], atol=0.00051)
    assert (tracks.source, tracks.scheme) == (clip.resolve(), model.scheme)
    record = json.loads(Path("clip.json").read_text())
    assert (record["format_version"], record["model"]["digest"]) == (1, model.digest)
    assert record["settings"] == asdict(Settings()), "the command's defaults are the API's"


def test_each_format_and_the_overlay_get_their_own_name(facetrail, put, files):
    put("clip.mp4", "two_faces.mp4")
    formats = ["--format", "parquet", "--format", "openface", "--format", "deeplabcut"]
    span = ["--start", "1", "--end", "0:01.5"]
    assert facetrail("track", "clip.mp4", "-o", "out", "--overlay", "--max-faces", 2, *span, *formats).code == 0
    suffixes = ["face0.csv", "face1.csv", "json", "openface.csv", "overlay.mp4", "parquet"]
    assert list(files("out")) == [f"clip.{suffix}" for suffix in suffixes]
    assert read_tracks("out/clip.parquet").frames.tolist() == list(range(30, 45))
    with av.open("out/clip.overlay.mp4") as overlay:
        assert sum(1 for _ in overlay.decode(video=0)) == 15


def test_a_photo_gets_one_row_and_a_png(facetrail, put, files):
    put("me.jpg", "portrait.jpg")
    assert facetrail("track", "me.jpg", "-o", "out", "--overlay", "--max-faces", 1).code == 0
    assert read_tracks("out/me.csv").frame.tolist() == [0]
    assert files("out")["me.overlay.png"].startswith(b"\x89PNG")


def test_max_faces_min_face_and_anchors_choose_the_face(facetrail, put, model):
    put("two.mp4", "two_faces.mp4")

    def faces(*options):
        assert facetrail("track", "two.mp4", "--end", "1.1", "--overwrite", *options).code == 0
        tracks = read_tracks("two.csv")
        return tracks.points[tracks.frame == 30]

    small, large = sorted(faces(), key=lambda points: box_around(points)[2])
    np.testing.assert_allclose(faces("--start", 1, "--max-faces", 1), [large], atol=10)
    assert len(faces("--min-face", 250)) == 0
    anchors = " ".join(f"{x:.0f},{y:.0f}" for x, y in small[list(model.scheme.anchors)])
    np.testing.assert_allclose(faces("--start", 1, "--max-faces", 1, "--anchors", anchors), [small], atol=10)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.mp4"], "gone.mp4"),
        (["empty.mp4"], "empty.mp4"),
        (["notes.txt"], "notes.txt"),
        (["nothing"], "nothing: holds no video"),
        (["*.avi"], "matches no video"),
        (["line\nbreak[red]\x1b.mp4"], r"line\nbreak[red]\x1b.mp4"),
        (["clip.mp4", "--model", "notes.txt"], "notes.txt"),
        (["clip.mp4", "--model", "gone.npz"], "gone.npz"),
        (["clip.mp4", "-o", "notes.txt"], "notes.txt: is a file"),
        (["clip.mp4", "-o", "new.csv"], "new.csv: is a file"),
        (["clip.mp4", "-o", "notes.txt/out"], "notes.txt/out"),
        (["clip.mp4", "--anchors", "1,2 3"], "pairs of numbers"),
        (["clip.mp4", "--anchors", "1,2 3,4"], "anchors"),
        (["clip.mp4", "--start", "soon"], "soon is not a time"),
        (["clip.mp4", "--start", "2", "--end", "1"], "must come after the start"),
        (["clip.mp4", "--start", "1:00"], "clip.mp4"),
    ],
)
def test_bad_input_gives_one_line_and_no_file(facetrail, put, files, arguments, cause):
    put("clip.mp4")
    Path("empty.mp4").touch()
    Path("notes.txt").write_text("not a video")
    Path("nothing").mkdir()
    before = files(".")
    code, [line] = facetrail("track", *arguments)
    assert code == 1
    assert cause in line and "bug" not in line
    assert files(".") == before


def test_a_truncated_video_keeps_its_rows_and_says_where_on_every_run(facetrail, put):
    clip = put("clip.mp4")
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    for _ in range(2):
        code, lines = facetrail("track", "clip.mp4", "--overlay")
        frames = read_tracks("clip.csv").frames
        assert code == 1
        assert f"after frame {frames[-1]}," in lines[-1]
    with av.open("clip.overlay.mp4") as overlay:
        assert 20 < sum(1 for _ in overlay.decode(video=0)) == len(frames)


@pytest.mark.parametrize("suffix", ["avi", "mkv", "mpg", "ts", "webm", "wmv"])
def test_a_video_with_a_hole_keeps_its_rows_and_says_where(facetrail, shared_data, suffix):
    code, lines = facetrail("track", shared_data.parent / f"cases/videos/hole_{suffix}.{suffix}", "--output", ".")
    assert code == 1
    assert "damaged near frame" in lines[-1]
    assert read_tracks(f"hole_{suffix}.csv").times[-1] == pytest.approx(119 / 30, abs=0.002)


def test_a_folder_s_heic_photos_are_tracked(facetrail, shared_data, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/iphone.HEIC").write_bytes((shared_data.parent / "cases/videos/iphone.HEIC").read_bytes())
    assert not facetrail("track", "photos", "--output", "out").code
    assert len(read_tracks("out/iphone.csv").face) == 1


def test_the_jump_between_joined_recordings_is_not_observed_time(facetrail, shared_data):
    assert not facetrail("track", shared_data.parent / "cases/videos/joined_jump.ts", "--events", "--output", ".").code
    observed = np.genfromtxt("joined_jump.faces.csv", delimiter=",", names=True)["observed"]
    assert observed.sum() == pytest.approx(len(read_tracks("joined_jump.csv").face) / 30, abs=0.01)


def test_on_a_terminal_a_files_name_is_not_markup(put, start):
    put("[bold]clip.mp4")
    terminal, screen = pty.openpty()
    process = start(
        "track", "[bold]clip.mp4", preexec_fn=lambda: os.dup2(screen, 2), env={**os.environ, "TERM": "xterm"}
    )
    os.close(screen)
    shown = b""
    with os.fdopen(terminal, "rb", buffering=0) as output, pytest.raises((OSError, EOFError)):
        while chunk := output.read(4096):
            shown += chunk
        raise EOFError
    process.communicate()
    assert process.returncode == 0
    assert shown.count(b"[bold]clip.mp4") > 1 and b"/120" in shown


def test_convert_goes_between_formats_and_names_what_it_cannot(facetrail, put):
    put("me.jpg", "portrait.jpg")
    facetrail("track", "me.jpg")
    assert facetrail("convert", "me.csv", "other/me.parquet").code == 0
    assert facetrail("convert", "other/me.parquet", "back.csv").code == 0
    assert Path("back.csv").read_bytes() == Path("me.csv").read_bytes()
    assert read_tracks("back.csv").source == Path("me.jpg").resolve()
    for arguments, cause in [(["me.csv", "me.xlsx"], "--to"), (["me.jpg", "x.csv"], "me.jpg"), (["gone", "x"], "gone")]:
        code, [line] = facetrail("convert", *arguments)
        assert code == 1 and cause in line

"""Mending ids with `convert`, naming them, and seeing the result."""

import csv
import html
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from facetrail import FacetrailError, read_tracks, write_tracks
from facetrail.model.face import Face
from facetrail.model.scheme import face87
from facetrail.tracks import TrackWriter
from facetrail.tracks.edit import edit_ids, name_ids
from facetrail.video.frame import Frame
from facetrail.video.reader import Video

SHAPE = np.array(face87().head.shape_3d)[:, :2] * 50
NAMES = ["Zoë Ελένη 李明", '=HYPERLINK("a", "b")', "'=1", "<b>&amp;{{7}}", "007", "NA"]


@pytest.fixture
def pair(tmp_path):
    """Two people, at x = 100 and x = 300, whose ids change places at frame 10. Frame 20 has nobody."""
    with TrackWriter(tmp_path / "pair.csv", face87()) as writer:
        for index in range(21):
            places = [] if index == 20 else [100, 300] if index < 10 else [300, 100]
            faces = [Face(SHAPE + x, 1.0, np.ones(87), face) for face, x in enumerate(places)]
            writer.write(Frame(index, index / 25, None, faces))
    return tmp_path / "pair.csv"


def frames_by_id(path):
    tracks = read_tracks(path)
    return {face: tracks.frame[tracks.face == face].tolist() for face in set(tracks.face.tolist())}


def pictures(path):
    with Video(path) as video:
        return np.array([frame.picture.luma() for frame in video.frames()], int)


def test_ids_that_changed_places_are_mended_in_one_command(facetrail, pair):
    code, lines = facetrail("convert", pair, "out.csv", "--split", "0@10,1@10", "--merge", "0,3", "--merge", "1,2")
    assert code == 0 and "Splitting face 1 at frame 10 made face 3." in lines
    tracks = read_tracks("out.csv")
    assert tracks.face.tolist() == [0, 1] * 20
    assert tracks.points[:, 30, 0] - SHAPE[30, 0] == pytest.approx([100, 300] * 20, abs=0.001)
    assert tracks.record.settings["edits"][0]["split"] == [[0, 10], [1, 10]]


@pytest.mark.parametrize(("splits", "middle", "last"), [("0@5,0@15", 2, 3), ("0@15,0@5", 3, 2), ("0@5,2@15", 2, 3)])
def test_an_id_is_split_in_several_places(facetrail, pair, splits, middle, last):
    facetrail("convert", pair, "out.csv", "--split", splits)
    expected = {0: range(5), 1: range(20), middle: range(5, 15), last: range(15, 20)}
    assert frames_by_id("out.csv") == {face: list(frames) for face, frames in expected.items()}


def test_spans_are_dropped_with_both_ends_and_every_frame_keeps_a_row(facetrail, pair):
    facetrail("convert", pair, "out.csv", "--drop", "0@2-17,1", "--drop", "0@19-9999")
    assert frames_by_id("out.csv") == {0: [0, 1, 18]}
    assert len(read_tracks("out.csv").frames) == 21


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split", "0@0"], "its first frame is 0 and its last 19"),
        (["--split", "0@" + "9" * 30], "cannot be split at frame 999"),
        (["--split", "0@5,0@5"], "split twice at frame 5"),
        (["--split", "2@5"], "no face 2 to split"),
        (["--split", "0@1.5"], "expected ID@FRAME"),
        (["--drop", "0@9-3"], "no row from frame 9 to 3"),
        (["--drop", "0@9"], "ID@FIRST-LAST"),
        (["--name", "Anna"], "expected ID=TEXT"),
        (["--name", "0=Anna", "--rename", "0=5"], "no face 0 to name: the ids are 1, 5"),
        (["--name", "0=Anna", "--name", "0=Ben"], "named twice"),
        (["--name", "0=two\nlines"], "one line"),
        (["--name", "0=" + "a" * 101], "at most 100"),
        (["--overlay"], "needs the record"),
    ],
)
def test_an_edit_that_cannot_be_right_writes_nothing(facetrail, pair, options, message):
    code, [line] = facetrail("convert", pair, "out.csv", *options)
    assert code == 1 and message in line
    assert list(pair.parent.iterdir()) == [pair]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_passes_through_every_format_with_a_place_for_it_as_text(facetrail, pair, name):
    assert facetrail("convert", pair, "a.csv", "--name", f"1={name}", "--events", "--report").code == 0
    assert facetrail("convert", "a.csv", "b.parquet").lines == ["a.csv -> b.parquet"]
    facetrail("convert", "b.parquet", "c.csv")
    facetrail("convert", "c.csv", "d.csv", "--to", "deeplabcut")
    assert Path("c.csv").read_bytes() == Path("a.csv").read_bytes()
    assert [read_tracks(path).names for path in ("c.csv", "d.face0.csv", "d.face1.csv")] == [{1: name}, {}, {1: name}]
    for table in pd.read_parquet("b.parquet"), read_tracks("a.csv").to_pandas():
        assert table["name"].fillna("").tolist() == ["", name] * 20 + [""]
    for path in "a.csv", "a.faces.csv", "d.face1.csv":
        with Path(path).open(encoding="utf-8", newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert (f"'{name}" if "=" in name else name) in cells and not any(cell.startswith("=") for cell in cells)
    page = Path("a.report.html").read_text("utf-8")
    assert f"<bdi>{name}</bdi>" in html.unescape(page) and "<b>" not in page


def test_a_name_stays_with_its_person_and_leaves_no_trace_when_they_go(facetrail, pair, files):
    facetrail("convert", pair, "a.csv", "--name", "0=Anna", "--name", "1=Benedikt")
    facetrail("convert", "a.csv", "b.csv", "--split", "0@10", "--rename", "0=1,1=0")
    assert read_tracks("b.csv").names == {1: "Anna", 0: "Benedikt"}
    assert edit_ids(read_tracks("b.csv"), merge=[[2, 1]]).names == {2: "Anna", 0: "Benedikt"}
    facetrail("convert", "b.csv", "out/c.csv", "--drop", "0@0-99", "--name", "1=", "--events", "--report")
    assert not any(b"Anna" in content or b"Benedikt" in content for content in files("out").values())
    tracks = read_tracks("a.csv")
    write_tracks(tracks.select(tracks.face == 0), "anna.parquet")
    assert read_tracks("anna.parquet").names == {0: "Anna"}


def test_names_are_read_as_spreadsheets_save_them_and_notes_are_not_names(facetrail, pair, caplog):
    facetrail("convert", pair, "a.csv", "--name", "0=Müller; Anna", "--name", "1=12")
    table = pd.read_csv("a.csv", dtype={"name": str})
    table.rename(columns=str.title).to_csv("excel.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    Path("unended.csv").write_bytes(b"\n".join(Path("a.csv").read_bytes().splitlines()[:-1]))
    for tracks in map(read_tracks, ["excel.csv", "unended.csv"]):
        assert (tracks.names, len(tracks)) == ({0: "Müller; Anna", 1: "12"}, 40)
    assert not caplog.text
    table.assign(name=[f"trial {frame}" for frame in table.frame]).to_csv("notes.csv", index=False)
    assert read_tracks("notes.csv").names == {} and "left out: 'name'" in caplog.text


def test_names_do_not_take_the_column_of_a_measure(pair):
    tracks = read_tracks(pair)
    tracks.measures["name"] = tracks.time
    with pytest.raises(FacetrailError, match="a measure called 'name'"):
        write_tracks(name_ids(tracks, {0: "Anna"}), pair.with_name("out.csv"))


def test_the_overlay_shows_the_edited_table_over_the_span_that_was_tracked(facetrail, put):
    put("two.mp4", "two_faces.mp4")
    facetrail("track", "two.mp4", "--start", 1, "--end", 1.3, "--hide-picture")
    hidden = ["--overlay", "--hide-picture"]
    facetrail("convert", "two.csv", "same.parquet", *hidden)
    facetrail("convert", "two.csv", "named.csv", "--name", "0=Zoë", "--drop", "0@35-99,1@35-99", *hidden)
    tracked, same, named = (pictures(f"{stem}.overlay.mp4") for stem in ("two", "same", "named"))
    assert len(tracked) == len(same) == len(named) == 9
    assert np.abs(same - tracked).mean() < 0.2
    assert (np.abs(named - same)[0] > 60).sum() > 30
    assert (np.ptp(named, axis=(1, 2)) > 100).tolist() == [True] * 5 + [False] * 4


@pytest.mark.parametrize(("sample", "suffix"), [("portrait.jpg", "png"), ("moving.mp4", "mp4")])
def test_an_overlay_of_convert_is_not_replaced_unasked_left_beside_a_hidden_result_or_tracked(
    facetrail, put, files, sample, suffix
):
    facetrail("track", put(sample, sample), "--end", 0.1, "-o", "in")
    [table] = Path("in").glob("*.csv")
    assert facetrail("convert", table, "out/a.csv", "--overlay").code == 0
    before = files("out")
    assert f"a.overlay.{suffix}: exists already" in facetrail("convert", table, "out/a.parquet", "--overlay").lines[0]
    assert "shows the picture" in facetrail("convert", table, "out/a.parquet", "--report", "--hide-picture").lines[0]
    assert "holds no video" in facetrail("track", "out").lines[0]
    assert files("out") == before
    assert facetrail("convert", table, "out/a.csv", "--overlay", "--hide-picture", "--overwrite").code == 0
    assert facetrail("convert", table, "out/a.parquet", "--report", "--hide-picture").code == 0


def test_an_overlay_needs_the_video_that_was_tracked_and_never_replaces_it(facetrail, put, samples, files):
    video = put("a.overlay.mp4")
    facetrail("track", video, "--end", 0.1)
    before = files(".")
    assert "is the video" in facetrail("convert", "a.overlay.csv", "a.csv", "--overlay", "--overwrite").lines[0]
    assert files(".") == before
    shutil.copy(samples / "two_faces.mp4", video)
    assert "is gone or has changed" in facetrail("convert", "a.overlay.csv", "b.csv", "--overlay").lines[0]

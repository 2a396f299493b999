import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetrail import Face, FacetrailError, read_tracks
from facetrail.tracks import TrackWriter
from facetrail.tracks.table import LARGEST
from facetrail.tracks.writer import format_rows
from facetrail.video.frame import Frame

FACE = Face(np.array([[1.5, -2.25], [1234.5678, -0.0001]]), 0.98765, np.array([1.0, 0.0]), 7, {"span": 0.123456})


def test_the_csv_has_a_header_a_row_per_face_and_an_empty_row_for_none(tmp_path, wing):
    with TrackWriter(tmp_path / "t.csv", wing, ["span", "unknown"]) as writer:
        writer.write(Frame(0, 0.0))
        writer.write(Frame(1, 1 / 30, None, [FACE]))
    assert (tmp_path / "t.csv").read_bytes() == (
        b"frame,time,face,confidence,x_0,y_0,c_0,x_1,y_1,c_1,span,unknown\n"
        b"0,0.000000,,,,,,,,,,\n"
        b"1,0.033333,7,0.988,1.500,-2.250,1.000,1234.568,0.000,0.000,0.12346,\n"
    )


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.floats() | st.floats(-LARGEST, LARGEST) | st.floats(-2, 2), st.integers(0, 6))
def test_numbers_are_printed_to_their_decimals_and_never_overrun(value, decimals):
    first, second = (
        bytes(format_rows(np.array([[value, value]]), [decimals] * 2)).decode().removesuffix("\n").split(",")
    )
    assert first == second
    if not math.isfinite(value) or abs(value) >= LARGEST:
        assert first == ""
    else:
        assert len(first.partition(".")[2]) == decimals
        assert float(first) == pytest.approx(value, abs=0.5001 * 10**-decimals, rel=1e-15)


def test_a_recording_that_is_never_closed_holds_whole_rows(tmp_path, wing):
    with TrackWriter(tmp_path / "t.csv", wing) as writer:
        for index in range(1000):
            writer.write(Frame(index, index / 30, None, [FACE]))
        frames = read_tracks(tmp_path / "t.csv").frames
        assert len(frames) > 800
        assert frames.tolist() == list(range(len(frames)))
    assert len(read_tracks(tmp_path / "t.csv")) == 1000


def test_names_that_a_spreadsheet_would_run_stay_text(tmp_path, wing):
    names = ["=cmd()", "-gap", "a,b", 'say "ah"', "'=quoted", "größe"]
    with TrackWriter(tmp_path / "t.csv", wing, names) as writer:
        writer.write(Frame(0, 0.0, None, [FACE]))
    assert ",'=cmd(),'-gap," in (tmp_path / "t.csv").read_text("utf-8")
    assert list(read_tracks(tmp_path / "t.csv").measures) == names


def test_an_unwritable_path_is_named(tmp_path, wing):
    with pytest.raises(FacetrailError, match=r"t\.csv: cannot be written"):
        TrackWriter(tmp_path / "missing" / "t.csv", wing)

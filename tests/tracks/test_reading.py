import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from facetrail import FacetrailError, Tracks, read_tracks, write_tracks
from facetrail.model.scheme import face87
from facetrail.tracks import SUFFIXES
from facetrail.tracks.convert import convert_tracks
from facetrail.tracks.files import open_table
from facetrail.tracks.record import Record, Source, write_record

V1 = Path(__file__).parent.parent / "fixtures" / "v1" / "tracks"
seeded = settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas())


def test_arrays_have_an_entry_per_face_and_list_every_frame(table):
    tracks = read_tracks(table)
    assert tracks.frame.tolist() == [1, 2, 2, 3, 5]
    assert tracks.face.tolist() == [0, 0, 3, 3, 0]
    assert tracks.frames.tolist() == [0, 1, 2, 3, 4, 5]
    assert_allclose(tracks.times, 0.5 + np.arange(6) / 30, atol=1e-6)
    assert (tracks.points.shape, tracks.point_confidence.shape) == ((5, 87, 2), (5, 87))
    assert np.isnan(tracks.measures["lip_gap"]).all()
    assert tracks.scheme == face87()
    assert tracks.select(tracks.face == 3).frame.tolist() == [2, 3]


def test_the_pandas_frame_is_what_pandas_reads_from_the_csv(table):
    pd.testing.assert_frame_equal(read_tracks(table).to_pandas(), pd.read_csv(table, dtype={"face": "Int64"}))


def test_reading_waits_for_no_compiler_and_no_decoder(table):
    script = "import facetrail, sys; facetrail.read_tracks(sys.argv[1]); print({'numba', 'av', 'cv2'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script, table], text=True) == "set()\n"


def test_blocks_of_any_size_give_the_same_rows(table):
    whole, pieces = (np.concatenate(list(open_table(table, size).blocks)) for size in (1 << 20, 100))
    assert len(list(open_table(table, 100).blocks)) > 3
    assert_array_equal(whole, pieces)


SAVED = {
    "bom_crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old_mac": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "title_and_blank_rows": lambda text: "Study 4\n\n" + text + "\n" + "," * 268 + "\n",
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "spaces": lambda text: text.replace(",", ", "),
    "r": lambda text: re.sub(r",(?=[,\n])", ",NA", text),
    "short_rows": lambda text: re.sub(r",{9,}\n", "\n", text) + "   \n",
    "capitals": str.upper,
    "notes": lambda text: text.replace("\n", ",P01\n").replace("P01", "participant", 1),
    "no_last_line_end": str.rstrip,
    "quoted_decimal_commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "short_rows_with_decimal_commas": lambda text: SAVED["semicolons"](SAVED["short_rows"](text)),
    "trailing_commas": lambda text: text.replace("\n", ",,\n"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_the_same(table, how):
    saved = table.with_name("saved.csv")
    saved.write_bytes(SAVED[how](table.read_text()).encode())
    assert_same(read_tracks(saved), read_tracks(table))


def test_a_file_shuffled_and_saved_by_pandas_reads_the_same(table):
    rows = pd.read_csv(table).iloc[::-1]
    rows = rows[["face", *rows.columns.drop("face")]]
    rows.to_csv(table.with_name("saved.csv"))
    rows.sample(frac=1, random_state=0).to_parquet(table.with_name("saved.parquet"))
    assert_same(read_tracks(table.with_name("saved.csv")), read_tracks(table))
    assert_same(read_tracks(table.with_name("saved.parquet")), read_tracks(table))


@pytest.mark.parametrize("block_bytes", [1 << 20, 100])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("note", ["calm, sitting", "2027-01-05", "05.01.2027", "12:30", 'two\n"lines"\nor so', "süß"])
def test_an_added_column_of_text_is_left_out_wherever_it_starts(tmp_path, caplog, note, delimiter, block_bytes):
    rows = pd.DataFrame({"frame": range(60), "time": 0.5, "face": 0, "confidence": 1, "x_0": 1.5, "y_0": 2, "c_0": 1})
    rows["note"], rows["rating"] = [""] * 50 + ["3", note] * 5, [np.nan] * 59 + [4.5]
    rows.to_csv(tmp_path / "a.csv", sep=delimiter, index=False, encoding="cp1252")
    values = np.concatenate(list(open_table(tmp_path / "a.csv", block_bytes).blocks))
    assert_array_equal(values, rows.drop(columns="note"))
    assert caplog.text.endswith("columns of text are left out: 'note'\n")


def test_a_row_may_end_before_its_empty_note(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER.replace("\n", ",note\n") + "0,0,0,1,5,2,1\n1,0.1,0,1,6,2,1,sneeze\n")
    assert read_tracks(tmp_path / "a.csv").points[:, 0, 0].tolist() == [5, 6]


def test_a_table_that_is_cut_anywhere_in_a_row_gives_the_rows_before_it(tmp_path, caplog):
    whole, last = "0,0.000000,0,1.000,1.500,2.500,1.000\n", "10,0.400000,0,1.000,-3.500,4.500,0.875"
    for length in range(1, len(last)):
        caplog.clear()
        (tmp_path / "a.csv").write_text(HEADER + whole + last[:length])
        tracks = read_tracks(tmp_path / "a.csv")
        if length == last.rindex(",") + 1:  # as a whole row would be, whose last cell is empty
            assert_array_equal(tracks.point_confidence, [[1], [np.nan]])
        else:
            assert (tracks.frames.tolist(), tracks.points.tolist()) == ([0], [[[1.5, 2.5]]])
            assert "a.csv: its last row is cut off" in caplog.text


@pytest.mark.parametrize(
    ("name", "rows", "frames", "warning"),
    [
        ("note_late", 37, 44, "columns of text"),
        ("tab_with_comma_in_note", 2, 2, "columns of text"),
        ("record_after_full_disk", 33, 17, "cut off"),
        ("dlc_minus_one", 2, 3, ""),
        ("dlc_unique_bodyparts", 4, 2, "'single'"),
        ("openface_photo", 1, 1, ""),
    ],
)
def test_tables_from_the_field_convert(shared_data, tmp_path, caplog, name, rows, frames, warning):
    tracks = read_tracks(*convert_tracks(shared_data.parent / "cases" / "tracks" / f"{name}.csv", tmp_path / "a.csv"))
    assert (len(tracks), len(tracks.frames)) == (rows, frames)
    assert tracks.points.min() > 0
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)


HEADER = "frame,time,face,confidence,x_0,y_0,c_0\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("name,age\nAda,36\n", "is not a track file"),
        ("frame,time,face,confidence,x_0,y_0\n", "the column c_0 is missing"),
        (HEADER.replace("\n", ",x_2,y_2,c_2\n"), "the column x_1 is missing"),
        (HEADER.replace("\n", ",x_0\n"), "the column x_0 is there twice"),
        (HEADER + "0,0,0,1,left,2,1\n", "the column x_0 holds 'left'"),
        (HEADER + "0,0,0,1,1,2,1\n1,0.1,0,1,1\n2,0.2,0,1,1,2,1\n", "has 5 cells, but the header has 7"),
        (HEADER.replace(",", ";") + "0;0,5;0;1;left;2,5;1\n", "the column x_0 holds 'left'"),
        (HEADER.replace(",", "\t") + "0\t0.5\t0\t1\t1,234\t2\t1\n", "holds '1,234', but other numbers have a"),
        (HEADER.replace("\n", ",yaw\n") + "0,0,0,1,1,2,1,left\n", "the column yaw holds 'left'"),
        (HEADER + '0,0,0,1,"1,215.5",2,1\n', "without a thousands separator"),
        (HEADER + "4,0,0,987,1,2,1\n", "confidence is 987 at frame 4"),
        (HEADER + "0.5,0,0,1,1,2,1\n", "frame is 0.5"),
        (HEADER + ",0,0,1,1,2,1\n", "frame is empty"),
        (HEADER + "0,0,,1,1,2,1\n", "face is empty at frame 0"),
        (HEADER + "0,0,0,1,inf,2,1\n", "x_0 is inf"),
        (HEADER + "0,0,0,1,1,2,1\n" * 2, "face 0 has two rows at frame 0"),
        ("PAR1 and then nothing", "cannot be read"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(FacetrailError, match=rf"bad\.csv: .*{cause}"):
        read_tracks(tmp_path / "bad.csv")


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    for path in (tmp_path / "missing.csv", tmp_path):
        with pytest.raises(FacetrailError, match=path.name):
            read_tracks(path)


@pytest.mark.parametrize("name", ["wing.csv", "wing.parquet"])
def test_files_of_format_version_1_open(name):
    tracks = read_tracks(V1 / name)
    assert tracks.scheme.points == ("tip", "base")
    assert tracks.source.name == "wing.mp4"
    assert (tracks.frames.tolist(), tracks.frame.tolist(), tracks.face.tolist()) == ([0, 1, 2], [1, 2, 2], [0, 0, 1])
    assert tracks.points[2].tolist() == [[110.5, 20.25], [130.125, 40.0]]
    assert tracks.measures["span"].tolist() == [28.5] * 3


def test_a_newer_format_is_refused(table):
    table.with_suffix(".json").write_text(json.dumps({"format": "facetrail-tracks", "format_version": 2}))
    with pytest.raises(FacetrailError, match=r"clip\.json: has format version 2, from a newer facetrail"):
        read_tracks(table)


def test_a_record_that_an_edit_has_broken_is_named(table):
    table.with_suffix(".json").write_text(Record().to_json().replace("\n}", ",\n}"))
    with pytest.raises(FacetrailError, match=r"clip\.json: is damaged .*trailing comma"):
        read_tracks(table)


def test_the_video_is_found_after_the_study_has_moved(table, tmp_path):
    (tmp_path / "old" / "out").mkdir(parents=True)
    (tmp_path / "old" / "clip.mp4").write_bytes(b"video")
    table.rename(tmp_path / "old" / "out" / "clip.csv")
    source = Source.of(tmp_path / "old" / "clip.mp4", tmp_path / "old" / "out")
    write_record(tmp_path / "old" / "out" / "clip.json", Record(source=source))
    (tmp_path / "old").rename(tmp_path / "new")
    assert read_tracks(tmp_path / "new" / "out" / "clip.csv").source == tmp_path / "new" / "clip.mp4"


@st.composite
def any_tracks(draw):
    frames = np.arange(draw(st.integers(1, 6)))
    entries = sorted(draw(st.sets(st.tuples(st.sampled_from(frames.tolist()), st.integers(0, 3)))))
    frame, face = np.array(entries, np.int64).reshape(-1, 2).T
    rows, count = len(frame), draw(st.integers(1, 4))

    def thousandths(shape, low, high):
        return draw(arrays(np.int64, shape, elements=st.integers(low * 1000, high * 1000))) / 1000

    return Tracks(
        frame=frame,
        time=frame / 25,
        face=face,
        confidence=thousandths(rows, 0, 1),
        points=thousandths((rows, count, 2), -9000, 9000),
        point_confidence=thousandths((rows, count), 0, 1),
        measures={"gap": np.where(face == 1, np.nan, thousandths(rows, -500, 500))},
        frames=frames,
        times=frames / 25,
    )


@seeded
@given(any_tracks())
def test_any_tracks_round_trip_in_every_format(tmp_path_factory, tracks):
    folder = tmp_path_factory.mktemp("trip")
    for format in ("csv", "parquet"):
        assert_same(read_tracks(*write_tracks(tracks, folder / f"t.{format}")), tracks)
    back = read_tracks(*write_tracks(tracks, folder / "of.csv", "openface"))
    for name in ("frame", "face", "time", "confidence", "points", "frames", "times"):
        assert_array_equal(getattr(back, name), getattr(tracks, name))
    per_id = [read_tracks(path) for path in write_tracks(tracks, folder / "dlc.csv", "deeplabcut")]
    for name in ("frame", "face", "points", "point_confidence"):
        by_id = getattr(tracks, name)[np.argsort(tracks.face, kind="stable")]
        assert_array_equal(np.concatenate([getattr(each, name) for each in per_id]), by_id)
    assert all(each.frames.tolist() == tracks.frames.tolist() for each in per_id)


@pytest.mark.parametrize("format", [*SUFFIXES, "record"])
@settings(seeded, max_examples=80)
@given(st.data())
def test_a_damaged_file_is_read_or_refused_clearly(tmp_path_factory, format, data):
    folder = tmp_path_factory.mktemp("damage")
    [path, *_] = write_tracks(read_tracks(V1 / "wing.csv"), folder / "t.csv", format.replace("record", "csv"))
    victim = path.with_suffix(".json") if format == "record" else path
    content = victim.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    end = min(len(content), start + data.draw(st.sampled_from([0, 1, 2, 8, len(content)])))
    patch = data.draw(st.binary(max_size=3) | st.sampled_from([b",", b"\n", b'"', b"-", b"1e99", b"null", b"[]"]))
    victim.write_bytes(content[:start] + patch + content[end:])
    try:
        tracks = read_tracks(path)
    except FacetrailError as error:
        assert str(error).startswith(str(folder / "t."))
    else:
        assert len(tracks.points) == len(tracks.frame) == len(tracks.face)

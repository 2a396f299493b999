import errno
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from facetrail import FacetrailError, Scheme, Tracks, read_tracks, write_tracks
from facetrail.model.scheme import face87
from facetrail.tracking.pose import rotation
from facetrail.tracks import parquet
from facetrail.tracks.convert import convert_tracks
from facetrail.tracks.edit import name_ids
from facetrail.tracks.files import open_table, write_table


def one_face(frames, scheme):
    frame = np.asarray(frames)
    points = np.arange(len(frame) * len(scheme) * 2, dtype=float).reshape(len(frame), -1, 2) % 5000
    ones = np.ones(len(frame))
    return Tracks(frame, frame / 25, frame * 0, ones, points, points[..., 0] * 0 + 1, {}, frame, frame / 25, scheme)


def test_csv_to_parquet_and_back_changes_no_byte(table, tmp_path):
    convert_tracks(table, tmp_path / "a.parquet")
    convert_tracks(tmp_path / "a.parquet", tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_bytes() == table.read_bytes()


def test_pandas_reads_our_parquet_as_it_reads_our_csv(table, tmp_path):
    [path] = convert_tracks(table, tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(path), pd.read_csv(table), check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize("format", ["csv", "parquet", "openface", "deeplabcut"])
def test_long_tracks_survive_the_seams_between_blocks(tmp_path, wing, format):
    tracks = one_face([*range(3000), *range(4500, 11_000)], wing)
    write_tracks(tracks, tmp_path / "long.csv")
    [path] = write_table(open_table(tmp_path / "long.csv", 30_000), tmp_path / "other.csv", format)
    assert_array_equal(read_tracks(path).frame, tracks.frame)
    assert_array_equal(read_tracks(path).points, tracks.points)


def test_openface_counts_frames_from_1_and_has_68_points_and_radians(table, tmp_path):
    tracks = read_tracks(table)
    rows = pd.read_csv(*convert_tracks(table, tmp_path / "of.csv", "openface"))
    assert list(rows) == [
        *["frame", "face_id", "timestamp", "confidence", "success", "pose_Rx", "pose_Ry", "pose_Rz"],
        *(f"{axis}_{point}" for axis in "xy" for point in range(68)),
    ]
    assert rows.frame.tolist() == [1, 2, 3, 3, 4, 5, 6]
    assert rows.success.tolist() == [0, 1, 1, 1, 1, 0, 1]
    found = rows[rows.success == 1]
    assert_allclose(found.y_67, tracks.points[:, 67, 1])
    theirs = Rotation.from_euler("XYZ", found[["pose_Rx", "pose_Ry", "pose_Rz"]].to_numpy(copy=True)).as_matrix()
    assert_allclose(theirs, rotation(*(tracks.measures[name] for name in ("yaw", "pitch", "roll"))), atol=1e-5)
    for name in "yaw", "pitch", "roll":
        assert_allclose(read_tracks(tmp_path / "of.csv").measures[name], tracks.measures[name], atol=1e-3)


def test_openfaces_own_spacing_and_extra_columns_are_read(tmp_path):
    (tmp_path / "of.csv").write_text(
        "frame, timestamp, confidence, success, gaze_0_x, x_0, x_1, y_0, y_1, X_0, Z_0\n"
        "1, 0.000, 0.98, 1, 0.1, 10.5, 11.5, 20.5, 21.5, -70, 0.3\n"
        "2, 0.033, 0.03, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0, 0\n"
    )
    tracks = read_tracks(tmp_path / "of.csv")
    assert (tracks.frames.tolist(), tracks.frame.tolist()) == ([0, 1], [0])
    assert tracks.points.tolist() == [[[10.5, 20.5], [11.5, 21.5]]]


def test_openfaces_columns_are_read_in_any_letter_case(table, tmp_path):
    [path] = convert_tracks(table, tmp_path / "of.csv", "openface")
    (tmp_path / "capitals.csv").write_text(path.read_text().upper())
    pd.testing.assert_frame_equal(read_tracks(tmp_path / "capitals.csv").to_pandas(), read_tracks(path).to_pandas())


def test_openfaces_table_of_a_photo_is_one_frame(tmp_path):
    (tmp_path / "of.csv").write_text(
        "face, confidence, pose_Rx, pose_Ry, pose_Rz, x_0, x_1, y_0, y_1\n"
        "0, 0.9, 0, 0, 0.5, 1, 2, 3, 4\n1, 0.8, 0, 0, 0, 5, 6, 7, 8\n"
    )
    tracks = read_tracks(tmp_path / "of.csv")
    assert (tracks.frame.tolist(), tracks.face.tolist(), tracks.confidence.tolist()) == ([0, 0], [0, 1], [0.9, 0.8])
    assert tracks.points.tolist() == [[[1, 3], [2, 4]], [[5, 7], [6, 8]]]
    assert_allclose(tracks.measures["roll"], [np.degrees(0.5), 0])


def test_deeplabcuts_padding_is_no_point_and_the_scene_is_no_individual(tmp_path):
    (tmp_path / "dlc.csv").write_text(
        f"individuals{',single' * 3}{',a' * 6}\nbodyparts{',led' * 3}{',nose' * 3}{',chin' * 3}\n"
        f"coords{',x,y,likelihood' * 3}\n0,5,5,1,-1,-1,-1,3,4,0.5\n1,5,5,1{',-1' * 6}\n"
    )
    tracks = read_tracks(tmp_path / "dlc.csv")
    assert (tracks.frames.tolist(), tracks.face.tolist(), tracks.scheme.points) == ([0, 1], [0], ("nose", "chin"))
    assert_array_equal(tracks.points, [[[np.nan, np.nan], [3, 4]]])


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="movement needs h5py, which has no build for Python 3.15")
def test_movement_loads_each_ids_deeplabcut_file_with_frames_in_place(table, tmp_path):
    from movement.io.load_poses import from_dlc_file

    tracks = name_ids(read_tracks(table), {3: "Zoë"})
    paths = write_tracks(tracks, tmp_path / "dlc.csv", "deeplabcut")
    assert [path.name for path in paths] == ["dlc.face0.csv", "dlc.face3.csv"]
    assert from_dlc_file(paths[1]).individual.values.tolist() == ["Zoë"]
    for path, face in zip(paths, (0, 3), strict=True):
        poses, own = from_dlc_file(path), tracks.select(tracks.face == face)
        assert tuple(poses.keypoint.values) == face87().points
        expected = np.full((6, 87, 2), np.nan)
        expected[own.frame] = own.points
        assert_allclose(poses.position.values[..., 0].swapaxes(1, 2), expected)
        assert_allclose(poses.confidence.values[own.frame, :, 0], own.point_confidence)


def test_deeplabcut_rows_start_at_frame_0_even_if_tracking_did_not(tmp_path, wing):
    [path] = write_tracks(one_face([2, 3], wing), tmp_path / "dlc.csv", "deeplabcut")
    assert path.read_text().splitlines()[3:6] == ["0,,,,,,", "1,,,,,,", "2,0.000,1.000,1.000,2.000,3.000,1.000"]


def test_deeplabcuts_individuals_become_ids_and_fps_gives_times(tmp_path):
    (tmp_path / "dlc.csv").write_text(
        "scorer,net,net,net,net,net,net\nindividuals,a,a,a,b,b,b\nbodyparts,=nose,=nose,=nose,=nose,=nose,=nose\n"
        "coords,x,y,likelihood,x,y,likelihood\n0,1,2,0.5,3,4,1.01\n1,,,,,,\n2,,,,5,6,0.25\n"
    )
    tracks = read_tracks(*convert_tracks(tmp_path / "dlc.csv", tmp_path / "ours.csv", fps=10))
    assert (tracks.frame.tolist(), tracks.face.tolist()) == ([0, 0, 2], [0, 1, 1])
    assert tracks.times.tolist() == [0, 0.1, 0.2]
    assert tracks.confidence.tolist() == [0.5, 1, 0.25]
    assert tracks.scheme == Scheme("deeplabcut", ("=nose",))
    assert ",'=nose," in write_tracks(tracks, tmp_path / "again.csv", "deeplabcut")[0].read_text()


def test_a_mistyped_frame_number_cannot_fill_the_disk(tmp_path, wing):
    with pytest.raises(FacetrailError, match="frame 9000000000 is past"):
        write_tracks(one_face([0, 9 * 10**9], wing), tmp_path / "dlc.csv", "deeplabcut")


def test_rows_sorted_by_face_convert_as_rows_sorted_by_frame(table, tmp_path):
    pd.read_csv(table).sort_values("face").to_csv(tmp_path / "sorted.csv", index=False)
    convert_tracks(tmp_path / "sorted.csv", tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_bytes() == table.read_bytes()


def test_a_file_is_replaced_only_on_request_and_the_source_never(table, tmp_path):
    (tmp_path / "mine.csv").write_text("notes")
    (tmp_path / "mine.json").write_text("{}")
    with pytest.raises(FacetrailError, match="exists already"):
        convert_tracks(table, tmp_path / "mine.csv")
    assert (tmp_path / "mine.csv").read_text() == "notes"
    convert_tracks(table, tmp_path / "mine.csv", overwrite=True)
    assert (tmp_path / "mine.csv").read_bytes() == table.read_bytes()
    assert (tmp_path / "mine.json").read_text() == "{}"
    with pytest.raises(FacetrailError, match="is the file being converted"):
        convert_tracks(table, table, "openface", overwrite=True)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(table, tmp_path, monkeypatch):
    def fill_disk(stream, path):
        path.write_bytes(b"PAR")
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.parquet").write_text("old")
    monkeypatch.setattr(parquet, "write", fill_disk)
    with pytest.raises(FacetrailError, match=r"a\.parquet: cannot be written: No space"):
        convert_tracks(table, tmp_path / "a.parquet", overwrite=True)
    assert (tmp_path / "a.parquet").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.parquet", "clip.csv"]


def test_deeplabcut_files_of_ids_that_are_gone_are_named_and_kept(table, tmp_path, caplog):
    tracks = read_tracks(table)
    write_tracks(tracks, tmp_path / "dlc.csv", "deeplabcut")
    assert not caplog.text
    write_tracks(tracks.select(tracks.face == 3), tmp_path / "dlc.csv", "deeplabcut", overwrite=True)
    assert caplog.text.endswith("left from before: 'dlc.face0.csv'\n")
    assert (tmp_path / "dlc.face0.csv").exists()

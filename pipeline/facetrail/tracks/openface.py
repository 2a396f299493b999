"""OpenFace's CSV: the columns that we can fill, under its names and conventions."""

from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from facetrail.model.scheme import face87
from facetrail.tracking.pose import rotation
from facetrail.tracks.csv import Line, read_numbers
from facetrail.tracks.record import Record
from facetrail.tracks.table import (
    CONFIDENCE,
    FACE,
    FRAME,
    POINT_DECIMALS,
    TIME,
    Columns,
    TableStream,
    Values,
    positions,
)

_IBUG_POINTS = 68  # OpenFace's points, with which face87 starts
_OUR_POSE = ("yaw", "pitch", "roll")
_POSE = ("pose_Rx", "pose_Ry", "pose_Rz")


def find_header(head: list[Line]) -> list[Line]:
    """A video's table has `timestamp` and `success`, and a photo's only `face` before its `confidence`."""
    unlike_ours = (line for line in head if "x_0" in line.names and "c_0" not in line.names)
    return [line for line in unlike_ours if {"timestamp", "success"} <= set(line.names) or _is_photo(line)][:1]


def _is_photo(header: Line) -> bool:
    return {"face", "confidence"} <= set(header.names) and "frame" not in header.names


def _point_names(point_count: int) -> list[str]:
    return [f"{axis}_{point}" for axis in "xy" for point in range(point_count)]


def read(path: Path, header: list[Line], record: Record, block_bytes: int) -> TableStream:
    [line] = header
    # Letter case tells the 3-D points, X_0, Y_0 and Z_0, from those in the picture. Otherwise it does not count.
    names = [cell if cell[:2] in ("X_", "Y_") and "z_0" in line.names else cell.lower() for cell in line.cells]
    point_count = max(1, len(list(takewhile(lambda point: f"x_{point}" in names, count()))))
    pose = [name.lower() for name in _POSE] if all(name.lower() in names for name in _POSE) else []
    # What a photo's table leaves out, and the id in a table of one face.
    absent = {"frame": 1, "timestamp": 0, "success": 1} if _is_photo(line) else {}
    face = "face" if _is_photo(line) else "face_id"
    absent |= {} if face in names else {face: 0}
    leading = [name for name in ("frame", "timestamp", face, "confidence", "success") if name not in absent]
    wanted = positions([*leading, *pose, *_point_names(point_count)], names)
    columns = Columns(point_count, _OUR_POSE if pose else ())

    def blocks() -> Iterator[Values]:
        for numbers in read_numbers(path, line, wanted, block_bytes):
            first, angles, points = np.hsplit(numbers, [len(leading), len(leading) + len(pose)])
            cells = {name: np.full(len(numbers), value) for name, value in absent.items()}
            cells |= zip(leading, first.T, strict=True)
            frame, success = cells["frame"], cells["success"]
            values = columns.blank(len(numbers))
            values[:, FRAME], values[:, TIME] = frame - 1, cells["timestamp"]
            values[:, FACE], values[:, CONFIDENCE] = cells[face], cells["confidence"]
            columns.points(values)[..., :2] = points.reshape(-1, 2, point_count).swapaxes(1, 2)
            if pose:
                values[:, columns.first_measure :] = _from_openface(angles)
            values[success != 1, FACE:] = np.nan
            # With several faces, one may fail in a frame where another is found.
            yield values[(success == 1) | ~np.isin(frame, frame[success == 1])]

    return TableStream(columns, blocks(), record)


def write(stream: TableStream, path: Path) -> list[Path]:
    from facetrail.tracks.writer import format_header, format_rows  # readers need not wait for numba

    columns, scheme = stream.columns, stream.record.scheme
    point_count = _IBUG_POINTS if scheme is not None and scheme.points == face87().points else columns.point_count
    pose = [columns.names.index(name) for name in _OUR_POSE] if set(_OUR_POSE) <= set(columns.measures) else []
    names = ["frame", "face_id", "timestamp", "confidence", "success", *_POSE * bool(pose), *_point_names(point_count)]
    decimals = [0, 0, 6, POINT_DECIMALS, 0] + [6] * len(pose) + [POINT_DECIMALS] * 2 * point_count
    with path.open("wb") as file:
        file.write(format_header(names))
        for values in stream.blocks:
            points = columns.points(values)[:, :point_count]
            cells = [
                values[:, FRAME] + 1,
                np.nan_to_num(values[:, FACE]),
                values[:, TIME],
                np.nan_to_num(values[:, CONFIDENCE]),
                ~np.isnan(values[:, FACE]),
                _to_openface(values[:, pose]) if pose else values[:, :0],
                points[..., 0],
                points[..., 1],
            ]
            file.write(format_rows(np.column_stack(cells), decimals))
    return [path]


def _to_openface(pose: Values) -> Values:
    """(rows, 3) radians such that Rx Ry Rz is the rotation of our yaw, pitch and roll."""
    matrix = rotation(*pose.T)
    about_x = np.arctan2(-matrix[:, 1, 2], matrix[:, 2, 2])
    about_z = np.arctan2(-matrix[:, 0, 1], matrix[:, 0, 0])
    return np.column_stack([about_x, np.arcsin(matrix[:, 0, 2].clip(-1, 1)), about_z])


def _from_openface(radians: Values) -> Values:
    about_x, about_y, about_z = np.degrees(radians).T
    matrix = rotation(0, -about_x, 0) @ rotation(-about_y, 0, 0) @ rotation(0, 0, about_z)
    pitch = -np.arctan2(matrix[:, 2, 1], matrix[:, 2, 2])
    roll = np.arctan2(matrix[:, 1, 0], matrix[:, 0, 0])
    return np.degrees(np.column_stack([np.arcsin(matrix[:, 2, 0].clip(-1, 1)), pitch, roll]))

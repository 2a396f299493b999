"""OpenFace's CSV: the columns that we can fill, under its names and conventions."""

from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from facetrail.model.scheme import face87
from facetrail.tracks.csv_in import Line, read_numbers
from facetrail.tracks.record import Record
from facetrail.tracks.stream import TableStream
from facetrail.tracks.table import CONFIDENCE, FACE, FRAME, POINT_DECIMALS, TIME, Columns, Values, positions

_IBUG_POINTS = 68  # OpenFace's points, with which face87 starts
_OUR_POSE = ("yaw", "pitch", "roll")
_POSE = ("pose_Rx", "pose_Ry", "pose_Rz")


def find_header(head: list[Line]) -> list[Line]:
    return [line for line in head if {"x_0", "timestamp", "success"} <= set(line.cells) and "c_0" not in line.cells][:1]


def _point_names(point_count: int) -> list[str]:
    return [f"{axis}_{point}" for axis in "xy" for point in range(point_count)]


def read(path: Path, header: list[Line], record: Record, block_bytes: int) -> TableStream:
    [line] = header
    point_count = len(list(takewhile(lambda point: f"x_{point}" in line.cells, count())))
    has_pose, has_ids = set(_POSE) <= set(line.cells), "face_id" in line.cells
    names = ["frame", "timestamp", "confidence", "success", *_point_names(point_count)]
    wanted = positions([*names, *_POSE * has_pose, *["face_id"] * has_ids], line.cells)
    columns = Columns(point_count, _OUR_POSE * has_pose)

    def blocks() -> Iterator[Values]:
        for numbers in read_numbers(path, line, wanted, block_bytes):
            frame, time, confidence, success = numbers[:, :4].T
            values = columns.blank(len(numbers))
            values[:, FRAME], values[:, TIME], values[:, CONFIDENCE] = frame - 1, time, confidence
            values[:, FACE] = numbers[:, -1] if has_ids else 0
            columns.points(values)[..., :2] = numbers[:, 4 : len(names)].reshape(-1, 2, point_count).swapaxes(1, 2)
            if has_pose:
                values[:, columns.first_measure :] = _from_openface(numbers[:, len(names) : len(names) + 3])
            values[success != 1, FACE:] = np.nan
            # With several faces, one may fail in a frame where another is found.
            yield values[(success == 1) | ~np.isin(frame, frame[success == 1])]

    return TableStream(columns, blocks(), record)


def write(stream: TableStream, path: Path) -> list[Path]:
    from facetrail.tracks.csv_out import format_header, format_rows  # readers need not wait for numba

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
    from facetrail.tracking.pose import rotation

    matrix = rotation(*pose.T)
    about_x = np.arctan2(-matrix[:, 1, 2], matrix[:, 2, 2])
    about_z = np.arctan2(-matrix[:, 0, 1], matrix[:, 0, 0])
    return np.column_stack([about_x, np.arcsin(matrix[:, 0, 2].clip(-1, 1)), about_z])


def _from_openface(radians: Values) -> Values:
    from facetrail.tracking.pose import rotation  # readers of the other formats need not wait for numba

    about_x, about_y, about_z = np.degrees(radians).T
    matrix = rotation(0, -about_x, 0) @ rotation(-about_y, 0, 0) @ rotation(0, 0, about_z)
    pitch = -np.arctan2(matrix[:, 2, 1], matrix[:, 2, 2])
    roll = np.arctan2(matrix[:, 1, 0], matrix[:, 0, 0])
    return np.degrees(np.column_stack([np.arcsin(matrix[:, 2, 0].clip(-1, 1)), pitch, roll]))

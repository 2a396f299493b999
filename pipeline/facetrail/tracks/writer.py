"""Streaming frames into our CSV."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail.tracks.csv_out import format_header, format_rows
from facetrail.tracks.table import FACE, FIRST_POINT, Columns
from facetrail.video.frame import Frame

_HELD_ROWS = 128
_HELD_SECONDS = 0.25


class TrackWriter:
    """Writes a row per face and frame to `path`, and a row of empty cells for a frame without a face.

    `columns` are the names in `Face.measures` to write after the points. Rows reach the file whole and at least
    four times a second, so that a recording that is cut short can be read.
    """

    def __init__(self, path: str | Path, scheme: Scheme, columns: Sequence[str] = ()) -> None:
        self._path = Path(path)
        self._columns = Columns(len(scheme), tuple(columns))
        self._decimals = np.array(self._columns.decimals)
        self._rows = self._columns.blank(_HELD_ROWS)
        points = self._columns.points(self._rows)
        # Filled an axis at a time: numpy copies one long strided run faster than many pairs.
        self._x, self._y, self._point_confidence = points[..., 0], points[..., 1], points[..., 2]
        self._measures = self._rows[:, self._columns.first_measure :]
        self._held = 0
        self._due = 0.0
        try:
            self._file = self._path.open("wb")
            self._file.write(format_header(self._columns.names))
        except OSError as error:
            raise self._unwritable(error) from error

    def write(self, frame: Frame) -> None:
        for face in frame.faces:
            row = self._next_row()
            self._rows[row, :FIRST_POINT] = frame.index, frame.time, face.id, face.confidence
            self._x[row], self._y[row] = face.points[:, 0], face.points[:, 1]
            self._point_confidence[row] = face.point_confidence
            self._measures[row] = [face.measures.get(name, np.nan) for name in self._columns.measures]
            self._held += 1
        if not frame.faces:
            row = self._next_row()
            self._rows[row, :FACE] = frame.index, frame.time
            self._rows[row, FACE:] = np.nan
            self._held += 1
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, 0
        try:
            self._file.write(format_rows(self._rows[:held], self._decimals))
            self._file.flush()
        except OSError as error:
            raise self._unwritable(error) from error
        self._due = time.monotonic() + _HELD_SECONDS

    def close(self) -> None:
        if self._file.closed:
            return
        try:
            with self._file:
                self.flush()
        except OSError as error:
            raise self._unwritable(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next_row(self) -> int:
        if self._held == _HELD_ROWS:
            self.flush()
        return self._held

    def _unwritable(self, error: OSError) -> FacetrailError:
        return FacetrailError(f"{self._path}: cannot be written: {error.strerror or error}")

"""Streaming frames into our CSV, formatting its rows, and going over them again once a clip is tracked."""

import csv
import io
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import reporting
from facetrail.jit import kernel
from facetrail.model.face import Face
from facetrail.model.scheme import Scheme
from facetrail.tracks.table import CONFIDENCE, FACE, FIRST_POINT, FRAME, LARGEST, TIME, Columns, Values
from facetrail.video.frame import Frame

_HELD_ROWS = 128
_HELD_SECONDS = 0.25
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WIDEST_CELL = 22  # a sign, 19 digits, a point and a comma
_COMMA, _NEWLINE, _MINUS, _POINT, _ZERO = b",\n-.0"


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
        with reporting(path, "written"):
            self._file = self._path.open("wb")
            self._file.write(format_header(self._columns.names))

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
        with reporting(self._path, "written"):
            self._file.write(format_rows(self._rows[:held], self._decimals))
            self._file.flush()
        self._due = time.monotonic() + _HELD_SECONDS

    def close(self) -> None:
        if not self._file.closed:
            with reporting(self._path, "written"), self._file:
                self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next_row(self) -> int:
        if self._held == _HELD_ROWS:
            self.flush()
        return self._held


def replace_ids(path: Path, ids: Mapping[int, int]) -> None:
    """Give the rows that a `TrackWriter` wrote other ids. No point is parsed, so it is about as quick as a copy."""
    if all(old == new for old, new in ids.items()):
        return
    new_ids = {b"%d" % old: b"%d" % new for old, new in ids.items()} | {b"": b""}
    copy = path.with_name(f"{path.name}.new")
    with reporting(path, "written"):
        with path.open("rb") as source, copy.open("wb") as file:
            file.write(source.readline())
            for rows in _rows_by_frame(source, FACE + 1):
                for cells in rows:
                    cells[FACE] = new_ids[cells[FACE]]
                file.writelines(map(b",".join, sorted(rows, key=lambda cells: int(cells[FACE] or 0))))
        copy.replace(path)


def written_frames(path: Path, scheme: Scheme) -> Generator[Frame]:
    """The frames that a `TrackWriter` wrote, without measures. Importing Arrow would take longer than a short clip."""
    end = Columns(len(scheme)).first_measure

    def face(cells: list[bytes]) -> Face:
        points = np.array([float(cell.strip() or "nan") for cell in cells[FIRST_POINT:end]]).reshape(-1, 3)
        return Face(points[:, :2].copy(), float(cells[CONFIDENCE]), points[:, 2], int(cells[FACE]))

    with path.open("rb") as file:
        file.readline()
        for rows in _rows_by_frame(file, end):
            yield Frame(int(rows[0][FRAME]), float(rows[0][TIME]), None, [face(row) for row in rows if row[FACE]])


def _rows_by_frame(lines: Iterable[bytes], cells: int) -> Iterator[list[list[bytes]]]:
    """Each frame's rows, split into their first cells and the rest."""
    return (list(rows) for _, rows in groupby((line.split(b",", cells) for line in lines), itemgetter(FRAME)))


def as_text(cell: str) -> str:
    """What a spreadsheet would run as a formula gets a leading apostrophe, which our readers remove."""
    return f"'{cell}" if cell.lstrip("'").startswith(FORMULA_STARTS) else cell


def format_header(names: Iterable[str]) -> bytes:
    text, cells = io.StringIO(), list(map(as_text, names))
    # A bare semicolon could be taken for the delimiter.
    csv.writer(text, quoting=csv.QUOTE_ALL if ";" in "".join(cells) else csv.QUOTE_MINIMAL).writerow(cells)
    return text.getvalue().removesuffix("\r\n").encode() + b"\n"


def format_rows(values: Values, decimals: Sequence[int] | NDArray[np.int64]) -> memoryview:
    """Lines of text with a fixed number of decimals, at most six, per column. NaN is an empty cell."""
    text = np.empty(values.size * _WIDEST_CELL, np.uint8)
    length = _print_rows(np.ascontiguousarray(values, np.float64), np.asarray(decimals, np.int64), text)
    return text[:length].data


# Arrow's CSV writer looks for each number's shortest form, which at 280 numbers a row costs a good part
# of what tracking the face did. Fixed decimals need only integer division.
@kernel
def _print_rows(values: Values, decimals: NDArray[np.int64], text: NDArray[np.uint8]) -> int:
    ten = np.uint64(10)
    powers = np.empty(20, np.uint64)
    powers[0] = 1
    for digits in range(1, len(powers)):
        powers[digits] = powers[digits - 1] * ten
    end = 0
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            value, places = values[row, column], decimals[column]
            if abs(value) < LARGEST:
                number = np.uint64(np.rint(abs(value) * powers[places]))
                if value < 0 and number:
                    text[end] = _MINUS
                    end += 1
                digits = places + 1
                while number >= powers[digits]:
                    digits += 1
                end += digits + (places > 0)
                at = end
                for digit in range(digits):
                    if digit == places and places:
                        at -= 1
                        text[np.uint64(at)] = _POINT
                    at -= 1
                    text[np.uint64(at)] = np.uint64(_ZERO) + number % ten
                    number //= ten
            text[end] = _COMMA
            end += 1
        text[end - 1] = _NEWLINE
    return end

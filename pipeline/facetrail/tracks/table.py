"""The track table: as blocks of one matrix, in which every format reads and writes it, and as arrays for users."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError, import_extra
from facetrail.model.scheme import Scheme
from facetrail.tracks.names import NAME
from facetrail.tracks.record import Record

if TYPE_CHECKING:
    import pandas as pd

    from facetrail.model.face import Face

Values = NDArray[np.float64]

LEADING = ("frame", "time", "face", "confidence")
FRAME, TIME, FACE, CONFIDENCE, FIRST_POINT = range(5)
POINT_DECIMALS = 3
LARGEST = 1e12  # at six decimals, this still fits a 64-bit integer
_BLOCK_ROWS = 1024


@dataclass(frozen=True)
class Columns:
    """`frame,time,face,confidence`, then `x_i,y_i,c_i` for each point, then the measures."""

    point_count: int
    measures: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.first_measure + len(self.measures)

    @property
    def first_measure(self) -> int:
        return FIRST_POINT + 3 * self.point_count

    @property
    def names(self) -> list[str]:
        return [*LEADING, *(f"{axis}_{point}" for point in range(self.point_count) for axis in "xyc"), *self.measures]

    @property
    def decimals(self) -> list[int]:
        return [0, 6, 0] + [POINT_DECIMALS] * (1 + 3 * self.point_count) + [5] * len(self.measures)

    def blank(self, rows: int) -> Values:
        return np.full((rows, len(self)), np.nan)

    def points(self, values: Values) -> Values:
        """A (rows, n, 3) view of x, y and confidence."""
        return values[:, FIRST_POINT : self.first_measure].reshape(len(values), self.point_count, 3)

    @classmethod
    def among(cls, names: Sequence[str]) -> Columns:
        """The columns of a file that has these names, in whatever order."""
        count = max(1, len({name[2:] for name in names if re.fullmatch(r"[xyc]_\d+", name)}))
        required = set(positions(cls(count).names, names))
        return cls(count, tuple(name for index, name in enumerate(names) if name and index not in required))


def positions(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column is in a file's header."""
    counts, position = Counter(names), {name: index for index, name in enumerate(names)}
    for name in wanted:
        if counts[name] != 1:
            raise FacetrailError(f"the column {name} is {'there twice' if name in names else 'missing'}")
    return [position[name] for name in wanted]


def warn_of_text(path: Path, names: Sequence[str]) -> None:
    """People add columns such as a participant's name, for which the table has no room."""
    logging.getLogger("facetrail").warning("%s: columns of text are left out: %s", path, ", ".join(map(repr, names)))


def check_rows(values: Values, columns: Columns) -> None:
    """Refuse numbers that no track holds, such as those of a spreadsheet that took the decimal point for thousands."""

    def refuse(wrong: NDArray[np.bool_], among: Sequence[int], expected: str) -> None:
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            value, frame = values[row, among[column]], values[row, FRAME]
            found = "is empty" if np.isnan(value) else f"is {value:.15g}"
            place = "in one row" if np.isnan(frame) else f"at frame {frame:.15g}"
            raise FacetrailError(f"{columns.names[among[column]]} {found} {place}: expected {expected}")

    refuse(np.isnan(values[:, [FRAME]]), [FRAME], "the frame's number")
    refuse((values >= LARGEST) | (values <= -LARGEST), range(len(columns)), f"a number below {LARGEST:g}")
    counts = values[:, [FRAME, FACE]]
    refuse((counts < 0) | (counts % 1 > 0), [FRAME, FACE], "a whole number, 0 or more")
    confidences = values[:, CONFIDENCE : columns.first_measure : 3]
    refuse((confidences < 0) | (confidences > 1), range(CONFIDENCE, columns.first_measure, 3), "0 to 1")
    refuse(np.isnan(values[:, [FACE]]) & ~np.isnan(values[:, [FIRST_POINT]]), [FACE], "an id, as the row has points")


@dataclass(frozen=True)
class TableStream:
    """`blocks` are (rows, len(columns)) matrices, to be gone through once. `record` tells their origin.

    `names` are those of the ids that have one.
    """

    columns: Columns
    blocks: Iterable[Values]
    record: Record
    names: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Tracks:
    """An entry per face and frame, in order of frame. NaN is unknown.

    `frames` and `times` list every frame, with or without a face. `source` is the video.
    `names` are those of the ids that have one.
    """

    frame: NDArray[np.int64]  # (rows,)
    time: Values  # (rows,) seconds
    face: NDArray[np.int64]  # (rows,) ids
    confidence: Values  # (rows,)
    points: Values  # (rows, n, 2)
    point_confidence: Values  # (rows, n)
    measures: dict[str, Values]  # each (rows,)
    frames: NDArray[np.int64]
    times: Values
    scheme: Scheme | None = None
    source: Path | None = None
    record: Record = field(default_factory=Record, repr=False)
    names: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        ids, points = len(np.unique(self.face)), self.points.shape[1]
        return f"<Tracks: {len(self)} rows, {len(self.frames)} frames, {ids} ids, {points} points>"

    def select(self, rows: NDArray[np.bool_] | NDArray[np.intp] | slice) -> Tracks:
        """These entries alone, as in `tracks.select(tracks.face == 0)`. `frames` and `times` stay whole."""
        return replace(
            self,
            frame=self.frame[rows],
            time=self.time[rows],
            face=self.face[rows],
            confidence=self.confidence[rows],
            points=self.points[rows],
            point_confidence=self.point_confidence[rows],
            measures={name: measure[rows] for name, measure in self.measures.items()},
        )

    def faces_in(self, frame: int) -> list[Face]:
        """A frame's entries as faces, without their measures."""
        from facetrail.model.face import Face

        return [
            Face(
                points=self.points[row],
                confidence=float(self.confidence[row]),
                point_confidence=self.point_confidence[row],
                id=int(self.face[row]),
            )
            for row in range(*self.frame.searchsorted([frame, frame + 1]))
        ]

    def to_pandas(self) -> pd.DataFrame:
        """The table as in the CSV, so a frame without a face has a row too."""
        pandas = import_extra("pandas", "analysis")
        table = self.to_stream(block_rows=len(self) + len(self.frames) + 1)
        [values] = table.blocks
        rows = pandas.DataFrame(values, columns=table.columns.names, copy=False)
        rows["frame"], rows["face"] = rows["frame"].astype("int64"), rows["face"].astype("Int64")
        if table.names:
            rows[NAME] = rows["face"].map(table.names)
        return rows

    def to_stream(self, block_rows: int = _BLOCK_ROWS) -> TableStream:
        columns = Columns(self.points.shape[1], tuple(self.measures))
        names = {face: name for face, name in self.names.items() if face in self.face}
        if names and NAME in self.measures:
            raise FacetrailError(f"the table has a measure called {NAME!r}, which is the column for names: rename it")
        faceless = ~np.isin(self.frames, self.frame)
        frame = np.concatenate([self.frame, self.frames[faceless]])
        time = np.concatenate([self.time, self.times[faceless]])
        order = np.argsort(frame, kind="stable")

        def blocks() -> Iterator[Values]:
            for rows in np.split(order, range(block_rows, len(order), block_rows)):
                values = columns.blank(len(rows))
                values[:, FRAME], values[:, TIME] = frame[rows], time[rows]
                found = np.flatnonzero(rows < len(self))
                entries = rows[found]
                values[found, FACE], values[found, CONFIDENCE] = self.face[entries], self.confidence[entries]
                for axis in (0, 1):
                    columns.points(values)[found, :, axis] = self.points[entries, :, axis]
                columns.points(values)[found, :, 2] = self.point_confidence[entries]
                for column, measure in enumerate(self.measures.values(), columns.first_measure):
                    values[found, column] = measure[entries]
                yield values

        return TableStream(columns, blocks(), replace(self.record, scheme=self.scheme), names)


def repeated_entry(frame: NDArray[np.number], face: NDArray[np.number]) -> int | None:
    """The index of a row whose frame and face are those of another."""
    order = np.lexsort((face, frame))
    repeats = order[1:][(np.diff(frame[order]) == 0) & (np.diff(face[order]) == 0)]
    return int(repeats[0]) if len(repeats) else None

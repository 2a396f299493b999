"""The track table as one matrix: the form in which every format reads and writes it, a block of rows at a time."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError

Values = NDArray[np.float64]

LEADING = ("frame", "time", "face", "confidence")
FRAME, TIME, FACE, CONFIDENCE, FIRST_POINT = range(5)
POINT_DECIMALS = 3
LARGEST = 1e12  # at six decimals, this still fits a 64-bit integer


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

"""Reading rows of numbers from CSV, as programs and spreadsheets save it."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from facetrail.errors import FacetrailError
from facetrail.tracks.table import Values

_HEAD_LINES = 20  # room for a title and notes above the header
_LONGEST_LINE = 1 << 20
_THREAD_BYTES = 1 << 22
_EMPTY = [*pyarrow.csv.ConvertOptions().null_values, " "]  # with NA, NaN and the like
_ESCAPED_FORMULA = re.compile(r"^'(?='*[-=+@\t\r])")


@dataclass(frozen=True)
class Line:
    """One of a file's first lines. `end` is the offset in bytes of the next."""

    cells: list[str]
    delimiter: str
    end: int

    @property
    def names(self) -> list[str]:
        """The cells in lower case, for finding a format's own columns."""
        return [cell.lower() for cell in self.cells]


def read_head(path: Path) -> list[Line]:
    """The first lines that are not blank, among which a format looks for its header."""
    lines, end = [], 0
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        for _ in range(_HEAD_LINES):
            text = file.readline(_LONGEST_LINE)
            end += len(text.encode(errors="surrogateescape"))
            delimiter = max(";\t,", key=re.sub(r'"[^"]*"', "", text).count)
            try:
                cells = next(csv.reader([text.removeprefix("\ufeff")], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                break
            if any(cells := [_ESCAPED_FORMULA.sub("", cell.strip()) for cell in cells]):
                lines.append(Line(cells, delimiter, end))
    return lines


def read_numbers(path: Path, header: Line, wanted: Sequence[int], block_bytes: int) -> Iterator[Values]:
    """The wanted columns of the rows below `header`, in blocks. An empty cell is NaN, and an empty row is left out."""
    try:
        "".join(header.cells).encode()
    except UnicodeEncodeError:
        raise FacetrailError("its header is not UTF-8 text: save it as CSV UTF-8") from None
    with path.open("rb") as file:
        file.seek(header.end)
        # Arrow's own streaming reader reads tens of blocks ahead, so its memory would grow with the file.
        while block := file.read(block_bytes) + file.readline():
            try:
                try:
                    table = _parse(block, header, wanted)
                except pa.ArrowInvalid:
                    table = _parse(_padded(block, header), header, wanted)
            except pa.ArrowInvalid as error:
                raise FacetrailError(_explain(str(error), header)) from error
            for batch in table.to_batches():
                values = to_matrix(batch)
                yield values[~np.isnan(values).all(axis=1)] if np.isnan(values[:, 0]).any() else values


def is_text(cells: Iterable[str]) -> bool:
    """Whether these cells of one column hold words and no number."""
    filled = {cell for cell in cells if cell not in _EMPTY}
    return bool(filled) and not any(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", cell) for cell in filled)


def _parse(block: bytes, header: Line, wanted: Sequence[int]) -> pa.Table:
    names = [str(position) for position in range(len(header.cells))]
    return pyarrow.csv.read_csv(
        pa.py_buffer(block),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=len(block) > _THREAD_BYTES, block_size=_THREAD_BYTES),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.float64()),
            include_columns=[names[position] for position in wanted],
            null_values=_EMPTY,
            decimal_point="," if header.delimiter != "," and b"," in block else ".",
        ),
    )


def _padded(block: bytes, header: Line) -> bytes:
    """Give their empty cells back to blank lines, and to frames without a face, from which spreadsheets drop them.

    Any other short row is left to be refused, since there is no telling which cell it lost.
    """
    delimiter = header.delimiter.encode()
    short = re.compile(rb"^ *(\d+(%b[\d.]*)?)?(?=\r?\n)" % delimiter, re.MULTILINE)
    return short.sub(lambda row: row[0].strip() + delimiter * (len(header.cells) - 1 - row[0].count(delimiter)), block)


def to_matrix(batch: pa.RecordBatch) -> Values:
    if not batch.num_rows:
        return np.empty((0, batch.num_columns))
    return np.asarray(batch.to_tensor(null_to_nan=True).to_numpy(), np.float64)


def _explain(message: str, header: Line) -> str:
    """Arrow's message, with the column's name in place of its number, and without row numbers within a block."""
    if found := re.search(r"column #(\d+).*invalid value ('.{0,40})", message):
        return f"the column {header.cells[int(found[1])]} holds {found[2]}, which is not a number"
    if found := re.search(r"Expected (\d+) columns, got (\d+): (.{0,30})", message):
        return f"the row that starts {found[3]!r} has {found[2]} cells, but the header has {found[1]}"
    return message

"""Reading rows of numbers from CSV, as programs and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from facetrail.errors import FacetrailError
from facetrail.tracks.table import Values

_HEAD_LINES = 20  # room for a title and notes above the header
_LONGEST_LINE = 1 << 20
_ESCAPED_FORMULA = re.compile(r"^'(?='*[-=+@\t\r])")


@dataclass(frozen=True)
class Line:
    """One of a file's first lines. `end` is the offset in bytes of the next."""

    cells: list[str]
    delimiter: str
    end: int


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
    names = [str(position) for position in range(len(header.cells))]
    with path.open("rb") as file:
        file.seek(header.end)
        # Arrow's own streaming reader reads tens of blocks ahead, so its memory would grow with the file.
        while block := file.read(block_bytes) + file.readline():
            if block.isspace():
                continue
            decimal_comma = header.delimiter != "," and b"," in block
            try:
                table = pyarrow.csv.read_csv(
                    pa.py_buffer(block),
                    pyarrow.csv.ReadOptions(column_names=names, use_threads=len(block) > 1 << 22, block_size=1 << 22),
                    pyarrow.csv.ParseOptions(delimiter=header.delimiter),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(names, pa.float64()),
                        include_columns=[names[position] for position in wanted],
                        null_values=[*pyarrow.csv.ConvertOptions().null_values, " "],
                        decimal_point="," if decimal_comma else ".",
                    ),
                )
            except pa.ArrowInvalid as error:
                raise FacetrailError(_explain(str(error), header)) from error
            for batch in table.to_batches():
                values = to_matrix(batch)
                yield values[~np.isnan(values).all(axis=1)] if np.isnan(values[:, 0]).any() else values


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

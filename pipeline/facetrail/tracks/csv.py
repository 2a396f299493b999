"""Our own CSV, and reading rows of numbers from any CSV, as programs and spreadsheets save it."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from facetrail.errors import FacetrailError
from facetrail.model.scheme import face87
from facetrail.model.scheme_json import OTHER_COLUMN
from facetrail.tracks.names import NAME, names_among
from facetrail.tracks.record import Record
from facetrail.tracks.table import FACE, Columns, TableStream, Values, positions, warn_of_text

_HEAD_LINES = 20  # room for a title and notes above the header
_NOTE_LINES = 1000  # past these, a quotation mark is taken for a stray one
_LONGEST_LINE = 1 << 20
_THREAD_BYTES = 1 << 22
_EMPTY = [*pyarrow.csv.ConvertOptions().null_values, " "]  # with NA, NaN and the like
_ESCAPED_FORMULA = re.compile(r"^'(?='*[-=+@\t\r])")
_NUMBER = r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*"
# One of our own rows, whose numbers have three decimals or more, that stops inside its last number.
_CUT_NUMBER = re.compile(rb"\d+,-?\d+\.\d{6},\d+(,(-?\d+\.\d{3,})?)+,(-|-?\d+(\.\d{0,2})?)")


def find_header(head: list[Line]) -> list[Line]:
    return [line for line in head if "x_0" in line.names and "frame" in line.names][:1]


def read(path: Path, header: list[Line], record: Record, block_bytes: int) -> TableStream:
    [line] = header
    measures = {name.lower(): name for name in (record.scheme or face87()).measures}
    ours = [at for at, name in enumerate(line.names) if OTHER_COLUMN.fullmatch(name) or name in measures]
    names = list(line.cells)
    for at in ours:  # in whatever letter case, unless that is all that tells two columns apart
        if line.names.count(lower := line.names[at]) == 1:
            names[at] = measures.get(lower, lower)
    # People add columns of notes and dates, which may be empty for pages. A word in one of ours is an error.
    added = [at for at, name in enumerate(names) if name and at not in ours]
    face_names = None
    if len(named := [at for at in added if line.names[at] == NAME]) == 1:
        cells = _name_cells(path, line, positions(["face"], names)[0], named[0], ours[-1] + 1, block_bytes)
        if (face_names := names_among(cells)) is not None:
            added.remove(named[0])
            names[named[0]] = ""
    notes = text_columns(path, line, added, ours[-1] + 1, block_bytes) if added else set()
    if notes:
        warn_of_text(path, [names[at] for at in sorted(notes)])
    names = ["" if at in notes else name for at, name in enumerate(names)]
    columns = Columns.among(names)
    blocks = read_numbers(path, line, positions(columns.names, names), block_bytes)
    return TableStream(columns, blocks, record, face_names or {})


def write(stream: TableStream, path: Path) -> list[Path]:
    from facetrail.tracks.writer import format_header, format_rows  # readers need not wait for numba

    endings = {face: b"," + format_header([name]) for face, name in stream.names.items()}
    with path.open("wb") as file:
        file.write(format_header(stream.columns.names + [NAME] * bool(endings)))
        for values in stream.blocks:
            text = format_rows(values, stream.columns.decimals)
            if endings:
                rows = zip(bytes(text).splitlines(), values[:, FACE].tolist(), strict=True)
                file.writelines(row + endings.get(face, b",\n") for row, face in rows)
            else:
                file.write(text)
    return [path]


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
            if any(cells := list(map(_unescaped, cells))):
                lines.append(Line(cells, delimiter, end))
    return lines


def _unescaped(cell: str) -> str:
    return _ESCAPED_FORMULA.sub("", cell.strip())


def read_numbers(path: Path, header: Line, wanted: Sequence[int], block_bytes: int) -> Iterator[Values]:
    """The wanted columns of the rows below `header`, in blocks. An empty cell is NaN, and an empty row is left out."""
    for block, cut in _blocks(path, header, max(wanted) + 1, block_bytes):
        if cut:
            logging.getLogger("facetrail").warning("%s: its last row is cut off, and is left out: %r", path, cut)
        for batch in _parse_numbers(block, header, wanted).to_batches():
            values = to_matrix(batch)
            yield values[~np.isnan(values).all(axis=1)] if np.isnan(values[:, 0]).any() else values


def text_columns(path: Path, header: Line, among: Sequence[int], least_cells: int, block_bytes: int) -> set[int]:
    """Those of these columns that hold anything but numbers, in any row."""
    found: set[int] = set()
    for table in _read_text(path, header, among, least_cells, block_bytes):
        for position, column in zip(among, table.columns, strict=True):
            cells = (cell.decode(errors="replace") for cell in set(column.to_pylist()))
            if any(cell.strip() not in _EMPTY and not re.fullmatch(_NUMBER, cell) for cell in cells):
                found.add(position)
        if len(found) == len(among):
            break
    return found


def _name_cells(
    path: Path, header: Line, face: int, name: int, least_cells: int, block_bytes: int
) -> Iterator[tuple[float, str]]:
    """The id and the name in the rows that have both, with few repeats."""
    for table in _read_text(path, header, [face, name], least_cells, block_bytes):
        for number, text in dict.fromkeys(zip(*(column.to_pylist() for column in table.columns), strict=True)):
            if re.fullmatch(_NUMBER, number := number.decode(errors="replace")):
                yield float(number.replace(",", ".")), _unescaped(text.decode(errors="surrogateescape"))


def _read_text(
    path: Path, header: Line, wanted: Sequence[int], least_cells: int, block_bytes: int
) -> Iterator[pa.Table]:
    for block, _ in _blocks(path, header, least_cells, block_bytes):
        try:
            yield _parse(block, header, wanted, least_cells, pa.binary())
        except pa.ArrowInvalid as error:
            raise FacetrailError(_explain(error, header)) from error


def _blocks(path: Path, header: Line, least_cells: int, block_bytes: int) -> Iterator[tuple[bytes, str]]:
    """Blocks of whole rows. With the last comes the start of a row that a full disk or a crash has cut off, if any."""
    try:
        "".join(header.cells).encode()
    except UnicodeEncodeError:
        raise FacetrailError("its header is not UTF-8 text: save it as CSV UTF-8") from None
    with path.open("rb") as file:
        file.seek(header.end)
        # Arrow's own streaming reader reads tens of blocks ahead, so its memory would grow with the file.
        while block := file.read(block_bytes) + file.readline():
            if b'"' in block and block.count(b'"') % 2:  # a note in quotes goes on in the next line
                for _, line in zip(range(_NOTE_LINES), file, strict=False):
                    block += line
                    if line.count(b'"') % 2:
                        break
            last = b"" if block.endswith(b"\n") else block[max(block.rfind(b"\n"), block.rfind(b"\r")) + 1 :]
            spare = last.count(header.delimiter.encode()) + 1 - least_cells
            if last and ((spare < 0 and not last.count(b'"') % 2) or (not spare and _CUT_NUMBER.fullmatch(last))):
                yield block.removesuffix(last) or b"\n", last[:20].decode(errors="replace").strip(" \t,;\x1a")
            else:
                yield block, ""


def _parse_numbers(block: bytes, header: Line, wanted: Sequence[int]) -> pa.Table:
    """With decimal points or with decimal commas, but never both: one of them would be grouping thousands."""
    errors = []
    for mark in ".,":
        try:
            return _parse(block, header, wanted, max(wanted) + 1, pa.float64(), mark)
        except pa.ArrowInvalid as error:
            errors.append(error)
    # The attempt with the wrong mark stumbles over a sound number.
    telling = min(errors, key=lambda error: bool(re.search(f"invalid value '{_NUMBER}'", str(error))))
    raise FacetrailError(_explain(telling, header))


def _parse(
    block: bytes, header: Line, wanted: Sequence[int], least_cells: int, kind: pa.DataType, decimal_mark: str = "."
) -> pa.Table:
    names = [str(position) for position in range(len(header.cells))]
    options = (
        pyarrow.csv.ReadOptions(column_names=names, use_threads=len(block) > _THREAD_BYTES, block_size=_THREAD_BYTES),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=b'"' in block),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, kind),
            include_columns=[names[position] for position in wanted],
            null_values=_EMPTY,
            decimal_point=decimal_mark,
        ),
    )
    try:
        return pyarrow.csv.read_csv(pa.py_buffer(block), *options)
    except pa.ArrowInvalid as error:
        if "columns, got" not in str(error):
            raise
        return pyarrow.csv.read_csv(pa.py_buffer(_padded(block, header, least_cells)), *options)


def _padded(block: bytes, header: Line, least_cells: int) -> bytes:
    """Give back the empty cells that spreadsheets drop: of a blank line, a frame without a face, or a row's notes.

    Any other short row is left to be refused, since there is no telling which cell it lost.
    """
    delimiter = header.delimiter.encode()
    marks = b".,".replace(delimiter, b"")
    faceless = re.compile(rb" *(\d+(%b[\d%b]*)?)?%b*" % (delimiter, marks, delimiter))
    rows = block.splitlines()
    for index, row in enumerate(rows):
        cells = row.count(delimiter) + 1
        if cells >= least_cells or faceless.fullmatch(row):
            rows[index] = row.strip(b" ") + delimiter * (len(header.cells) - cells)
    return b"\n".join([*rows, b""])


def to_matrix(batch: pa.RecordBatch) -> Values:
    if not batch.num_rows:
        return np.empty((0, batch.num_columns))
    return np.asarray(batch.to_tensor(null_to_nan=True).to_numpy(), np.float64)


def _explain(error: pa.ArrowInvalid, header: Line) -> str:
    """Arrow's message, with the column's name in place of its number, and without row numbers within a block."""
    message = str(error)
    if found := re.search(r"column #(\d+).*invalid value '(.{0,40})'?", message):
        name, cell = header.cells[int(found[1])], found[2].removesuffix("'")
        if re.fullmatch(_NUMBER, cell):
            return f"the column {name} holds {cell!r}, but other numbers have a decimal point: use one mark throughout"
        if re.fullmatch(r"-?\d{1,3}(\W\d{3})+[.,]\d+", cell):
            return f"the column {name} holds {cell!r}: save its numbers without a thousands separator"
        return f"the column {name} holds {cell!r}, which is not a number"
    if found := re.search(r"Expected (\d+) columns, got (\d+): (.{0,30})", message):
        return f"the row that starts {found[3]!r} has {found[2]} cells, but the header has {found[1]}"
    return message

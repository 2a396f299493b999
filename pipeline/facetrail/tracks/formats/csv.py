"""Our own CSV."""

from pathlib import Path

from facetrail.tracks.csv_in import Line, read_numbers
from facetrail.tracks.record import Record
from facetrail.tracks.stream import TableStream
from facetrail.tracks.table import Columns, positions


def find_header(head: list[Line]) -> list[Line]:
    return [line for line in head if "x_0" in line.cells and "frame" in line.cells][:1]


def read(path: Path, header: list[Line], record: Record, block_bytes: int) -> TableStream:
    [line] = header
    columns = Columns.among(line.cells)
    return TableStream(columns, read_numbers(path, line, positions(columns.names, line.cells), block_bytes), record)


def write(stream: TableStream, path: Path) -> list[Path]:
    from facetrail.tracks.csv_out import format_header, format_rows  # readers need not wait for numba

    with path.open("wb") as file:
        file.write(format_header(stream.columns.names))
        for values in stream.blocks:
            file.write(format_rows(values, stream.columns.decimals))
    return [path]

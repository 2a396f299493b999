"""Our own CSV."""

from pathlib import Path

from facetrail.tracks.csv_in import Line, is_text, read_head, read_numbers
from facetrail.tracks.record import Record
from facetrail.tracks.stream import TableStream
from facetrail.tracks.table import Columns, positions, warn_of_text


def find_header(head: list[Line]) -> list[Line]:
    return [line for line in head if "x_0" in line.names and "frame" in line.names][:1]


def read(path: Path, header: list[Line], record: Record, block_bytes: int) -> TableStream:
    [line] = header
    own = Columns(Columns.among(line.names).point_count).names
    names = [lower if lower in own else name for name, lower in zip(line.cells, line.names, strict=True)]
    rows = [row.cells for row in read_head(path) if row.end > line.end and len(row.cells) == len(names)]
    notes = [name for name, *cells in zip(names, *rows, strict=True) if name not in own and is_text(cells)]
    if notes:
        warn_of_text(path, notes)
    columns = Columns.among([name for name in names if name not in notes])
    return TableStream(columns, read_numbers(path, line, positions(columns.names, names), block_bytes), record)


def write(stream: TableStream, path: Path) -> list[Path]:
    from facetrail.tracks.csv_out import format_header, format_rows  # readers need not wait for numba

    with path.open("wb") as file:
        file.write(format_header(stream.columns.names))
        for values in stream.blocks:
            file.write(format_rows(values, stream.columns.decimals))
    return [path]

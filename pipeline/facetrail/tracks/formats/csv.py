"""Our own CSV."""

from pathlib import Path

from facetrail.model.scheme import face87
from facetrail.model.scheme_json import OTHER_COLUMN
from facetrail.tracks.csv_in import Line, read_numbers, text_columns
from facetrail.tracks.record import Record
from facetrail.tracks.stream import TableStream
from facetrail.tracks.table import Columns, positions, warn_of_text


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
    notes = text_columns(path, line, added, ours[-1] + 1, block_bytes) if added else set()
    if notes:
        warn_of_text(path, [names[at] for at in sorted(notes)])
    names = ["" if at in notes else name for at, name in enumerate(names)]
    columns = Columns.among(names)
    return TableStream(columns, read_numbers(path, line, positions(columns.names, names), block_bytes), record)


def write(stream: TableStream, path: Path) -> list[Path]:
    from facetrail.tracks.csv_out import format_header, format_rows  # readers need not wait for numba

    with path.open("wb") as file:
        file.write(format_header(stream.columns.names))
        for values in stream.blocks:
            file.write(format_rows(values, stream.columns.decimals))
    return [path]

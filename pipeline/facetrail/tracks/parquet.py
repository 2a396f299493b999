"""Our table as Parquet, with the record inside it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from facetrail.tracks.csv import to_matrix
from facetrail.tracks.names import NAME, names_among
from facetrail.tracks.record import Record, parse_record
from facetrail.tracks.table import CONFIDENCE, FACE, POINT_DECIMALS, Columns, TableStream, Values, warn_of_text

_RECORD_KEY = b"facetrail"
_GROUP_ROWS = 4096  # a group is held whole, and the index of all groups until the end: this keeps both small


def read(path: Path, record: Record, block_bytes: int) -> TableStream:
    with path.open("rb") as file:
        schema = pq.read_schema(file)
    numeric = [
        column.name for column in schema if pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    ]
    columns = Columns.among([name for name in numeric if not name.startswith("__index_level_")])
    notes = [name for name in schema.names if name not in numeric]
    names = names_among(_name_cells(path)) if notes.count(NAME) == 1 else None
    if names is not None:
        notes.remove(NAME)
    if notes:
        warn_of_text(path, notes)

    def blocks() -> Iterator[Values]:
        with path.open("rb") as file:
            for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(
                max(1, block_bytes // (8 * len(columns))), columns=columns.names
            ):
                values = to_matrix(batch.select(columns.names))
                # This undoes the rounding to single precision, so the numbers equal the CSV's.
                points = values[:, CONFIDENCE : columns.first_measure]
                points.round(POINT_DECIMALS, out=points)
                yield values

    record = parse_record((schema.metadata or {}).get(_RECORD_KEY, b""), path) or record
    return TableStream(columns, blocks(), record, names or {})


def _name_cells(path: Path) -> Iterator[tuple[float | None, str | None]]:
    with path.open("rb") as file:
        for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(columns=["face", NAME]):
            names = (None if name is None else str(name) for name in batch[NAME].to_pylist())
            yield from dict.fromkeys(zip(batch["face"].to_pylist(), names, strict=True))


def write(stream: TableStream, path: Path) -> list[Path]:
    columns = stream.columns
    types = [np.int64, np.float64, np.int64] + [np.float32] * (columns.first_measure - CONFIDENCE)
    types += [np.float64] * len(columns.measures)
    schema = pa.schema(
        zip(columns.names, map(pa.from_numpy_dtype, types), strict=True),
        {_RECORD_KEY: replace(stream.record, outputs={}).to_json()},
    )
    if stream.names:
        schema = schema.append(pa.field(NAME, pa.string()))
    group = [np.empty(_GROUP_ROWS, dtype) for dtype in types]
    known = np.empty((len(columns), _GROUP_ROWS), bool)
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file,
            schema,
            compression="zstd",
            use_dictionary=False,
            use_byte_stream_split=columns.names[CONFIDENCE : columns.first_measure],
            write_statistics=columns.names[:CONFIDENCE],
        ) as writer,
    ):

        def write_group(rows: int) -> None:
            arrays = [_nullable(column[:rows], present[:rows]) for column, present in zip(group, known, strict=True)]
            if stream.names:
                arrays.append(pa.array([stream.names.get(face) for face in arrays[FACE].to_pylist()], pa.string()))
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))

        held = 0
        for values in stream.blocks:
            while len(values):
                taken, values = values[: _GROUP_ROWS - held].T, values[_GROUP_ROWS - held :]
                rows = slice(held, held + taken.shape[1])
                held = rows.stop
                known[:, rows] = ~np.isnan(taken)
                with np.errstate(invalid="ignore"):  # an empty id becomes some integer, under a null
                    for column, numbers in zip(group, taken, strict=True):
                        column[rows] = numbers
                if held == _GROUP_ROWS:
                    write_group(held)
                    held = 0
        if held:
            write_group(held)
    return [path]


def _nullable(numbers: NDArray[np.generic], known: NDArray[np.bool_]) -> pa.Array:
    """As `pa.array`, which would import pandas: a third of a second and 50 MB."""
    buffers = [pa.py_buffer(np.packbits(known, bitorder="little")), pa.py_buffer(numbers)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)

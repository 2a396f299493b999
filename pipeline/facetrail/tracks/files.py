"""Reading a track file of any format, and writing one.

Each format's module has `write(stream, path)` and `read(...)`. Its errors give the cause, and get the file's name here.
"""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from facetrail.errors import FacetrailError
from facetrail.model.scheme import face87
from facetrail.tracks import csv, deeplabcut, openface
from facetrail.tracks.csv import read_head
from facetrail.tracks.record import Record, record_beside
from facetrail.tracks.table import CONFIDENCE, FACE, TableStream, Tracks, Values, check_rows, repeated_entry

SMALL_BLOCK = 1 << 20  # bytes of a file to hold at a time where memory must stay flat
LARGE_BLOCK = 1 << 24  # enough to parse on several cores

_PARQUET_MAGIC = b"PAR1"
_TEXT_FORMATS = (deeplabcut, openface, csv)


def is_tracks(path: Path) -> bool:
    try:
        return _is_parquet(path) or any(module.find_header(read_head(path)) for module in _TEXT_FORMATS)
    except OSError:
        return False


def open_table(path: Path, block_bytes: int = SMALL_BLOCK) -> TableStream:
    """The format is told from the content. Rows come in the file's order."""
    if path.exists() and not path.is_file():
        raise FacetrailError(f"{path}: is not a file")
    record = record_beside(path) or Record()
    with _naming(path):
        stream = _open(path, record, block_bytes)
    scheme = next(
        (s for s in (stream.record.scheme, face87()) if s is not None and len(s) == stream.columns.point_count), None
    )

    def checked() -> Iterator[Values]:
        with _naming(path):
            for values in stream.blocks:
                check_rows(values, stream.columns)
                yield values

    return replace(stream, blocks=checked(), record=replace(stream.record, scheme=scheme))


def read_tracks(path: str | Path) -> Tracks:
    """Read our CSV or Parquet, or a CSV of OpenFace or DeepLabCut."""
    path = Path(path)
    table = open_table(path, LARGE_BLOCK)
    columns, record = table.columns, table.record
    blocks = [columns.blank(0), *table.blocks]
    frame, time, face = np.concatenate([values[:, :CONFIDENCE] for values in blocks]).T
    frames, first_rows = np.unique(frame, return_index=True)
    found = ~np.isnan(face)

    # Each block is let go once it is copied, so that the table is never in memory twice.
    rows, filled = int(found.sum()), 0
    confidence, measures = np.empty(rows), np.empty((len(columns.measures), rows))
    points, point_confidence = np.empty((rows, columns.point_count, 2)), np.empty((rows, columns.point_count))
    while blocks:
        values = blocks.pop(0)
        if np.isnan(values[:, FACE]).any():
            values = values[~np.isnan(values[:, FACE])]
        part = slice(filled, filled + len(values))
        confidence[part], measures[:, part] = values[:, CONFIDENCE], values[:, columns.first_measure :].T
        points[part, :, 0], points[part, :, 1], point_confidence[part] = columns.points(values).transpose(2, 0, 1)
        filled = part.stop

    tracks = Tracks(
        frame=frame[found].astype(np.int64),
        time=time[found],
        face=face[found].astype(np.int64),
        confidence=confidence,
        points=points,
        point_confidence=point_confidence,
        measures=dict(zip(columns.measures, measures, strict=True)),
        frames=frames.astype(np.int64),
        times=time[first_rows],
        scheme=record.scheme,
        source=record.source.find(path.parent) if record.source else None,
        record=record,
        names=table.names,
    )
    if (twice := repeated_entry(tracks.frame, tracks.face)) is not None:
        raise FacetrailError(f"{path}: face {tracks.face[twice]} has two rows at frame {tracks.frame[twice]}")
    return tracks.select(np.lexsort((tracks.face, tracks.frame))) if (np.diff(tracks.frame) < 0).any() else tracks


def write_table(stream: TableStream, path: Path, format: str) -> list[Path]:
    """Write rows that are in order of frame, straight to `path`, and return the files that this made."""
    return importlib.import_module(f"facetrail.tracks.{format}").write(stream, path)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC


def _open(path: Path, record: Record, block_bytes: int) -> TableStream:
    if _is_parquet(path):
        from facetrail.tracks import parquet  # slow to import

        return parquet.read(path, record, block_bytes)
    head = read_head(path)
    for module in _TEXT_FORMATS:
        if header := module.find_header(head):
            return module.read(path, header, record, block_bytes)
    if not head:
        raise FacetrailError("is empty")
    raise FacetrailError("is not a track file: expected Parquet, or UTF-8 CSV from facetrail, OpenFace or DeepLabCut")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FacetrailError as error:
        raise FacetrailError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise FacetrailError(f"{path}: cannot be read: {cause}") from error

"""Opening a track file of any format, and writing one."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from facetrail.errors import FacetrailError
from facetrail.model.scheme import face87
from facetrail.tracks.csv_in import read_head
from facetrail.tracks.formats import csv, deeplabcut, openface
from facetrail.tracks.record import Record, record_beside
from facetrail.tracks.stream import TableStream
from facetrail.tracks.table import Values, check_rows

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

    return TableStream(stream.columns, checked(), replace(stream.record, scheme=scheme))


def write_table(stream: TableStream, path: Path, format: str) -> list[Path]:
    """Write rows that are in order of frame, straight to `path`, and return the files that this made."""
    return importlib.import_module(f"facetrail.tracks.formats.{format}").write(stream, path)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC


def _open(path: Path, record: Record, block_bytes: int) -> TableStream:
    if _is_parquet(path):
        from facetrail.tracks.formats import parquet  # slow to import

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

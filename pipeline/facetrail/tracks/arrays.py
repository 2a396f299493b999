"""A whole track file as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError, import_extra
from facetrail.model.scheme import Scheme
from facetrail.tracks.files import LARGE_BLOCK, open_table
from facetrail.tracks.record import Record
from facetrail.tracks.stream import TableStream
from facetrail.tracks.table import CONFIDENCE, FACE, FRAME, TIME, Columns, Values

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Tracks:
    """An entry per face and frame, in order of frame. NaN is unknown.

    `frames` and `times` list every frame, with or without a face. `source` is the video.
    """

    frame: NDArray[np.int64]  # (rows,)
    time: Values  # (rows,) seconds
    face: NDArray[np.int64]  # (rows,) ids
    confidence: Values  # (rows,)
    points: Values  # (rows, n, 2)
    point_confidence: Values  # (rows, n)
    measures: dict[str, Values]  # each (rows,)
    frames: NDArray[np.int64]
    times: Values
    scheme: Scheme | None = None
    source: Path | None = None
    record: Record = field(default_factory=Record, repr=False)

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        ids, points = len(np.unique(self.face)), self.points.shape[1]
        return f"<Tracks: {len(self)} rows, {len(self.frames)} frames, {ids} ids, {points} points>"

    def select(self, rows: NDArray[np.bool_] | NDArray[np.intp] | slice) -> Tracks:
        """These entries alone, as in `tracks.select(tracks.face == 0)`. `frames` and `times` stay whole."""
        return replace(
            self,
            frame=self.frame[rows],
            time=self.time[rows],
            face=self.face[rows],
            confidence=self.confidence[rows],
            points=self.points[rows],
            point_confidence=self.point_confidence[rows],
            measures={name: measure[rows] for name, measure in self.measures.items()},
        )

    def to_pandas(self) -> pd.DataFrame:
        """The table as in the CSV, so a frame without a face has a row too."""
        pandas = import_extra("pandas", "analysis")
        table = self.to_stream(block_rows=len(self) + len(self.frames) + 1)
        [values] = table.blocks
        rows = pandas.DataFrame(values, columns=table.columns.names, copy=False)
        rows["frame"], rows["face"] = rows["frame"].astype("int64"), rows["face"].astype("Int64")
        return rows

    def to_stream(self, block_rows: int = _BLOCK_ROWS) -> TableStream:
        columns = Columns(self.points.shape[1], tuple(self.measures))
        faceless = ~np.isin(self.frames, self.frame)
        frame = np.concatenate([self.frame, self.frames[faceless]])
        time = np.concatenate([self.time, self.times[faceless]])
        order = np.argsort(frame, kind="stable")

        def blocks() -> Iterator[Values]:
            for rows in np.split(order, range(block_rows, len(order), block_rows)):
                values = columns.blank(len(rows))
                values[:, FRAME], values[:, TIME] = frame[rows], time[rows]
                found = np.flatnonzero(rows < len(self))
                entries = rows[found]
                values[found, FACE], values[found, CONFIDENCE] = self.face[entries], self.confidence[entries]
                for axis in (0, 1):
                    columns.points(values)[found, :, axis] = self.points[entries, :, axis]
                columns.points(values)[found, :, 2] = self.point_confidence[entries]
                for column, measure in enumerate(self.measures.values(), columns.first_measure):
                    values[found, column] = measure[entries]
                yield values

        return TableStream(columns, blocks(), replace(self.record, scheme=self.scheme))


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
    )
    if (twice := repeated_entry(tracks.frame, tracks.face)) is not None:
        raise FacetrailError(f"{path}: face {tracks.face[twice]} has two rows at frame {tracks.frame[twice]}")
    return tracks.select(np.lexsort((tracks.face, tracks.frame))) if (np.diff(tracks.frame) < 0).any() else tracks


def repeated_entry(frame: NDArray[np.number], face: NDArray[np.number]) -> int | None:
    """The index of a row whose frame and face are those of another."""
    order = np.lexsort((face, frame))
    repeats = order[1:][(np.diff(frame[order]) == 0) & (np.diff(face[order]) == 0)]
    return int(repeats[0]) if len(repeats) else None

"""A track table on its way from one format to another."""

from collections.abc import Iterable
from dataclasses import dataclass

from facetrail.tracks.record import Record
from facetrail.tracks.table import Columns, Values


@dataclass(frozen=True)
class TableStream:
    """`blocks` are (rows, len(columns)) matrices, to be gone through once. `record` tells their origin."""

    columns: Columns
    blocks: Iterable[Values]
    record: Record

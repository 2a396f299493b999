"""The two tables of `--events`: every blink, and for each id the time over which to count them."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from facetrail.atomic import replacing
from facetrail.tracks.timelines import Timeline


def write_events(path: Path, timelines: Sequence[Timeline]) -> None:
    rows = [
        [each.face, "blink", *times, *frames]
        for each in timelines
        if each.blinks
        for times, frames in zip(each.times_of(each.blinks.rows), each.frame[each.blinks.rows], strict=True)
    ]
    _write(path, "face,event,start,end,first_frame,last_frame", rows)


def write_faces(path: Path, timelines: Sequence[Timeline]) -> None:
    rows = (
        [
            *(each.face, each.time[0], each.time[-1], each.observed, each.coverage),
            *(each.eyes_observed, each.blink_count, each.blinks_per_minute),
            f"not measurable: {each.blinks.obstacle}" if each.blinks and each.blinks.obstacle else None,
        ]
        for each in timelines
    )
    _write(path, "face,first,last,observed,coverage,eyes_observed,blinks,blinks_per_minute,note", rows)


def _write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header.split(","))
        writer.writerows([f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in rows)

"""What is made from a finished table: the two tables of `--events`, and the report."""

import csv
import glob
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from facetrail.errors import FacetrailError, import_extra
from facetrail.model.scheme import Scheme
from facetrail.tracks.names import NAME
from facetrail.tracks.record import Record, Source, record_beside
from facetrail.tracks.table import TableStream
from facetrail.tracks.timelines import Timeline, read_timelines
from facetrail.tracks.writer import as_text

EVENTS, FACES, REPORT = ".events.csv", ".faces.csv", ".report.html"


@dataclass(frozen=True)
class Summaries:
    """Which are wanted."""

    events: bool = False
    report: bool = False
    hide_picture: bool = False

    @property
    def products(self) -> dict[str, str]:
        """How each file's name ends, and what the record calls it."""
        events = dict.fromkeys([EVENTS, FACES], "events") if self.events else {}
        report = {REPORT: "report without picture" if self.hide_picture else "report"} if self.report else {}
        return events | report

    @property
    def shows_pictures(self) -> bool:
        return self.report and not self.hide_picture

    def check(self, scheme: Scheme | None) -> None:
        """Refuse now what could not be made after hours of tracking."""
        if self.events and not (scheme and scheme.eyes.blinks):
            raise FacetrailError('--events needs a scheme that declares "blinks": give one with --scheme')
        if self.report:
            import_extra("jinja2", "analysis")

    def write(self, table: TableStream, stem: Path, video: Path | None) -> dict[Path, str]:
        """Write the files named `stem` and more, and return each with its product. Thumbnails come from `video`."""
        paths = {suffix: stem.with_name(stem.name + suffix) for suffix in self.products}
        timelines, span = read_timelines(table)
        if self.events:
            _write_events(paths[EVENTS], timelines, table.names)
            _write_faces(paths[FACES], timelines, table.names)
        if self.report:
            from facetrail.stages.report import thumbnails, write_report

            pictures = thumbnails(video, timelines) if video and self.shows_pictures else {}
            title = Path(table.record.source.path).name if table.record.source else stem.name
            write_report(paths[REPORT], title, table.record, timelines, span, pictures)
        return {paths[suffix]: product for suffix, product in self.products.items()}


def refuse_pictures(stem: Path, replaced: Iterable[str], source: Source | None = None) -> None:
    """For --hide-picture: refuse if an earlier overlay or report that shows the picture would stay beside the result.

    It looks at the files named `stem`, and at those of the video `source`, or of one in its place, under other names.
    """
    from facetrail.video.overlay import SHOWN, overlay_kind

    prefixes = {stem.name, Path(source.path).stem} if source else {stem.name}
    found = {path for prefix in prefixes for path in stem.parent.glob(f"{glob.escape(prefix)}*.*.*")}
    for path in sorted(found - set(map(stem.with_name, replaced))):
        if path.name.rsplit(".", 2)[1] not in ("overlay", "report"):
            continue
        record = record_beside(path) or Record()
        was = record.source
        if path.name.rsplit(".", 2)[0] == stem.name or (
            was and source and (was.path == source.path or was.is_same(source))
        ):
            drawn_over = path.name in record.outputs and record.outputs[path.name].product == "overlay"
            has_thumbnails = path.name.endswith(REPORT) and b'src="data:image/jpeg' in path.read_bytes()
            if drawn_over or has_thumbnails or overlay_kind(path) == SHOWN:
                raise FacetrailError(
                    f"{path}: is from an earlier run and shows the picture, so --hide-picture writes nothing beside "
                    "it: move or delete it, or choose another folder"
                )


def _write_events(path: Path, timelines: Sequence[Timeline], names: Mapping[int, str]) -> None:
    rows = [
        [each.face, "blink", *times, *frames]
        for each in timelines
        if each.blinks
        for times, frames in zip(each.times_of(each.blinks.rows), each.frame[each.blinks.rows], strict=True)
    ]
    _write_csv(path, "face,event,start,end,first_frame,last_frame", rows, names)


def _write_faces(path: Path, timelines: Sequence[Timeline], names: Mapping[int, str]) -> None:
    rows = (
        [
            *(each.face, each.time[0], each.time[-1], each.observed, each.coverage),
            *(each.eyes_observed, each.blink_count, each.blinks_per_minute),
            f"not measurable: {each.blinks.obstacle}" if each.blinks and each.blinks.obstacle else None,
        ]
        for each in timelines
    )
    _write_csv(path, "face,first,last,observed,coverage,eyes_observed,blinks,blinks_per_minute,note", rows, names)


def _write_csv(path: Path, header: str, rows: Iterable[Sequence[Any]], names: Mapping[int, str]) -> None:
    """Each row starts with an id. If any id has a name, they end with the name."""
    if names:
        header, rows = f"{header},{NAME}", ([*row, as_text(names.get(row[0], ""))] for row in rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header.split(","))
        writer.writerows([f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in rows)

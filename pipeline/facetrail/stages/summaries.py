"""What is made from a finished table: the events and the report."""

from dataclasses import dataclass
from pathlib import Path

from facetrail.errors import FacetrailError, import_extra
from facetrail.model.scheme import Scheme
from facetrail.stages.events import write_events, write_faces
from facetrail.tracks.stream import TableStream
from facetrail.tracks.timelines import read_timelines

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
            write_events(paths[EVENTS], timelines)
            write_faces(paths[FACES], timelines)
        if self.report:
            from facetrail.stages.report.page import write_report
            from facetrail.stages.report.thumbnails import thumbnails

            pictures = thumbnails(video, timelines) if video and self.shows_pictures else {}
            title = Path(table.record.source.path).name if table.record.source else stem.name
            write_report(paths[REPORT], title, table.record, timelines, span, pictures)
        return {paths[suffix]: product for suffix, product in self.products.items()}

"""What passes between a batch and its workers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from facetrail.model.scheme import Scheme
from facetrail.stages.settings import Settings
from facetrail.stages.summaries import Summaries
from facetrail.tracks.record import Record, Source


@dataclass(frozen=True)
class Request:
    """What is wanted of every clip. Each worker loads `model` itself, and checks it against `digest`.

    `scheme` is the one to measure by.
    """

    model: Path | None
    digest: str
    settings: Settings
    scheme: Scheme
    formats: tuple[str, ...] = ("csv",)
    overlay: bool = False
    hide_picture: bool = False
    summaries: Summaries = field(default_factory=Summaries)
    overwrite: bool = False

    @property
    def overlay_product(self) -> str:
        return "overlay without picture" if self.hide_picture else "overlay"

    @property
    def products(self) -> set[str]:
        """The kinds of output, as the record names them."""
        return {*self.formats, *[self.overlay_product] * self.overlay, *self.summaries.products.values()}

    def record_for(self, job: Job) -> Record:
        """All that is known of the clip's record before it is tracked."""
        model = {"name": str(self.model or "face87"), "digest": self.digest}
        return Record(self.scheme, Source.of(job.source, job.stem.parent), model, self.settings.recorded())


@dataclass(frozen=True)
class Job:
    """`stem` is the outputs' path without a suffix, such as out/day1/clip."""

    source: Path
    stem: Path

    def output(self, suffix: str) -> Path:
        return self.stem.with_name(self.stem.name + suffix)


@dataclass(frozen=True)
class Outcome:
    """`problem` names the file. A clip that is tracked or skipped has one if it is damaged part of the way through."""

    source: Path
    status: Literal["tracked", "skipped", "failed"]
    problem: str | None = None
    frames: int = 0
    frames_with_face: int = 0
    outputs: tuple[Path, ...] = ()
    note: str | None = None


Progress = Callable[[Path, int, int | None], None]  # the source, frames done, and frames expected

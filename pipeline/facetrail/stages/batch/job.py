"""What passes between a batch and its workers."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from facetrail.stages.pipeline import Settings
from facetrail.stages.summaries import Summaries


@dataclass(frozen=True)
class Request:
    """What is wanted of every clip. Each worker loads `model` itself, and checks it against `digest`."""

    model: Path | None
    digest: str
    settings: Settings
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

    @property
    def recorded_settings(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self.settings)))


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

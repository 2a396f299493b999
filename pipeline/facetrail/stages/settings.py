"""The tracking options, spelled once for the Python API, the commands and the record.

A new option is a field here. It imports nothing heavy, so that `--help` is quick.
"""

# ruff: noqa: RUF009  # `_option` returns a field

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from facetrail.errors import FacetrailError
from facetrail.model import MIN_FACE

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from facetrail.model.scheme import Scheme


def _option(default: Any, kind: type, help: str, parse: Callable[[Any], Any] | None = None, **typer: Any) -> Any:
    """On the command line the option takes a `kind`, which `parse` turns into the field's value."""
    return field(default=default, metadata={"kind": kind, "parse": parse, "typer": {"help": help, **typer}})


def _parse_anchors(text: str) -> tuple[tuple[float, float], ...]:
    try:
        numbers = [float(number) for number in re.findall(r"[^\s,;()\[\]]+", text)]
        return tuple(zip(numbers[::2], numbers[1::2], strict=True))
    except ValueError:
        raise FacetrailError(f'--anchors {text}: expected pairs of numbers, as in "210,180 250,182 ..."') from None


def _parse_time(text: str) -> float:
    """Seconds from 90, 1:30 or 0:01:30.0."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise FacetrailError(f"{text} is not a time: give seconds, as in 90.5, or 1:30.5")
    return math.fsum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))


@dataclass(frozen=True, kw_only=True)
class TrackerSettings:
    """The keywords of `Tracker`, which files and live sources share."""

    max_faces: int | None = _option(
        None, int, "Follow only the N largest faces. [default: every face]", min=1, metavar="N"
    )
    min_face: int = _option(MIN_FACE, int, "The width of the smallest face to look for.", min=1, metavar="PIXELS")
    anchors: ArrayLike | None = _option(
        None,
        str,
        "Start from these points in the first frame. For face87: the four eye corners, "
        "then the two mouth corners, each from the picture's left to its right.",
        _parse_anchors,
        metavar='"X,Y X,Y ..."',
    )
    smooth: bool = _option(True, bool, "Smooth the points, or give the raw fit.")

    @classmethod
    def from_command(cls, options: Mapping[str, Any]) -> Self:
        parsers = {each.name: each.metadata["parse"] for each in fields(cls)}
        given = {name: value for name, value in options.items() if value is not None}
        return cls(**{name: parsers[name](value) if parsers[name] else value for name, value in given.items()})

    def for_tracker(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(TrackerSettings)}

    def recorded(self) -> dict[str, Any]:
        """As they are read back from a record."""
        return json.loads(json.dumps(vars(self), default=lambda scheme: scheme.to_dict()))

    @classmethod
    def changed(cls, recorded: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that differ from their defaults. So a record from before an option existed has its default."""
        defaults = {each.name: each.default for each in fields(cls)}
        return {name: value for name, value in recorded.items() if value != defaults.get(name)}


@dataclass(frozen=True, kw_only=True)
class Settings(TrackerSettings):
    """All that a file's rows depend on, besides the video and the model. `scheme` may be given as a path."""

    start: float | None = _option(None, str, "Start here, as in 90.5 or 1:30.5.", _parse_time, metavar="TIME")
    end: float | None = _option(None, str, "Stop before this time.", _parse_time, metavar="TIME")
    aligned: bool = _option(False, bool, "Add the points freed of head motion.")
    scheme: Scheme | None = _option(None, Path, "Add the measures that this scheme declares.", metavar="FILE")

    def __post_init__(self) -> None:
        if self.end is not None and self.end <= (self.start or 0):
            raise FacetrailError(f"the end, {self.end:g} s, must come after the start, {self.start or 0:g} s")
        if isinstance(self.scheme, str | Path):
            from facetrail.model.scheme import read_scheme

            object.__setattr__(self, "scheme", read_scheme(self.scheme))

    def scheme_for(self, own: Scheme) -> Scheme:
        """The scheme to measure by, given the model's own."""
        if self.scheme is None:
            return own
        if self.scheme.points != own.points:
            raise FacetrailError(f"scheme {self.scheme.name!r}: its points must be the model's, in the same order")
        return replace(self.scheme, normaliser=self.scheme.normaliser or own.normaliser)

"""What the landmarks are: their names, how they relate, and what is measured on them.

A scheme is also a file that users write (docs/scheme.md), and every model and project carries one.
"""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from facetrail.errors import FacetrailError
from facetrail.model.scheme_json import FACE87, FIELDS, VERSION, Indices, parse_scheme, read_json


@dataclass(frozen=True)
class Measure:
    """A place is the mean of one or more points."""

    kind: str  # distance between two places, height of the first above the second, or angle at the second of three
    places: tuple[Indices, ...]
    per: tuple[Indices, ...] = ()  # two places whose distance is the unit of length, if not the normaliser's

    def to_dict(self) -> dict[str, Any]:
        return {self.kind: self.places} | ({"per": self.per} if self.per else {})

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Measure:
        [kind] = content.keys() - {"per"}
        return cls(kind, content[kind], content.get("per", ()))


@dataclass(frozen=True)
class TrainingHints:
    """Training chooses those that are left empty."""

    anchors: Indices = ()  # the points from which a start is regressed
    levels: tuple[Indices, ...] = ()  # the points searched at the two coarser levels; the finest searches all


@dataclass(frozen=True)
class Head:
    """What pose is fitted to."""

    rigid: Indices = ()  # the points that expression does not move
    shape_3d: tuple[tuple[float, ...], ...] = ()  # facing the camera; x to the right, y down, z away from it


@dataclass(frozen=True)
class Eyes:
    lids: tuple[tuple[Indices, Indices], ...] = ()  # upper and lower edges, corner to corner, that training shuts
    blinks: tuple[str, ...] = ()  # the measures that fall in a blink: each eye's openness, per its width


@dataclass(frozen=True)
class Scheme:
    """The points and their topology, and the optional parts that build on them. Only `name` and `points` are needed."""

    name: str
    points: tuple[str, ...]
    curves: dict[str, Indices] = field(default_factory=dict)  # a closed curve repeats its first point
    mirror: Indices = ()  # the point that each one becomes in a mirror image
    normaliser: Indices = ()  # errors and measures are relative to the distance between these two points
    measures: dict[str, Measure] = field(default_factory=dict)
    hints: TrainingHints = TrainingHints()
    head: Head = Head()
    eyes: Eyes = Eyes()

    def __len__(self) -> int:
        return len(self.points)

    @property
    def anchors(self) -> Indices:
        return self.hints.anchors

    def to_dict(self) -> dict[str, Any]:
        """In JSON, the fields of the parts stand beside the scheme's own."""
        measures = {name: measure.to_dict() for name, measure in self.measures.items()}
        flat = vars(self) | vars(self.hints) | vars(self.head) | vars(self.eyes)
        flat |= {"version": VERSION, "curves": dict(self.curves), "measures": measures}
        return {key: flat[key] for key in FIELDS}

    @classmethod
    def from_dict(cls, content: Any, source: str | Path) -> Scheme:
        """Check everything, and turn points' names into numbers. `source` is the file that errors name."""
        try:
            flat = parse_scheme(content)
        except FacetrailError as error:
            raise FacetrailError(f"{source}: {error}") from None

        def part[Part: (TrainingHints, Head, Eyes)](kind: type[Part]) -> Part:
            return kind(**{each.name: flat.pop(each.name) for each in fields(kind)})

        hints, head, eyes = part(TrainingHints), part(Head), part(Eyes)
        measures = {name: Measure.from_dict(measure) for name, measure in flat.pop("measures").items()}
        return cls(**flat, measures=measures, hints=hints, head=head, eyes=eyes)


def read_scheme(path: str | Path) -> Scheme:
    """A scheme without a name takes the file's."""
    return Scheme.from_dict(read_json(Path(path)), path)


def face87() -> Scheme:
    return read_scheme(FACE87)

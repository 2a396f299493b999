"""What the landmarks are: their names, and how they relate."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from facetrail.errors import FacetrailError

Indices = tuple[int, ...]


@dataclass(frozen=True)
class Scheme:
    """Only `name` and `points` are needed; training chooses `anchors`, `normaliser` and `levels` if they are empty."""

    name: str
    points: tuple[str, ...]
    curves: dict[str, Indices] = field(default_factory=dict)  # the parts; a closed curve repeats its first point
    mirror: Indices = ()  # the point that each one becomes in a mirror image
    anchors: Indices = ()  # the points from which a start is regressed
    normaliser: Indices = ()  # errors are in percent of the distance between these two points
    levels: tuple[Indices, ...] = ()  # the points searched at the two coarser levels; the finest searches all
    lids: tuple[tuple[Indices, Indices], ...] = ()  # upper and lower edges, corner to corner, that training shuts

    def __len__(self) -> int:
        return len(self.points)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any], source: str | Path) -> "Scheme":
        """`source` is the file that errors name."""
        try:
            return cls(
                name=fields["name"],
                points=tuple(fields["points"]),
                curves={name: tuple(curve) for name, curve in fields.get("curves", {}).items()},
                mirror=tuple(fields.get("mirror", ())),
                anchors=tuple(fields.get("anchors", ())),
                normaliser=tuple(fields.get("normaliser", ())),
                levels=tuple(map(tuple, fields.get("levels", ()))),
                lids=tuple((tuple(upper), tuple(lower)) for upper, lower in fields.get("lids", ())),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise FacetrailError(f"{source}: not a scheme: {error}") from error


def read_scheme(path: Path) -> Scheme:
    return Scheme.from_dict(json.loads(path.read_bytes()), path)


def face87() -> Scheme:
    return read_scheme(Path(__file__).with_name("face87.json"))

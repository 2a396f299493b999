"""What the landmarks are: their names, how they relate, and what is measured on them.

A scheme is also a file that users write (docs/scheme.md), and every model and project carries one.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from facetrail.errors import FacetrailError

VERSION = 1
Indices = tuple[int, ...]

PLACES = {"distance": 2, "height": 2, "angle": 3}  # the kinds of measure, and how many places each takes
POSE = ("yaw", "pitch", "roll")
FLATTEST = 0.002  # the least volume of rigid points' scatter, against a ball's, that still gives a pose
ALIGNED = re.compile(r"aligned_[xy]_\d+")
OTHER_COLUMN = re.compile("|".join(["frame", "time", "face", "confidence", r"[xyc]_\d+", *POSE, ALIGNED.pattern]))


@dataclass(frozen=True)
class Measure:
    """A place is the mean of one or more points."""

    kind: str  # distance between two places, height of the first above the second, or angle at the second of three
    places: tuple[Indices, ...]
    per: tuple[Indices, ...] = ()  # two places whose distance is the unit of length, if not the normaliser's

    def to_dict(self) -> dict[str, Any]:
        return {self.kind: self.places} | ({"per": self.per} if self.per else {})


@dataclass(frozen=True)
class Scheme:
    """Only `name` and `points` are needed; training chooses `anchors`, `normaliser` and `levels` if they are empty."""

    name: str
    points: tuple[str, ...]
    curves: dict[str, Indices] = field(default_factory=dict)  # the parts; a closed curve repeats its first point
    mirror: Indices = ()  # the point that each one becomes in a mirror image
    anchors: Indices = ()  # the points from which a start is regressed
    normaliser: Indices = ()  # errors and measures are relative to the distance between these two points
    levels: tuple[Indices, ...] = ()  # the points searched at the two coarser levels; the finest searches all
    lids: tuple[tuple[Indices, Indices], ...] = ()  # upper and lower edges, corner to corner, that training shuts
    measures: dict[str, Measure] = field(default_factory=dict)
    blinks: tuple[str, ...] = ()  # the measures that fall in a blink: each eye's openness, per its width
    rigid: Indices = ()  # the points that expression does not move
    shape_3d: tuple[tuple[float, ...], ...] = ()  # facing the camera; x to the right, y down, z away from it

    def __len__(self) -> int:
        return len(self.points)

    def to_dict(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        measures = {name: measure.to_dict() for name, measure in self.measures.items()}
        return {"version": VERSION, **values, "curves": dict(self.curves), "measures": measures}

    @classmethod
    def from_dict(cls, fields: Any, source: str | Path) -> Scheme:
        """Check everything, and turn points' names into numbers. `source` is the file that errors name."""
        try:
            scheme = _parse(fields)
            _check_training_fields(scheme)
            _check_measure_fields(scheme)
        except FacetrailError as error:
            raise FacetrailError(f"{source}: {error}") from None
        return scheme


def read_scheme(path: str | Path) -> Scheme:
    """A scheme without a name takes the file's."""
    path = Path(path)
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats, parse_float=_number)
    except OSError as error:
        raise FacetrailError(f"{path}: cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise FacetrailError(f"{path}: not a scheme in JSON: {error}") from error
    return Scheme.from_dict({"name": path.stem} | content if isinstance(content, dict) else content, path)


def face87() -> Scheme:
    return read_scheme(Path(__file__).with_name("face87.json"))


def _number(text: str) -> float:
    """Programs without integers write point 3 as 3.0."""
    return int(number) if (number := float(text)).is_integer() else number


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would silently keep the last of two measures with one name."""
    if repeated := _repeated(key for key, _ in pairs):
        raise ValueError(f"{repeated[0]!r} is given twice")
    return dict(pairs)


def _extended(content: dict[str, Any]) -> dict[str, Any]:
    """The shipped scheme with these fields in place of its own, but with curves and measures added to its own."""
    own = dict(content)
    _require(own.pop("extends") == "face87", 'extends: only "face87" can be extended')
    base = face87().to_dict()
    added = {key: base[key] | own[key] for key in ("curves", "measures") if isinstance(own.get(key), dict)}
    return base | own | added


def _parse(content: Any) -> Scheme:
    if isinstance(content, dict) and "extends" in content:
        content = _extended(content)
    _require(isinstance(content, dict) and "points" in content, 'not a scheme: expected {"points": [names], ...}')
    given = {key: value for key, value in content.items() if value is not None}
    version = given.get("version", VERSION)
    _require(isinstance(version, int), f"version: expected a whole number, not {version!r:.40}")
    _require(version <= VERSION, f"this scheme has version {version}: upgrade facetrail to open it")
    _require_known(content, ["version", *(each.name for each in fields(Scheme))], "field")

    def each(key: str, parse: Callable[[Any, str], Any]) -> Any:
        return _list(given.get(key, ()), key, parse)

    names = each("points", _text)
    _require(bool(names), "points: name at least one")
    _require_distinct(names, "points")
    numbers = {name: number for number, name in enumerate(names)}

    def point(value: Any, where: str) -> int:
        if isinstance(value, str):
            _require_known([value], numbers, "point", where)
            return numbers[value]
        _require(
            isinstance(value, Integral) and not isinstance(value, bool) and 0 <= int(value) < len(names),
            f"{where}: {value!r:.40} is not a point: give its name, or its number from 0 to {len(names) - 1}",
        )
        return int(value)

    def points(value: Any, where: str) -> Indices:
        indices = _list(value, where, point)
        _require(bool(indices), f"{where}: name at least one point")
        return indices

    def place(value: Any, where: str) -> Indices:
        return points(value if isinstance(value, list | tuple) else [value], where)

    return Scheme(
        name=_text(given.get("name"), "name"),
        points=names,
        curves=_named(given.get("curves", {}), "curves", points),
        mirror=each("mirror", point),
        anchors=each("anchors", point),
        normaliser=each("normaliser", point),
        levels=each("levels", points),
        lids=each("lids", lambda edges, where: _list(edges, where, points, length=2)),
        measures=_named(given.get("measures", {}), "measures", lambda value, where: _measure(value, where, place)),
        blinks=each("blinks", _text),
        rigid=each("rigid", point),
        shape_3d=each("shape_3d", lambda row, where: _list(row, where, _coordinate, length=3)),
    )


def _measure(value: Any, where: str, place: Callable[[Any, str], Indices]) -> Measure:
    example = f'{where}: expected one of {", ".join(PLACES)}, as in {{"distance": [0, 1]}}'
    _require(isinstance(value, dict), example)
    _require_known(value, [*PLACES, "per"], "field", where)
    kinds = [kind for kind in PLACES if kind in value]
    _require(len(kinds) == 1, example)
    kind = kinds[0]
    _require(kind != "angle" or "per" not in value, f"{where}: an angle is in degrees and takes no 'per'")
    measure = Measure(
        kind,
        _list(value[kind], f"{where}: {kind}", place, length=PLACES[kind]),
        _list(value["per"], f"{where}: per", place, length=2) if "per" in value else (),
    )
    for places in measure.places, measure.per:
        _require(not _repeated(map(frozenset, places)), f"{where}: the same place is given twice")
    return measure


def _check_training_fields(scheme: Scheme) -> None:
    names, mirror = scheme.points, scheme.mirror
    _require(len(mirror) in (0, len(names)), f"mirror: expected one for each of {len(names)} points, not {len(mirror)}")
    for point, image in enumerate(mirror):
        _require(
            mirror[image] == point,
            f"mirror: {names[point]!r} becomes {names[image]!r}, which becomes {names[mirror[image]]!r} and not back",
        )
    _require(len(scheme.anchors) != 1, "anchors: give at least two points, or none")
    _require(len(scheme.normaliser) in (0, 2), f"normaliser: expected two points, not {len(scheme.normaliser)}")
    _require(len(scheme.levels) in (0, 2), "levels: expected two lists of points, the coarser first")
    for key in "anchors", "normaliser", "rigid":
        _require_distinct([names[point] for point in getattr(scheme, key)], key)
    for level in scheme.levels:
        _require_distinct([names[point] for point in level], "levels")
    for upper, lower in scheme.lids:
        _require(
            len(upper) == len(lower) > 2 and (upper[0], upper[-1]) == (lower[0], lower[-1]),
            "lids: the upper and lower edge must run between the same two corners, with equally many points between",
        )


def _check_measure_fields(scheme: Scheme) -> None:
    for name in scheme.measures:
        _require(name.isidentifier(), f"measures: {name!r} names a column: use letters, then also digits and _")
        _require(not OTHER_COLUMN.fullmatch(name), f"measures: the table has a column {name!r}: choose another name")
    _require_known(scheme.blinks, scheme.measures, "measure", "blinks")
    for name in scheme.blinks:
        measure = scheme.measures[name]
        _require(bool(measure.per), f"blinks: {name!r} must be a length per the eye's width: give it a 'per'")
    _require(
        not scheme.rigid or (bool(scheme.normaliser) and set(scheme.normaliser) <= set(scheme.rigid)),
        "rigid: give a normaliser too, with both its points among the rigid ones",
    )
    if scheme.shape_3d:
        count = len(scheme.shape_3d)
        _require(count == len(scheme), f"shape_3d: expected a row for each of {len(scheme)} points, not {count}")
        _require(
            _has_depth([scheme.shape_3d[point] for point in scheme.rigid]),
            "shape_3d: pose needs at least four rigid points that do not lie in one plane",
        )


def _has_depth(points: Sequence[Sequence[float]]) -> bool:
    if len(points) < 4:
        return False
    scatter = np.cov(np.transpose(points))
    return bool(np.linalg.det(scatter) > 2 * FLATTEST * (np.trace(scatter) / 3) ** 3)


def _list(value: Any, where: str, parse: Callable[[Any, str], Any], length: int | None = None) -> tuple[Any, ...]:
    _require(isinstance(value, list | tuple), f"{where}: expected a list, not {value!r:.40}")
    _require(length in (None, len(value)), f"{where}: expected a list of {length}, not of {len(value)}")
    return tuple(parse(item, where) for item in value)


def _named(value: Any, where: str, parse: Callable[[Any, str], Any]) -> dict[str, Any]:
    _require(isinstance(value, dict), f'{where}: expected {{"name": ..., ...}}, not {value!r:.40}')
    return {_text(name, where): parse(item, f"{where}: {name!r}") for name, item in value.items()}


def _text(value: Any, where: str) -> str:
    _require(isinstance(value, str) and bool(value.strip()), f"{where}: expected a name in quotes, not {value!r:.40}")
    return str(value)


def _coordinate(value: Any, where: str) -> float:
    _require(isinstance(value, int | float) and abs(value) < 1e9, f"{where}: {value!r:.40} is not a coordinate")
    return float(value)


def _repeated(items: Iterable[Any]) -> list[Any]:
    return [item for item, count in Counter(items).items() if count > 1]


def _require_distinct(names: Iterable[str], where: str) -> None:
    if repeated := _repeated(names):
        raise FacetrailError(f"{where}: {repeated[0]!r} is given twice")


def _require_known(names: Iterable[str], known: Collection[str], noun: str, where: str = "") -> None:
    for name in names:
        if name not in known:
            hint = "".join(f": did you mean {match!r}?" for match in get_close_matches(name, list(known), n=1))
            raise FacetrailError(f"{where and where + ': '}there is no {noun} {name!r}{hint}")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise FacetrailError(message)

"""Reading and checking a scheme's JSON, which docs/scheme.md describes."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from facetrail.errors import FacetrailError, reporting

VERSION = 1
FIELDS = (
    *("version", "name", "points", "curves", "mirror", "anchors", "normaliser", "levels"),
    *("lids", "measures", "blinks", "rigid", "shape_3d"),
)
FACE87 = Path(__file__).with_name("face87.json")
Indices = tuple[int, ...]

PLACES = {"distance": 2, "height": 2, "angle": 3}  # the kinds of measure, and how many places each takes
POSE = ("yaw", "pitch", "roll")
FLATTEST = 0.002  # the least volume of rigid points' scatter, against a ball's, that still gives a pose
ALIGNED = re.compile(r"aligned_[xy]_\d+")
OTHER_COLUMN = re.compile("|".join(["frame", "time", "face", "confidence", r"[xyc]_\d+", *POSE, ALIGNED.pattern]))


def read_json(path: Path) -> Any:
    """The file's content, with the file's name as the scheme's unless it gives one."""
    try:
        with reporting(path, "read"):
            content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats, parse_float=_number)
    except (ValueError, RecursionError) as error:
        raise FacetrailError(f"{path}: not a scheme in JSON: {error}") from error
    return {"name": path.stem} | content if isinstance(content, dict) else content


def parse_scheme(content: Any) -> dict[str, Any]:
    """Every field but the version, checked, with points as numbers and lists as tuples."""
    scheme = _parse(content)
    _check_topology(scheme)
    _check_hints(scheme)
    _check_measures(scheme)
    _check_eyes(scheme)
    _check_head(scheme)
    return scheme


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
    base = _parse(read_json(FACE87))
    added = {key: base[key] | own[key] for key in ("curves", "measures") if isinstance(own.get(key), dict)}
    return base | own | added


def _parse(content: Any) -> dict[str, Any]:
    if isinstance(content, dict) and "extends" in content:
        content = _extended(content)
    _require(isinstance(content, dict) and "points" in content, 'not a scheme: expected {"points": [names], ...}')
    given = {key: value for key, value in content.items() if value is not None}
    version = given.get("version", VERSION)
    _require(isinstance(version, int), f"version: expected a whole number, not {version!r:.40}")
    _require(version <= VERSION, f"this scheme has version {version}: upgrade facetrail to open it")
    _require_known(content, FIELDS, "field")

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

    return {
        "name": _text(given.get("name"), "name"),
        "points": names,
        "curves": _named(given.get("curves", {}), "curves", points),
        "mirror": each("mirror", point),
        "anchors": each("anchors", point),
        "normaliser": each("normaliser", point),
        "levels": each("levels", points),
        "lids": each("lids", lambda edges, where: _list(edges, where, points, length=2)),
        "measures": _named(given.get("measures", {}), "measures", lambda value, where: _measure(value, where, place)),
        "blinks": each("blinks", _text),
        "rigid": each("rigid", point),
        "shape_3d": each("shape_3d", lambda row, where: _list(row, where, _coordinate, length=3)),
    }


def _measure(value: Any, where: str, place: Callable[[Any, str], Indices]) -> dict[str, Any]:
    example = f'{where}: expected one of {", ".join(PLACES)}, as in {{"distance": [0, 1]}}'
    _require(isinstance(value, dict), example)
    _require_known(value, [*PLACES, "per"], "field", where)
    kinds = [kind for kind in PLACES if kind in value]
    _require(len(kinds) == 1, example)
    kind = kinds[0]
    _require(kind != "angle" or "per" not in value, f"{where}: an angle is in degrees and takes no 'per'")
    lengths = {kind: PLACES[kind], "per": 2}
    measure = {key: _list(value[key], f"{where}: {key}", place, length=lengths[key]) for key in value}
    for places in measure.values():
        _require(not _repeated(map(frozenset, places)), f"{where}: the same place is given twice")
    return measure


def _check_topology(scheme: dict[str, Any]) -> None:
    names, mirror, normaliser = scheme["points"], scheme["mirror"], scheme["normaliser"]
    _require(len(mirror) in (0, len(names)), f"mirror: expected one for each of {len(names)} points, not {len(mirror)}")
    for point, image in enumerate(mirror):
        _require(
            mirror[image] == point,
            f"mirror: {names[point]!r} becomes {names[image]!r}, which becomes {names[mirror[image]]!r} and not back",
        )
    _require(len(normaliser) in (0, 2), f"normaliser: expected two points, not {len(normaliser)}")
    _require_distinct([names[point] for point in normaliser], "normaliser")


def _check_hints(scheme: dict[str, Any]) -> None:
    _require(len(scheme["anchors"]) != 1, "anchors: give at least two points, or none")
    _require_distinct([scheme["points"][point] for point in scheme["anchors"]], "anchors")
    _require(len(scheme["levels"]) in (0, 2), "levels: expected two lists of points, the coarser first")
    for level in scheme["levels"]:
        _require_distinct([scheme["points"][point] for point in level], "levels")


def _check_measures(scheme: dict[str, Any]) -> None:
    for name in scheme["measures"]:
        _require(name.isidentifier(), f"measures: {name!r} names a column: use letters, then also digits and _")
        _require(not OTHER_COLUMN.fullmatch(name), f"measures: the table has a column {name!r}: choose another name")


def _check_eyes(scheme: dict[str, Any]) -> None:
    for upper, lower in scheme["lids"]:
        _require(
            len(upper) == len(lower) > 2 and (upper[0], upper[-1]) == (lower[0], lower[-1]),
            "lids: the upper and lower edge must run between the same two corners, with equally many points between",
        )
    _require_known(scheme["blinks"], scheme["measures"], "measure", "blinks")
    for name in scheme["blinks"]:
        measure = scheme["measures"][name]
        _require("per" in measure, f"blinks: {name!r} must be a length per the eye's width: give it a 'per'")


def _check_head(scheme: dict[str, Any]) -> None:
    names, normaliser, rigid, shape = scheme["points"], scheme["normaliser"], scheme["rigid"], scheme["shape_3d"]
    _require_distinct([names[point] for point in rigid], "rigid")
    _require(
        not rigid or (bool(normaliser) and set(normaliser) <= set(rigid)),
        "rigid: give a normaliser too, with both its points among the rigid ones",
    )
    if shape:
        _require(
            len(shape) == len(names), f"shape_3d: expected a row for each of {len(names)} points, not {len(shape)}"
        )
        _require(
            _has_depth([shape[point] for point in rigid]),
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

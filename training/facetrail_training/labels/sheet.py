"""A sheet: the small file in which a project keeps one picture's labels."""

import json
import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetrail.atomic import replacing
from facetrail.errors import FacetrailError
from facetrail.model.face import Box, Points
from facetrail.model.scheme import Scheme

VERSION = 1
DECIMALS = 3


class Standing(StrEnum):
    PREDICTED = "predicted"  # no person has touched it, so a newer model may fit it again
    EDITED = "edited"
    ACCEPTED = "accepted"  # only these train


@dataclass(frozen=True, eq=False)
class SheetFace:
    """`points` is NaN where not placed. `pinned` and `hidden` are (n,), and a person's word.

    `confidence`, (n,), is from the last fit, and `model` is the digest of the model that predicted the face.
    """

    points: Points
    pinned: NDArray[np.bool_]
    hidden: NDArray[np.bool_]
    confidence: NDArray[np.float64]
    standing: Standing
    model: str = ""

    @classmethod
    def at(cls, points: Points, standing: Standing) -> SheetFace:
        count = len(points)
        return cls(points, np.zeros(count, bool), np.zeros(count, bool), np.ones(count), standing)

    @property
    def accepted(self) -> bool:
        return self.standing is Standing.ACCEPTED

    @property
    def placed(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.points[:, 0])


@dataclass(frozen=True, eq=False)
class Sheet:
    """`picture` names a file in the project's pictures, and `title` is what people know it by.

    `faces` is None until something is said about the picture; empty means that a person saw no face in it.
    `video` and `frame` say where a frame came from. `ignore` and `exhaustive` are as in `LabelledPicture`.
    """

    picture: str
    title: str
    faces: tuple[SheetFace, ...] | None = None
    video: str | None = None
    frame: int | None = None
    ignore: tuple[Box, ...] = ()
    exhaustive: bool = True

    @property
    def key(self) -> str:
        """The picture's identity in its project, whatever else is added or removed."""
        return self.picture.rpartition(".")[0]


def read_versioned(path: Path) -> dict[str, Any]:
    """The fields of one of a project's JSON files."""
    try:
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise FacetrailError(f"{path}: cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise FacetrailError(f"{path}: is damaged, or has a merge conflict: {error}") from error
    if not isinstance(fields, dict) or not isinstance(fields.get("version"), int):
        raise FacetrailError(f"{path}: is not a file of a facetrail project: its version is not a whole number")
    if fields["version"] > VERSION:
        raise FacetrailError(f"{path}: was written by a newer facetrail (format {fields['version']}); please upgrade")
    return fields


def write_json(path: Path, fields: dict[str, Any]) -> None:
    """Indented, but with each innermost list on one line, so that git shows a moved point as one changed line."""
    text = json.dumps(fields, indent=1, allow_nan=False)
    text = re.sub(r"\[\n[^\[\]{}]*\n *\]", lambda found: json.dumps(json.loads(found[0])), text)
    with replacing(path) as partial:
        partial.write_bytes(text.encode() + b"\n")


def read_sheet(path: Path, scheme: Scheme) -> Sheet:
    fields = read_versioned(path)
    index_of = {name: index for index, name in enumerate(scheme.points)}
    try:
        faces, frame = fields["faces"], fields.get("frame")
        sheet = Sheet(
            picture=fields["picture"],
            title=str(fields["title"]),
            faces=None if faces is None else tuple(_read_face(face, index_of) for face in faces),
            video=fields.get("video"),
            frame=None if frame is None else int(frame),
            ignore=tuple((float(x), float(y), float(w), float(h)) for x, y, w, h in fields.get("ignore", ())),
            exhaustive=bool(fields.get("exhaustive", True)),
        )
        if sheet.key != path.stem or PureWindowsPath(sheet.picture).name != sheet.picture:
            raise ValueError(f"it is for the picture {sheet.picture!r}, whose name it must share")
    except KeyError as error:
        raise FacetrailError(f"{path}: is damaged: {error} is missing") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise FacetrailError(f"{path}: cannot be used: {error}") from error
    return sheet


def write_sheet(path: Path, sheet: Sheet, scheme: Scheme) -> None:
    fields: dict[str, Any] = {"version": VERSION, "picture": sheet.picture, "title": sheet.title}
    if sheet.video is not None:
        fields |= {"video": sheet.video, "frame": sheet.frame}
    if sheet.ignore or not sheet.exhaustive:
        fields |= {"ignore": np.array(sheet.ignore, float).tolist(), "exhaustive": bool(sheet.exhaustive)}
    fields["faces"] = None if sheet.faces is None else [_face_fields(face, scheme) for face in sheet.faces]
    write_json(path, fields)


def _read_face(fields: dict[str, Any], index_of: dict[str, int]) -> SheetFace:
    def indices(names: Any) -> list[int]:
        try:
            return [index_of[name] for name in names]
        except KeyError as error:
            raise ValueError(f"the project's scheme has no point {error}") from None

    face = SheetFace.at(np.full((len(index_of), 2), np.nan), Standing(fields["standing"]))
    if points := fields["points"]:
        values = np.array(list(points.values()), float)
        if values.shape != (len(points), 3) or not np.isfinite(values).all():
            raise ValueError("each point must be three numbers: x, y and confidence")
        placed = np.array(indices(points))
        face.points[placed], face.confidence[placed] = values[:, :2], values[:, 2]
    face.pinned[indices(fields["pinned"])] = True
    face.hidden[indices(fields["hidden"])] = True
    model = str(fields.get("model", ""))
    return SheetFace(face.points, face.pinned & face.placed, face.hidden, face.confidence, face.standing, model)


def _face_fields(face: SheetFace, scheme: Scheme) -> dict[str, Any]:
    # Points go by name, so that reordering or extending the scheme cannot shift a label onto another point.
    rows = np.column_stack([face.points, face.confidence]).round(DECIMALS).tolist()
    return {
        "standing": face.standing.value,
        **({"model": face.model} if face.standing is Standing.PREDICTED else {}),
        "pinned": [scheme.points[index] for index in np.flatnonzero(face.pinned)],
        "hidden": [scheme.points[index] for index in np.flatnonzero(face.hidden)],
        "points": {scheme.points[index]: rows[index] for index in np.flatnonzero(face.placed)},
    }

"""A project: a folder with a scheme, the pictures' own pixels, and a small file of labels for each, its annotation."""

import hashlib
import json
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facetrail.atomic import replacing
from facetrail.errors import FacetrailError, reporting
from facetrail.model.face import Box, Image, Points
from facetrail.model.scheme import Scheme, read_scheme
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels, bounding_box
from facetrail_training.labels.pictures import encode_png

VERSION = 1
DECIMALS = 3
MARKER = "facetrail-project.json"
LOCK = ".lock"
GITIGNORE = ".gitignore"
HASH_DIGITS = 12
VIDEO_SAMPLE_BYTES = 1 << 20


class Status(StrEnum):
    PREDICTED = "predicted"  # no person has touched it, so a newer model may fit it again
    EDITED = "edited"
    ACCEPTED = "accepted"  # only these train


@dataclass(frozen=True, eq=False)
class AnnotatedFace:
    """`points` is NaN where not placed. `pinned` and `hidden` are (n,), and a person's word.

    `confidence`, (n,), is from the last fit, and `model` is the digest of the model that predicted the face.
    """

    points: Points
    pinned: NDArray[np.bool_]
    hidden: NDArray[np.bool_]
    confidence: NDArray[np.float64]
    status: Status
    model: str = ""

    @classmethod
    def at(cls, points: Points, status: Status) -> AnnotatedFace:
        count = len(points)
        return cls(points, np.zeros(count, bool), np.zeros(count, bool), np.ones(count), status)

    @property
    def accepted(self) -> bool:
        return self.status is Status.ACCEPTED

    @property
    def placed(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.points[:, 0])


@dataclass(frozen=True, eq=False)
class Annotation:
    """`picture` names a file in the project's pictures, and `title` is what people know it by.

    `faces` is None until something is said about the picture; empty means that a person saw no face in it.
    `video` and `frame` say where a frame came from. `ignore` and `exhaustive` are as in `LabelledPicture`.
    """

    picture: str
    title: str
    faces: tuple[AnnotatedFace, ...] | None = None
    video: str | None = None
    frame: int | None = None
    ignore: tuple[Box, ...] = ()
    exhaustive: bool = True

    @property
    def key(self) -> str:
        """The picture's identity in its project, whatever else is added or removed."""
        return self.picture.rpartition(".")[0]


def is_project(path: Path) -> bool:
    return (path / MARKER).is_file()


class Project:
    """Nothing but the scheme is held in memory: each method reads or writes the folder, atomically."""

    def __init__(self, folder: Path) -> None:
        if not is_project(folder):
            raise FacetrailError(f"{folder}: is not a facetrail project: it has no {MARKER}")
        self.folder = folder.resolve()
        read_versioned(folder / MARKER)
        self.scheme = read_scheme(folder / "scheme.json")
        self.model_path = self.folder / "model.npz"
        self._writing = threading.RLock()

    @classmethod
    def create(cls, folder: Path, scheme: Scheme) -> Project:
        with reporting(folder, "written"):
            _require_empty(folder)
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / GITIGNORE).open("a") as file:
                file.write(f"\n{LOCK}\n.*.partial\nremoved/\n")
        write_json(folder / "scheme.json", scheme.to_dict())
        write_json(folder / MARKER, {"version": VERSION, "videos": {}})
        return cls(folder)

    def keys(self) -> list[str]:
        return sorted((path.stem for path in self.folder.glob("labels/[!.]*.json")), key=natural_order)

    def __contains__(self, key: str) -> bool:
        return self._annotation_path(key).exists()

    def read(self, key: str) -> Annotation:
        return read_annotation(self._annotation_path(key), self.scheme)

    def picture_path(self, annotation: Annotation) -> Path:
        return self.folder / "pictures" / annotation.picture

    def write(self, annotation: Annotation, pixels: Image | None = None) -> None:
        """`pixels`, RGB, are stored first if the project lacks the picture: no annotation is ever without it."""
        picture, removed = self.picture_path(annotation), self.folder / "removed" / annotation.picture
        with reporting(self.folder, "written"):
            for part in ("pictures", "labels"):  # git does not keep empty folders
                (self.folder / part).mkdir(exist_ok=True)
            if not picture.exists() and removed.exists():
                removed.replace(picture)
            if not picture.exists() and pixels is not None:
                with replacing(picture) as partial:
                    partial.write_bytes(encode_png(pixels))
        with self._writing:
            write_annotation(self._annotation_path(annotation.key), annotation, self.scheme)

    def add(self, annotation: Annotation, pixels: Image | None = None) -> bool:
        """Write an annotation unless the picture already has one, even from another thread. True if it was written."""
        with self._writing:
            if annotation.key in self:
                return False
            self.write(annotation, pixels)
            return True

    def remove(self, annotation: Annotation) -> None:
        """Move a picture and its annotation to `removed/`, from where `write` takes the picture back."""
        with reporting(self.folder, "written"):
            (self.folder / "removed").mkdir(exist_ok=True)
            for path in (self._annotation_path(annotation.key), self.picture_path(annotation)):
                if path.exists():
                    path.replace(self.folder / "removed" / path.name)

    def copy_photo(self, path: Path) -> Annotation:
        """Copy a photo in, byte for byte, and return a blank annotation for it, which is not yet written."""
        with reporting(path, "read"):
            content = path.read_bytes()
        annotation = Annotation(make_key(path.stem, content) + (path.suffix.lower() or ".png"), path.name)
        picture = self.picture_path(annotation)
        if not picture.exists():
            with replacing(picture) as partial:
                picture.parent.mkdir(exist_ok=True)
                partial.write_bytes(content)
        return annotation

    def videos(self) -> dict[str, Path]:
        """Where each video is, by key. Videos stay outside the project, so one may be missing."""
        found = {}
        try:
            for key, places in read_versioned(self.folder / MARKER)["videos"].items():
                paths = [self.folder / place for place in places]
                found[key] = next((path for path in paths if path.is_file()), paths[-1])
        except (AttributeError, LookupError, OSError, TypeError) as error:
            raise FacetrailError(f"{self.folder / MARKER}: its list of videos is damaged") from error
        return found

    def add_video(self, path: Path) -> str:
        """Remember a video and return its key. Adding one that was moved or renamed finds its frames again."""
        path = path.resolve()
        key = video_key(path)
        key = next((known for known in self.videos() if digest_of(known) == digest_of(key)), key)
        # The relative path finds it if both are moved together, the absolute one if the project moves alone.
        places = [Path(os.path.relpath(path, self.folder))] if path.drive == self.folder.drive else []
        fields = read_versioned(self.folder / MARKER)
        fields["videos"][key] = [place.as_posix() for place in [*places, path]]
        write_json(self.folder / MARKER, fields)
        return key

    def remove_video(self, key: str) -> None:
        fields = read_versioned(self.folder / MARKER)
        fields["videos"].pop(key, None)
        write_json(self.folder / MARKER, fields)

    def _annotation_path(self, key: str) -> Path:
        return self.folder / "labels" / f"{key}.json"


def make_key(name: str, content: bytes) -> str:
    """A file name that every system and git take unchanged, and that other content does not share."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).lower()[:60]
    return f"{plain}-{hashlib.sha256(content).hexdigest()[:HASH_DIGITS]}"


def digest_of(key: str) -> str:
    """The part of a photo's or video's key that stands for its content."""
    return key[-HASH_DIGITS:]


def video_key(path: Path) -> str:
    """From the file's size and both its ends, since hours of footage take too long to hash."""
    with reporting(path, "read"), path.open("rb") as file:
        head, size = file.read(VIDEO_SAMPLE_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - VIDEO_SAMPLE_BYTES))
        return make_key(path.stem, head + file.read() + str(size).encode())


def frame_annotation(video: str, name: str, frame: int) -> Annotation:
    """A blank annotation for a frame of the video with this key and file name."""
    return Annotation(f"{video}-{frame:07d}.png", f"{name} #{frame}", video=video, frame=frame)


def natural_order(key: str) -> list[str | int]:
    """Sorts `photo2` before `photo10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", key))]


def read_versioned(path: Path) -> dict[str, Any]:
    """The fields of one of a project's JSON files."""
    try:
        with reporting(path, "read"):
            fields = json.loads(path.read_bytes())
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


def read_annotation(path: Path, scheme: Scheme) -> Annotation:
    fields = read_versioned(path)
    index_of = {name: index for index, name in enumerate(scheme.points)}
    try:
        faces, frame = fields["faces"], fields.get("frame")
        annotation = Annotation(
            picture=fields["picture"],
            title=str(fields["title"]),
            faces=None if faces is None else tuple(_read_face(face, index_of) for face in faces),
            video=fields.get("video"),
            frame=None if frame is None else int(frame),
            ignore=tuple((float(x), float(y), float(w), float(h)) for x, y, w, h in fields.get("ignore", ())),
            exhaustive=bool(fields.get("exhaustive", True)),
        )
        if annotation.key != path.stem or PureWindowsPath(annotation.picture).name != annotation.picture:
            raise ValueError(f"it is for the picture {annotation.picture!r}, whose name it must share")
    except KeyError as error:
        raise FacetrailError(f"{path}: is damaged: {error} is missing") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise FacetrailError(f"{path}: cannot be used: {error}") from error
    return annotation


def write_annotation(path: Path, annotation: Annotation, scheme: Scheme) -> None:
    fields: dict[str, Any] = {"version": VERSION, "picture": annotation.picture, "title": annotation.title}
    if annotation.video is not None:
        fields |= {"video": annotation.video, "frame": annotation.frame}
    if annotation.ignore or not annotation.exhaustive:
        fields |= {"ignore": np.array(annotation.ignore, float).tolist(), "exhaustive": bool(annotation.exhaustive)}
    fields["faces"] = None if annotation.faces is None else [_face_fields(face, scheme) for face in annotation.faces]
    write_json(path, fields)


def _read_face(fields: dict[str, Any], index_of: dict[str, int]) -> AnnotatedFace:
    def indices(names: Any) -> list[int]:
        try:
            return [index_of[name] for name in names]
        except KeyError as error:
            raise ValueError(f"the project's scheme has no point {error}") from None

    face = AnnotatedFace.at(np.full((len(index_of), 2), np.nan), Status(fields["standing"]))
    if points := fields["points"]:
        values = np.array(list(points.values()), float)
        if values.shape != (len(points), 3) or not np.isfinite(values).all():
            raise ValueError("each point must be three numbers: x, y and confidence")
        placed = np.array(indices(points))
        face.points[placed], face.confidence[placed] = values[:, :2], values[:, 2]
    face.pinned[indices(fields["pinned"])] = True
    face.hidden[indices(fields["hidden"])] = True
    model = str(fields.get("model", ""))
    return AnnotatedFace(face.points, face.pinned & face.placed, face.hidden, face.confidence, face.status, model)


def _face_fields(face: AnnotatedFace, scheme: Scheme) -> dict[str, Any]:
    # Points go by name, so that reordering or extending the scheme cannot shift a label onto another point.
    rows = np.column_stack([face.points, face.confidence]).round(DECIMALS).tolist()
    return {
        "standing": face.status.value,
        **({"model": face.model} if face.status is Status.PREDICTED else {}),
        "pinned": [scheme.points[index] for index in np.flatnonzero(face.pinned)],
        "hidden": [scheme.points[index] for index in np.flatnonzero(face.hidden)],
        "points": {scheme.points[index]: rows[index] for index in np.flatnonzero(face.placed)},
    }


def read_project(path: Path) -> Labels:
    """The accepted faces. Other faces in their pictures become regions to ignore, so they never train as background."""
    project = Project(path)
    pictures = []
    for annotation in map(project.read, project.keys()):
        if annotation.faces is None:
            continue
        accepted = tuple(LabelledFace(face.points, face.hidden) for face in annotation.faces if face.accepted)
        others = tuple(
            bounding_box(face.points) for face in annotation.faces if not face.accepted and face.placed.any()
        )
        if accepted or not annotation.faces:
            ignore = annotation.ignore + others
            pictures.append(LabelledPicture(project.picture_path(annotation), accepted, ignore, annotation.exhaustive))
    return Labels(project.scheme, tuple(pictures))


def write_project(labels: Labels, path: Path) -> None:
    """Make a new project, whole or not at all, in which every face of `labels` is accepted."""
    with reporting(path, "written"):
        _require_empty(path)
        with filling(path) as partial:
            if (path / GITIGNORE).is_file():  # our lines are added to the user's own
                (path / GITIGNORE).copy_into(partial)
            project = Project.create(partial, labels.scheme)
            for picture in labels.pictures:
                _import_picture(project, picture)


def _import_picture(project: Project, picture: LabelledPicture) -> None:
    annotation = project.copy_photo(picture.path)
    if not (picture.faces or picture.ignore or picture.exhaustive):  # not labelled yet, so its annotation stays blank
        project.add(annotation)
        return
    if annotation.key in project:  # the same photo, listed once for each of its faces
        annotation = project.read(annotation.key)
    faces = tuple(
        replace(AnnotatedFace.at(np.asarray(face.points, float), Status.ACCEPTED), hidden=face.hidden)
        for face in picture.faces
    )
    project.write(
        replace(
            annotation,
            faces=(annotation.faces or ()) + faces,
            ignore=annotation.ignore + picture.ignore,
            exhaustive=annotation.exhaustive and picture.exhaustive,
        )
    )


def _require_empty(folder: Path) -> None:
    if has_content(folder):
        raise FacetrailError(f"{folder}: is not empty; a new project needs a new or empty folder")


def files_under(folder: Path, *suffixes: str) -> list[Path]:
    """At any depth, in order. Hidden files, such as those in `.git` or the `._NAME` of macOS, count for nothing."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in suffixes and path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def has_content(folder: Path) -> bool:
    return folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir())


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose content goes to `folder` only if the block succeeds: half would pass for all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", folder if folder.exists() else folder.parent) as hidden:
        partial = Path(hidden, "labels")  # the temporary folder itself is closed to other users
        partial.mkdir()
        yield partial
        if folder.exists():
            for path in list(partial.iterdir()):
                path.replace(folder / path.name)
        else:
            partial.rename(folder)

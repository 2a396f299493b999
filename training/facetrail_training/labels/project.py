"""A project: a folder with a scheme, the pictures' own pixels, and a sheet of labels for each picture."""

import hashlib
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from facetrail.atomic import replacing
from facetrail.errors import FacetrailError
from facetrail.model.face import Box, Image, Points
from facetrail.model.scheme import Scheme, read_scheme
from facetrail_training.labels.folders import filling, has_content
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels
from facetrail_training.labels.sheet import (
    VERSION,
    Sheet,
    SheetFace,
    Standing,
    read_sheet,
    read_versioned,
    write_json,
    write_sheet,
)

MARKER = "facetrail-project.json"
LOCK = ".lock"
GITIGNORE = ".gitignore"
HASH_DIGITS = 12
VIDEO_SAMPLE_BYTES = 1 << 20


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
        with _reporting(folder):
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
        return self._sheet_path(key).exists()

    def read(self, key: str) -> Sheet:
        return read_sheet(self._sheet_path(key), self.scheme)

    def picture_path(self, sheet: Sheet) -> Path:
        return self.folder / "pictures" / sheet.picture

    def write(self, sheet: Sheet, pixels: Image | None = None) -> None:
        """`pixels`, RGB, are stored first if the project lacks the picture: no sheet is ever without its picture."""
        picture, removed = self.picture_path(sheet), self.folder / "removed" / sheet.picture
        with _reporting(self.folder):
            for part in ("pictures", "labels"):  # git does not keep empty folders
                (self.folder / part).mkdir(exist_ok=True)
            if not picture.exists() and removed.exists():
                removed.replace(picture)
            if not picture.exists() and pixels is not None:
                with replacing(picture) as partial:
                    partial.write_bytes(cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes())
        with self._writing:
            write_sheet(self._sheet_path(sheet.key), sheet, self.scheme)

    def add(self, sheet: Sheet, pixels: Image | None = None) -> bool:
        """Write a sheet unless the picture already has one, even from another thread. True if it was written."""
        with self._writing:
            if sheet.key in self:
                return False
            self.write(sheet, pixels)
            return True

    def remove(self, sheet: Sheet) -> None:
        """Move a picture and its sheet to `removed/`, from where `write` takes the picture back."""
        with _reporting(self.folder):
            (self.folder / "removed").mkdir(exist_ok=True)
            for path in (self._sheet_path(sheet.key), self.picture_path(sheet)):
                if path.exists():
                    path.replace(self.folder / "removed" / path.name)

    def copy_photo(self, path: Path) -> Sheet:
        """Copy a photo in, byte for byte, and return a blank sheet for it, which is not yet written."""
        with _reporting(path):
            content = path.read_bytes()
        sheet = Sheet(make_key(path.stem, content) + (path.suffix.lower() or ".png"), path.name)
        picture = self.picture_path(sheet)
        if not picture.exists():
            with replacing(picture) as partial:
                picture.parent.mkdir(exist_ok=True)
                partial.write_bytes(content)
        return sheet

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

    def _sheet_path(self, key: str) -> Path:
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
    with _reporting(path), path.open("rb") as file:
        head, size = file.read(VIDEO_SAMPLE_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - VIDEO_SAMPLE_BYTES))
        return make_key(path.stem, head + file.read() + str(size).encode())


def frame_sheet(video: str, name: str, frame: int) -> Sheet:
    """A blank sheet for a frame of the video with this key and file name."""
    return Sheet(f"{video}-{frame:07d}.png", f"{name} #{frame}", video=video, frame=frame)


def natural_order(key: str) -> list[str | int]:
    """Sorts `photo2` before `photo10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", key))]


def read_project(path: Path) -> Labels:
    """The accepted faces. Other faces in their pictures become regions to ignore, so they never train as background."""
    project = Project(path)
    pictures = []
    for sheet in map(project.read, project.keys()):
        if sheet.faces is None:
            continue
        accepted = tuple(LabelledFace(face.points, face.hidden) for face in sheet.faces if face.accepted)
        others = tuple(_region(face.points) for face in sheet.faces if not face.accepted and face.placed.any())
        if accepted or not sheet.faces:
            pictures.append(
                LabelledPicture(project.picture_path(sheet), accepted, sheet.ignore + others, sheet.exhaustive)
            )
    return Labels(project.scheme, tuple(pictures))


def write_project(labels: Labels, path: Path) -> None:
    """Make a new project, whole or not at all, in which every face of `labels` is accepted."""
    with _reporting(path):
        _require_empty(path)
        with filling(path) as partial:
            if (path / GITIGNORE).is_file():  # our lines are added to the user's own
                shutil.copyfile(path / GITIGNORE, partial / GITIGNORE)
            project = Project.create(partial, labels.scheme)
            for picture in labels.pictures:
                _import_picture(project, picture)


def _import_picture(project: Project, picture: LabelledPicture) -> None:
    sheet = project.copy_photo(picture.path)
    if not (picture.faces or picture.ignore or picture.exhaustive):  # not labelled yet, so its sheet stays blank
        project.add(sheet)
        return
    if sheet.key in project:  # the same photo, listed once for each of its faces
        sheet = project.read(sheet.key)
    faces = tuple(
        replace(SheetFace.at(np.asarray(face.points, float), Standing.ACCEPTED), hidden=face.hidden)
        for face in picture.faces
    )
    project.write(
        replace(
            sheet,
            faces=(sheet.faces or ()) + faces,
            ignore=sheet.ignore + picture.ignore,
            exhaustive=sheet.exhaustive and picture.exhaustive,
        )
    )


def _region(points: Points) -> Box:
    low, high = np.fmin.reduce(points), np.fmax.reduce(points)
    (x, y), (width, height) = low.tolist(), (high - low).tolist()
    return x, y, width, height


def _require_empty(folder: Path) -> None:
    if has_content(folder):
        raise FacetrailError(f"{folder}: is not empty; a new project needs a new or empty folder")


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FacetrailError(f"{path}: {error.strerror or error}") from error

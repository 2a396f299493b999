"""The record, `clip.json`, which says how the files beside it were made."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from facetrail.atomic import replacing
from facetrail.errors import FacetrailError, reporting
from facetrail.model.scheme import Scheme

FORMAT = "facetrail-tracks"
FORMAT_VERSION = 1

# What stands between a clip's name and the suffix in the names of its outputs, as in clip.overlay.mp4.
OUTPUT_TAG = re.compile(r"\.(overlay|events|faces|report|openface|face\d+)$")

_END_BYTES, _MIDDLE_BYTES, _MIDDLE_PARTS = 1 << 16, 1 << 14, 16


@cache
def release() -> str:
    from importlib.metadata import version

    return version("facetrail")


@dataclass(frozen=True)
class Source:
    """A video as it was when it was tracked.

    `relative` leads to it from the record's folder, and so holds when the two move together.
    `sample` is a hash of its two ends followed by a hash of parts between them, which records of 0.1.0 lack.
    Hashing it all would take as long as tracking it.
    """

    path: str
    relative: str
    bytes: int
    modified_ns: int
    sample: str

    @classmethod
    def of(cls, path: Path, folder: Path | None = None) -> Source:
        """`folder` is the record's, by default the video's own."""
        with reporting(path, "read"), path.open("rb") as file:
            status = os.fstat(file.fileno())

            def digest(starts: Iterable[int], length: int) -> str:
                parts = (file.read(length) for _ in map(file.seek, starts))
                return hashlib.sha256(b"".join(parts)).hexdigest()

            sample = digest([0, max(0, status.st_size - _END_BYTES)], _END_BYTES)
            sample += digest((status.st_size * k // _MIDDLE_PARTS for k in range(_MIDDLE_PARTS)), _MIDDLE_BYTES)
        path = located(path)
        return cls(str(path), _relative(path, folder or path.parent), status.st_size, status.st_mtime_ns, sample)

    def has_content_of(self, other: Source) -> bool:
        return self.bytes == other.bytes and (
            self.sample.startswith(other.sample) or other.sample.startswith(self.sample)
        )

    def is_at(self, path: Path) -> bool:
        with suppress(FacetrailError):
            return path.is_file() and self.has_content_of(Source.of(path))
        return False

    def is_same(self, now: Source) -> bool:
        """Whether `now` is this video, in its place or moved. A copy beside the original is another input."""
        in_place = now.path == self.path or now.relative == self.relative
        return self.has_content_of(now) and (in_place or not self.is_at(Path(self.path)))

    def find(self, folder: Path) -> Path:
        """Where the video is now, given the record's folder, or else where it was."""
        places = (folder.resolve() / self.relative, folder / Path(self.path).name)
        return next(map(located, filter(self.is_at, places)), Path(self.path))


def located(path: Path) -> Path:
    """The absolute path. Only the folder is resolved, so that a link keeps the name that the user knows."""
    return path.parent.resolve() / path.name


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


@dataclass(frozen=True)
class Output:
    """A file that we wrote. It is not `current` if an earlier run made it, from another input, model or settings."""

    product: str
    bytes: int
    sha256: str
    current: bool = True


@dataclass(frozen=True)
class Record:
    """`damage` is the message for a video that could be read only in part. `outputs` are keyed by file name."""

    scheme: Scheme | None = None
    source: Source | None = None
    model: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    version: str = field(default_factory=release)
    frames: int | None = None
    frames_with_face: int | None = None
    damage: str | None = None
    outputs: dict[str, Output] = field(default_factory=dict)

    def to_json(self) -> str:
        fields = {"format": FORMAT, "format_version": FORMAT_VERSION, **vars(self)}
        del fields["scheme"]  # the longest, so it goes last
        fields["scheme"] = None if self.scheme is None else self.scheme.to_dict()
        lines = (f"  {json.dumps(key)}: {json.dumps(value, default=asdict)}" for key, value in fields.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"


def parse_record(text: bytes, path: Path) -> Record | None:
    """None if the text is someone else's. `path` is the file that errors name."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        if f'"{FORMAT}"'.encode() in text:  # passing it over would silently lose the table's scheme and video
            raise FacetrailError(f"{path}: is damaged ({error}): delete it or restore it") from error
        return None
    if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
        return None
    try:
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise FacetrailError(f"{path}: has format version {version}, from a newer facetrail: upgrade to read it")
        scheme, source, outputs = fields.pop("scheme"), fields.pop("source"), fields.pop("outputs")
        record = Record(
            scheme=None if scheme is None else Scheme.from_dict(scheme, path),
            source=None if source is None else Source(**source),
            outputs={name: Output(**output) for name, output in outputs.items()},
            **fields,
        )
        # Outputs get replaced, so a record may name none outside its own folder.
        if any(Path(name).name != name for name in record.outputs):
            raise TypeError("an output is in another folder")
        if record.source and "\0" in record.source.path + record.source.relative:
            raise TypeError("the source is not a path")
        if not isinstance(record.model, dict) or not isinstance(record.settings, dict):
            raise TypeError("the model or the settings are missing")
    except (KeyError, TypeError, AttributeError) as error:
        raise FacetrailError(f"{path}: is damaged ({error}): delete it or restore it") from error
    return record


def read_record(path: Path) -> Record | None:
    """None if there is no such file, or if it is not a record of ours."""
    try:
        return parse_record(path.read_bytes(), path)
    except OSError:
        return None


def write_record(path: Path, record: Record) -> None:
    with replacing(path) as partial:
        partial.write_text(record.to_json(), "utf-8")


def record_beside(output: Path) -> Record | None:
    """The record of clip.csv, clip.openface.csv or clip.overlay.mp4."""
    names = dict.fromkeys([output.stem, OUTPUT_TAG.sub("", output.stem)])
    return next(filter(None, (read_record(output.with_name(f"{name}.json")) for name in names)), None)

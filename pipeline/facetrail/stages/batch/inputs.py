"""From files, folders and globs to a list of clips."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from facetrail.errors import FacetrailError
from facetrail.stages.batch.job import Outcome
from facetrail.tracks.record import located, record_beside
from facetrail.video.reader import MEDIA_SUFFIXES


@dataclass(frozen=True)
class Clip:
    """`inside` is the path from the folder that was named to the clip's own, which its outputs mirror."""

    source: Path
    inside: Path = Path()


def find_clips(inputs: Iterable[str | Path]) -> tuple[list[Clip], list[Outcome]]:
    """Each clip once, and a failure for each input that gives none. Overlays that we made are not tracked again."""
    clips: dict[Path, Clip] = {}
    failures: list[Outcome] = []
    for path in map(Path, inputs):
        try:
            for clip in _expand(path, failures):
                clips.setdefault(located(clip.source), clip)
        except OSError as error:
            failures.append(_unreadable(error))
    # The shell's *.mp4 names an earlier run's overlays along with their videos.
    return [clip for clip in clips.values() if _overlaid_video(clip.source) not in clips], failures


def _expand(path: Path, failures: list[Outcome]) -> list[Clip]:
    if path.is_dir():
        root, matches, nothing = path, [path], "holds no video or photo"
    elif not path.exists() and _is_pattern(str(path)):
        root = Path(*takewhile(lambda part: not _is_pattern(part), path.parts))
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207, as it may be absolute
        nothing = "is not a file, and matches no video or photo"
    else:
        return [Clip(path)]
    seen: set[Path] = set()
    files = [file for match in matches for file in (_walk(match, seen, failures) if match.is_dir() else [match])]
    # A pattern such as *.xyz asks for that kind of file, whether we list it or not.
    suffixes = {*MEDIA_SUFFIXES, *([] if path.is_dir() or not path.suffix else [path.suffix.lower()])}
    clips = [
        Clip(file, file.parent.relative_to(root))
        for file in files
        if file.suffix.lower() in suffixes and _overlaid_video(file) is None
    ]
    if not clips:
        failures.append(Outcome(path, "failed", f"{path}: {nothing}"))
    return clips


def _is_pattern(text: str) -> bool:
    return glob.escape(text) != text


def _walk(top: Path, seen: set[Path], failures: list[Outcome]) -> Iterator[Path]:
    """Files that are not hidden, through links to folders too."""
    for folder, folders, files in os.walk(top, onerror=lambda e: failures.append(_unreadable(e)), followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))


def _unreadable(error: OSError) -> Outcome:
    return Outcome(Path(error.filename), "failed", f"{error.filename}: cannot be read: {error.strerror}")


def _overlaid_video(path: Path) -> Path | None:
    """The video that `path` is our overlay of, if it is one."""
    if path.stem.endswith(".overlay"):
        with suppress(FacetrailError):  # a damaged record is reported with its own clip
            if (record := record_beside(path)) and record.source and path.name in record.outputs:
                return record.source.find(path.parent).resolve()
    return None

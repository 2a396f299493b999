"""From files, folders and globs to jobs: each clip once, with a name of its own for its outputs."""

import glob
import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path

from facetrail.atomic import recover
from facetrail.errors import FacetrailError
from facetrail.stages.batch.job import Job, Outcome
from facetrail.stages.batch.outputs import own_stem
from facetrail.tracks.record import OUTPUT_TAG, Source, located, read_record, record_beside
from facetrail.video.inputs import MEDIA_SUFFIXES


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
    for folder, folders, files in top.walk(on_error=lambda e: failures.append(_unreadable(e)), follow_symlinks=True):
        if (real := folder.resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (folder / name for name in sorted(files) if not name.startswith("."))


def _unreadable(error: OSError) -> Outcome:
    return Outcome(Path(error.filename), "failed", f"{error.filename}: cannot be read: {error.strerror}")


def _overlaid_video(path: Path) -> Path | None:
    """The video that `path` is our overlay of, if it is one."""
    if path.stem.endswith(".overlay"):
        from facetrail.video.overlay import overlay_kind

        with suppress(FacetrailError):  # a damaged record is reported with its own clip
            if (
                (record := record_beside(path))
                and record.source
                and (path.name in record.outputs or overlay_kind(path))
            ):
                return record.source.find(path.parent).resolve()
    return None


def name_outputs(clips: Sequence[Clip], folder: Path) -> list[Job]:
    """A clip keeps the name that an earlier run gave it. Else it takes its shortest that clashes with no other's."""
    records_in = cache(_records_in)
    choices = [_choices(clip, folder, records_in) for clip in clips]
    while True:
        keys = [_key(stems[0]) for stems in choices]
        takers = Counter(keys)
        # The outputs of clip.mp4 include the names that clip.events.mp4 would take.
        shadowed = {OUTPUT_TAG.sub("", key) for key in keys if OUTPUT_TAG.search(key)}
        clashing = [
            stems
            for stems, key in zip(choices, keys, strict=True)
            if len(stems) > 1 and (takers[key] > 1 or key in shadowed)
        ]
        if not clashing:
            return [Job(clip.source, stems[0]) for clip, stems in zip(clips, choices, strict=True)]
        for stems in clashing:
            del stems[0]


def _key(stem: Path) -> str:
    """Equal for names that are one file on macOS or Windows."""
    return unicodedata.normalize("NFC", str(stem)).casefold()


def _records_in(folder: Path) -> dict[str, Path]:
    """The stem of each record, by its key."""
    with suppress(FacetrailError, OSError):  # the job meets this again, and reports it
        recover(folder)
    return {_key(path.with_suffix("")): path.with_suffix("") for path in folder.glob("*.json")}


def _choices(clip: Clip, folder: Path, records_in: Callable[[Path], dict[str, Path]]) -> list[Path]:
    """The clip's possible stems, best first, without those that hold another input's results."""
    source = located(clip.source)
    last_resort = folder / clip.inside / f"{source.stem}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:12]}"
    free, inherited = [], []
    stems = [*_stems(source, clip.inside, folder), last_resort]
    for stem in stems:
        spelled = records_in(stem.parent).get(_key(stem))
        held = stem if Path(f"{stem}.json").exists() else spelled
        try:
            record = read_record(Path(f"{held}.json")) if held else None
            if held is None or record is None or record.source is None:
                free.append(stem)
                continue
            now = Source.of(source, stem.parent)
            if record.source.is_same(now):
                return list(dict.fromkeys([held, last_resort]))
            if record.source.path == now.path:  # an earlier video in the same place, which --overwrite may replace
                inherited.append(held)
            elif (own := own_stem(stem, now)) not in stems and _key(own) in records_in(own.parent):
                stems.append(own)
        except FacetrailError, OSError:  # the job meets this again, and reports it
            free.append(stem)
    return list(dict.fromkeys([*(inherited[:1] or free), last_resort]))


def _stems(source: Path, inside: Path, folder: Path) -> Iterator[Path]:
    """clip, clip.mp4, day1/clip, day1/clip.mp4, study/day1/clip and so on."""
    above = source.parent.parts[1 : len(source.parent.parts) - len(inside.parts)]
    for depth in range(len(above) + 1):
        for name in (source.stem, source.name):
            yield folder.joinpath(*above[len(above) - depth :], inside, name or "clip")

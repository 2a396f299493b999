"""Giving each clip's outputs a name of their own."""

import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from facetrail.atomic import recover
from facetrail.errors import FacetrailError
from facetrail.stages.batch.inputs import Clip
from facetrail.stages.batch.job import Job
from facetrail.stages.batch.outputs import own_stem
from facetrail.tracks.record import OUTPUT_TAG, Source, located, read_record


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

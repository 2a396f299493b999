"""Saving tracks in a format of the user's choice."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from facetrail.atomic import Placement, choose, publish, staging, write_synced
from facetrail.errors import FacetrailError, reporting
from facetrail.tracks import SUFFIXES, deeplabcut
from facetrail.tracks.files import LARGE_BLOCK, open_table, read_tracks, write_table
from facetrail.tracks.record import Record, Source, read_record
from facetrail.tracks.table import FACE, FRAME, TIME, TableStream, Tracks, Values, repeated_entry

REMEDY = "choose another name, or ask to --overwrite it"


class _Disorder(Exception):
    """Rows that only the whole table can sort out."""


def write_tracks(tracks: Tracks, path: str | Path, format: str | None = None, *, overwrite: bool = False) -> list[Path]:
    """Save tracks, and return the files: for DeepLabCut there is one per id, unless the only id is 0.

    The format defaults to the suffix's.
    """
    return save_table(tracks.to_stream(), Path(path), format, overwrite, tracks.source)


def convert_tracks(
    source: Path, destination: Path, format: str | None = None, *, overwrite: bool = False, fps: float | None = None
) -> list[Path]:
    """As `read_tracks` and `write_tracks`, in flat memory. `fps` gives times to rows that have none."""
    table = open_table(source, LARGE_BLOCK // 2)
    video = table.record.source.find(source.parent) if table.record.source else None

    def save(table: TableStream) -> list[Path]:
        return save_table(replace(table, blocks=_timed(table, fps)), destination, format, overwrite, video, keep=source)

    try:
        return save(replace(table, blocks=_in_order(table)))
    except _Disorder:
        return save(read_tracks(source).to_stream())


def _in_order(table: TableStream) -> Iterator[Values]:
    last_frame = np.empty((0, 2))  # its rows may go on in the next block
    for values in table.blocks:
        keys = np.concatenate([last_frame, values[:, [FRAME, FACE]]])
        if (np.diff(keys[:, 0]) < 0).any() or repeated_entry(keys[:, 0], keys[:, 1]) is not None:
            raise _Disorder
        last_frame = keys[keys[:, 0] == keys[:, 0].max(initial=0)]
        yield values


def _timed(table: TableStream, fps: float | None) -> Iterator[Values]:
    for values in table.blocks:
        if fps:
            values[:, TIME] = np.where(np.isnan(values[:, TIME]), values[:, FRAME] / fps, values[:, TIME])
        yield values


def save_table(
    table: TableStream,
    path: Path,
    format: str | None,
    overwrite: bool,
    video: Path | None,
    keep: Path | None = None,
    summarise: Callable[[Path], Iterable[Path]] = lambda stem: (),
    suffixes: Iterable[str] = (),
) -> list[Path]:
    """Publish a table, its record and the files that `summarise` writes, all or none.

    `suffixes` end the names of those files, so that one in the way is refused early. `keep` and `video` always stay.
    """
    format = format or path.suffix.lower().removeprefix(".")
    if format not in SUFFIXES:
        raise FacetrailError(f"{path}: name a track format with --to: {', '.join(SUFFIXES)}")
    record = replace(table.record, outputs={})

    def placements(files: Mapping[str, Path | None], staged: Path | None = None) -> Iterator[Placement]:
        for target in map(path.with_name, files):
            if target.is_dir():
                raise FacetrailError(f"{target}: is a folder: name the file to write")
            if keep and target.exists() and target.samefile(keep):
                raise FacetrailError(f"{target}: is the file being converted: choose another name")
            if video and video.exists() and target.exists() and target.samefile(video):
                raise FacetrailError(f"{target}: is the video that was tracked: choose another name")
        replaceable, sidecar = set(files if overwrite else ()), path.with_suffix(".json")
        # CSV has no room for the scheme or the source.
        if format != "parquet" and _is_record_free(sidecar, record, files) and format == "csv" and staged:
            files = {sidecar.name: write_synced(staged / ".record", record.to_json()), **files}
            replaceable.add(sidecar.name)
        yield Placement(files, replaceable)

    with reporting(path, "written"):
        known = [path.name] * (format != "deeplabcut" or path.is_dir()) + [path.stem + each for each in suffixes]
        if known:
            choose(path.parent, placements(dict.fromkeys(known)), REMEDY)
        with staging(path) as staged:
            if record.source and video and video.is_file():
                relative = Source.of(video, path.parent).relative
                record = replace(record, source=replace(record.source, relative=relative))
            tables = {
                file.name: file for file in write_table(replace(table, record=record), staged / path.name, format)
            }
            if list(tables) == [f"{path.stem}.face0{path.suffix}"]:  # a lone id 0 needs no name of its own
                tables = {path.name: tables.popitem()[1]}
            files = tables | {file.name: file for file in summarise(staged / path.stem)}
            publish(staged, placements(files, staged), REMEDY)
        # After a merge, the file of an id that is gone would count its person twice.
        if format == "deeplabcut" and (stale := {file.name for file in deeplabcut.files_of(path)} - tables.keys()):
            names = ", ".join(sorted(map(repr, stale)))
            logging.getLogger("facetrail").warning("%s: files of other ids are left from before: %s", path, names)
    return list(map(path.with_name, files))


def _is_record_free(sidecar: Path, record: Record, replaced: Iterable[str]) -> bool:
    """A record stays while a file that it describes does. A table beside it would pass for one of its video."""
    if not (old := read_record(sidecar)):
        return not sidecar.exists()
    staying = {*(old.outputs or [sidecar.with_suffix(".csv").name])} - {*replaced}
    if not any(sidecar.with_name(name).exists() for name in staying):
        return True
    if old.source and not (record.source and old.source.has_content_of(record.source)):
        raise FacetrailError(f"{sidecar}: is the record of another video's results: choose another name")
    return False

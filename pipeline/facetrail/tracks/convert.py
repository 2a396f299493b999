"""Saving tracks in a format of the user's choice."""

import logging
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from facetrail.atomic import sync
from facetrail.errors import FacetrailError
from facetrail.tracks.arrays import Tracks, read_tracks, repeated_entry
from facetrail.tracks.files import LARGE_BLOCK, open_table, write_table
from facetrail.tracks.formats import SUFFIXES, deeplabcut
from facetrail.tracks.record import Source, read_record, write_record
from facetrail.tracks.stream import TableStream
from facetrail.tracks.table import FACE, FRAME, TIME, Values


class _Disorder(Exception):
    """Rows that only the whole table can sort out."""


def write_tracks(
    tracks: Tracks, path: str | Path, format: str | None = None, *, overwrite: bool = False, keep: Path | None = None
) -> list[Path]:
    """Save tracks, and return the files: for DeepLabCut there is one per id, unless the only id is 0.

    The format defaults to the suffix's. The file `keep` is not replaced even with `overwrite`.
    """
    return _save(tracks.to_stream(), Path(path), format, overwrite, tracks.source, keep)


def convert_tracks(
    source: Path, destination: Path, format: str | None = None, *, overwrite: bool = False, fps: float | None = None
) -> list[Path]:
    """As `read_tracks` and `write_tracks`, in flat memory. `fps` gives times to rows that have none."""
    table = open_table(source, LARGE_BLOCK // 2)
    video = table.record.source.find(source.parent) if table.record.source else None

    def save(table: TableStream) -> list[Path]:
        return _save(replace(table, blocks=_timed(table, fps)), destination, format, overwrite, video, keep=source)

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


def _save(
    table: TableStream, path: Path, format: str | None, overwrite: bool, video: Path | None, keep: Path | None
) -> list[Path]:
    """Write out of sight, then give the files their names."""
    format = format or path.suffix.lower().removeprefix(".")
    if format not in SUFFIXES:
        raise FacetrailError(f"{path}: name a track format with --to: {', '.join(SUFFIXES)}")
    if path.is_dir():
        raise FacetrailError(f"{path}: is a folder: name the file to write")

    def check_free(target: Path) -> None:
        if target.exists() and keep is not None and target.samefile(keep):
            raise FacetrailError(f"{target}: is the file being converted: choose another name")
        if target.exists() and not overwrite:
            raise FacetrailError(f"{target}: exists already: choose another name, or ask to --overwrite it")

    if format != "deeplabcut":
        check_free(path)
    record = replace(table.record, outputs={})
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if record.source and video and video.is_file():
            record = replace(record, source=replace(record.source, relative=Source.of(video, path.parent).relative))
        with tempfile.TemporaryDirectory(".partial", ".", path.parent) as hidden:
            made = write_table(replace(table, record=record), Path(hidden, path.name), format)
            targets = [path.with_name(file.name) for file in made]
            if targets == [path.with_stem(f"{path.stem}.face0")]:  # a lone id 0 needs no name of its own
                targets = [path]
            for file, target in zip(made, targets, strict=True):
                check_free(target)
                sync(file)
            for file, target in zip(made, targets, strict=True):
                file.replace(target)
        # After a merge, the file of an id that is gone would count its person twice.
        if format == "deeplabcut" and (stale := deeplabcut.files_of(path) - set(targets)):
            names = ", ".join(sorted(repr(file.name) for file in stale))
            logging.getLogger("facetrail").warning("%s: files of other ids are left from before: %s", path, names)
    except OSError as error:
        raise FacetrailError(f"{path}: cannot be written: {error.strerror or error}") from error

    # CSV has no room for the scheme or the source. A record that lists outputs is a tracking run's, and stays.
    sidecar = path.with_suffix(".json")
    if format == "csv" and (not sidecar.exists() or ((old := read_record(sidecar)) and not old.outputs)):
        write_record(sidecar, record)
    return targets

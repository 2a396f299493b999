"""Saying who is who: splitting, dropping, merging, renaming and naming ids. Each edit gives new tracks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.tracks.names import checked_name
from facetrail.tracks.table import LARGEST, Tracks, repeated_entry

_DROPPED = -1


def next_id(tracks: Tracks) -> int:
    """The id that the next split gives."""
    return int(tracks.face.max(initial=-1)) + 1


def split_ids(tracks: Tracks, splits: Sequence[Sequence[int]]) -> Tracks:
    """For each id and frame, give that id's rows from that frame on a new id, up to its next split.

    The new ids count on from `next_id` in the order given, and have no name.
    """
    face = tracks.face.copy()
    for new, (old, frame) in sorted(enumerate(splits, next_id(tracks)), key=lambda split: split[1][1]):
        _require([old], np.union1d(tracks.face, face).tolist(), "split")
        own = (tracks.face == old) | (face == old)
        later = own & (tracks.frame >= frame)
        if not later.any() or not (own & ~later).any():
            raise FacetrailError(f"face {old} cannot be split at frame {frame}: {_extent(tracks.frame[own])}")
        if not (face[~later] == face[later][0]).any():
            raise FacetrailError(f"face {old} is split twice at frame {tracks.frame[later][0]}")
        face[later] = new
    return _with_ids(tracks, face, tracks.names)


def drop_spans(tracks: Tracks, spans: Sequence[Sequence[int]]) -> Tracks:
    """For each id, first frame and last frame, leave out that id's rows in those frames, both included."""
    face = tracks.face.copy()
    for old, first, last in spans:
        _require([old], np.unique(tracks.face).tolist(), "drop")
        own = tracks.face == old
        if not (inside := own & (tracks.frame >= first) & (tracks.frame <= last)).any():
            raise FacetrailError(f"face {old} has no row from frame {first} to {last}: {_extent(tracks.frame[own])}")
        face[inside] = _DROPPED
    return _with_ids(tracks, face, tracks.names)


def name_ids(tracks: Tracks, names: Mapping[int, str]) -> Tracks:
    """Give ids these names. An empty one takes an id's name away."""
    _require(names, np.unique(tracks.face).tolist(), "name")
    merged = tracks.names | {face: checked_name(name) for face, name in names.items()}
    return replace(tracks, names={face: name for face, name in merged.items() if name})


def edit_ids(
    tracks: Tracks,
    *,
    drop: Collection[int] = (),
    merge: Sequence[Sequence[int]] = (),
    rename: Mapping[int, int] | None = None,
) -> Tracks:
    """Drop ids, give each group in `merge` the id of its first, then rename them all at once, so that two can swap.

    Nothing is lost by accident: ids that share a frame cannot be merged, and a new id must be free.
    A name goes with its id, and a merged group takes the first name that it has.
    """
    rename = rename or {}
    ids = np.unique(tracks.face)
    becomes = {old: old for old in ids.tolist()}
    names = dict(tracks.names)
    _require(drop, becomes.values(), "drop")
    becomes = {old: old for old in becomes if old not in drop}
    for group in merge:
        _require(group, becomes.values(), "merge")
        if named := [face for face in group if face in names]:
            names[group[0]] = names[named[0]]
        becomes = {old: group[0] if new in group else new for old, new in becomes.items()}
    _require(rename, becomes.values(), "rename")
    taken = set(becomes.values()) - set(rename)
    for old, new in rename.items():
        if not 0 <= new < LARGEST:
            raise FacetrailError(f"face {old} cannot become {new}: an id is a number from 0 to below {LARGEST:g}")
        if new in taken:
            raise FacetrailError(f"face {old} cannot become {new}, which is taken: merge them if they are one person")
        taken.add(new)

    new_ids = [rename.get(becomes[old], becomes[old]) if old in becomes else _DROPPED for old in ids.tolist()]
    face = np.array(new_ids, np.int64)[np.searchsorted(ids, tracks.face)]
    left = set(becomes.values())
    return _with_ids(tracks, face, {rename.get(old, old): name for old, name in names.items() if old in left})


def _with_ids(tracks: Tracks, face: NDArray[np.int64], names: Mapping[int, str]) -> Tracks:
    """The tracks with these ids for their rows, in order of frame and id."""
    kept = np.flatnonzero(face != _DROPPED)
    if (twice := repeated_entry(tracks.frame[kept], face[kept])) is not None:
        frame = tracks.frame[kept[twice]]
        first, second, *_ = tracks.face[(tracks.frame == frame) & (face == face[kept[twice]])]
        raise FacetrailError(f"faces {first} and {second} cannot be merged: both are in frame {frame}")
    names = {each: name for each, name in names.items() if each in face}
    return replace(tracks, face=face, names=names).select(kept[np.lexsort((face[kept], tracks.frame[kept]))])


def _require(named: Collection[int], ids: Collection[int], action: str) -> None:
    if missing := sorted(set(named) - set(ids)):
        left = ", ".join(map(str, sorted(set(ids)))) or "none"
        raise FacetrailError(f"there is no face {missing[0]} to {action}: the ids are {left}")


def _extent(frames: NDArray[np.int64]) -> str:
    return f"its first frame is {frames[0]} and its last {frames[-1]}"

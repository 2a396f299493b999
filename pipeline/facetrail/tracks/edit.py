"""Saying who is who: renaming, merging and dropping ids."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from facetrail.errors import FacetrailError
from facetrail.tracks.table import LARGEST, Tracks, repeated_entry


def edit_ids(
    tracks: Tracks,
    *,
    drop: Collection[int] = (),
    merge: Sequence[Sequence[int]] = (),
    rename: Mapping[int, int] | None = None,
) -> Tracks:
    """Drop ids, give each group in `merge` the id of its first, then rename them all at once, so that two can swap.

    Nothing is lost by accident: ids that share a frame cannot be merged, and a new id must be free.
    """
    rename = rename or {}
    ids = np.unique(tracks.face)
    becomes = {old: old for old in ids.tolist()}

    def require(named: Collection[int], action: str) -> None:
        if missing := sorted(set(named) - set(becomes.values())):
            left = ", ".join(map(str, sorted(set(becomes.values())))) or "none"
            raise FacetrailError(f"there is no face {missing[0]} to {action}: the ids are {left}")

    require(drop, "drop")
    becomes = {old: old for old in becomes if old not in drop}
    for group in merge:
        require(group, "merge")
        becomes = {old: group[0] if new in group else new for old, new in becomes.items()}
    require(rename, "rename")
    taken = set(becomes.values()) - set(rename)
    for old, new in rename.items():
        if not 0 <= new < LARGEST:
            raise FacetrailError(f"face {old} cannot become {new}: an id is a number from 0 to below {LARGEST:g}")
        if new in taken:
            raise FacetrailError(f"face {old} cannot become {new}, which is taken: merge them if they are one person")
        taken.add(new)

    new_ids = [rename.get(becomes[old], becomes[old]) if old in becomes else -1 for old in ids.tolist()]
    face = np.array(new_ids, np.int64)[np.searchsorted(ids, tracks.face)]
    kept = np.flatnonzero(face >= 0)
    if (twice := repeated_entry(tracks.frame[kept], face[kept])) is not None:
        frame = tracks.frame[kept[twice]]
        first, second, *_ = tracks.face[(tracks.frame == frame) & (face == face[kept[twice]])]
        raise FacetrailError(f"faces {first} and {second} cannot be merged: both are in frame {frame}")
    return replace(tracks, face=face).select(kept[np.lexsort((face[kept], tracks.frame[kept]))])

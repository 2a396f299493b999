"""Holding pictures back from training."""

import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.video.photo import read_photo
from facetrail_training.labels.labelled import Labels

THUMBNAIL = 16
ALIKE = 0.98  # the correlation of two thumbnails from which they count as the same photo
MOST_CROPS = 12  # more pictures than this named NAME_1, NAME_2, ... are a series, not the faces of one photo
ROWS_AT_ONCE = 512


def split(labels: Labels, fraction: float, seed: int) -> tuple[Labels, Labels]:
    """The pictures to train on, and about `fraction` of those with faces, held back.

    Near-duplicates stay on one side, or the error on the held-back ones would flatter the model.
    """
    paths = sorted({picture.path for picture in labels.pictures if picture.faces})
    if not 0 < fraction < 1:
        raise FacetrailError(f"the fraction to hold back must lie between 0 and 1, not {fraction}")
    if len(paths) < 2:
        raise FacetrailError("holding pictures back needs at least two labelled pictures")
    wanted = min(max(1, round(fraction * len(paths))), len(paths) - 1)
    groups = _groups(paths)
    if min(map(len, groups)) > wanted or max(map(len, groups)) > len(paths) - wanted:
        # As with the frames of one video: the fairest that can be held back is a stretch in one piece.
        groups = [group[start : start + wanted] for group in groups for start in range(0, len(group), wanted)]

    held: set[Path] = set()
    for index in np.random.default_rng(seed).permutation(len(groups)):
        if len(held) + len(groups[index]) <= wanted:
            held.update(groups[index])
    kept = tuple(picture for picture in labels.pictures if picture.path not in held)
    held_back = tuple(picture for picture in labels.pictures if picture.path in held)
    return replace(labels, pictures=kept), replace(labels, pictures=held_back)


def _groups(paths: list[Path]) -> list[list[Path]]:
    group_of = np.arange(len(paths))
    for members in (*_crops_of_one_photo(paths), *_look_alikes(paths)):
        group_of[np.isin(group_of, group_of[members])] = group_of[members[0]]
    groups = defaultdict(list)
    for path, group in zip(paths, group_of.tolist(), strict=True):
        groups[group].append(path)
    return list(groups.values())


def _crops_of_one_photo(paths: list[Path]) -> Iterator[list[int]]:
    """Data sets such as AFW and HELEN name a photo's faces PHOTO_1, PHOTO_2, ..."""
    photos = defaultdict(list)
    for index, path in enumerate(paths):
        if match := re.fullmatch(r"(.+)_\d\d?", path.stem):
            photos[path.parent, match[1]].append(index)
    return (members for members in photos.values() if 1 < len(members) <= MOST_CROPS)


def _look_alikes(paths: list[Path]) -> Iterator[list[int]]:
    with ThreadPoolExecutor() as pool:
        thumbnails = np.array(list(pool.map(_thumbnail, paths)))
    for start in range(0, len(paths), ROWS_AT_ONCE):
        for alike in thumbnails[start : start + ROWS_AT_ONCE] @ thumbnails.T > ALIKE:
            if alike.sum() > 1:
                yield np.flatnonzero(alike).tolist()


def _thumbnail(path: Path) -> NDArray[np.float32]:
    small = cv2.resize(read_photo(path, grey=True), (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    centred = (small - small.mean()).astype(np.float32).ravel()
    return centred / max(float(np.linalg.norm(centred)), 1e-6)

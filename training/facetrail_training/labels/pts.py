"""Folders of iBUG .pts files, each beside its picture."""

import json
import re
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from facetrail.errors import FacetrailError, reporting
from facetrail.model.face import Points
from facetrail.model.scheme import read_scheme
from facetrail.video.inputs import PHOTO_SUFFIXES
from facetrail_training.labels.complete_scheme import numbered, scheme_named
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels
from facetrail_training.labels.pictures import copy_pictures
from facetrail_training.labels.project import files_under, filling

SCHEME_FILE = "scheme.json"  # our addition, since a .pts file has no names
FIRST_PIXEL = 1


def read_pts(path: Path) -> Labels:
    """`path` is a folder, searched in depth, or one .pts file."""
    folder, files = (path, files_under(path, ".pts")) if path.is_dir() else (path.parent, [path])
    shapes = {file: _read_points(file) for file in files}
    if (folder / SCHEME_FILE).is_file():
        scheme, authority = read_scheme(folder / SCHEME_FILE), f"its {SCHEME_FILE} has"
    else:
        [(usual, _)] = Counter(map(len, shapes.values())).most_common(1)
        scheme, authority = scheme_named(folder.resolve().name or "pts", numbered(usual), path), "the others have"

    photos_in = cache(_photos_by_stem)
    faces = defaultdict(list)
    for file, points in shapes.items():
        if len(points) != len(scheme):
            raise FacetrailError(f"{file}: has {len(points)} points, but {authority} {len(scheme)}")
        faces[_picture_of(file, photos_in(file.parent))].append(LabelledFace.visible(points))
    # The format cannot mark a face to ignore, and 300-W's own pictures are full of unlabelled ones.
    pictures = (LabelledPicture(picture.absolute(), tuple(each), exhaustive=False) for picture, each in faces.items())
    return Labels(scheme, tuple(pictures))


def _photos_by_stem(folder: Path) -> dict[str, list[Path]]:
    photos = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in PHOTO_SUFFIXES:
            photos[path.stem.casefold()].append(path)
    return photos


def _picture_of(file: Path, photos: dict[str, list[Path]]) -> Path:
    """NAME.pts labels NAME.jpg, and so does NAME_2.pts if there is no NAME_2.jpg."""
    stem = file.stem.casefold()
    matches = photos.get(stem) or photos.get(re.sub(r"_\d+$", "", stem))
    if not matches:
        raise FacetrailError(f"{file}: its picture is missing: expected one such as {file.stem}.jpg beside it")
    matches = [match for match in matches if match.stem == file.stem] or matches
    if len(matches) > 1:
        raise FacetrailError(f"{file}: may belong to {matches[0].name} or to {matches[1].name}; remove one")
    return matches[0]


def _read_points(file: Path) -> Points:
    declared, rows = None, []
    with reporting(file, "read"):
        lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(lines, 1):
        text = line.partition("#")[0].strip(" \t{}\x1a\xa0")
        if header := re.fullmatch(r"n_points\s*:?\s*(\d{1,9})", text, re.IGNORECASE):
            declared = int(header[1])
        elif text and not re.match(r"version|image_size", text, re.IGNORECASE):
            fields = re.split(r"[\s;]+", text)
            if len(fields) == 1:  # only then is a comma not a decimal mark
                fields = text.split(",")
            try:
                x, y = (float(field.strip(",").replace(",", ".")) for field in fields)
            except ValueError:
                raise FacetrailError(f"{file}: line {number} should be x and y, not {text!r:.40}") from None
            rows.append((x, y))
    if not rows or declared not in (None, len(rows)):
        raise FacetrailError(f"{file}: has {len(rows)} points" + (f", but n_points is {declared}" if declared else ""))
    points = np.array(rows)
    points[np.isnan(points).any(axis=1) | (points == -1).all(axis=1)] = np.nan  # both are in use for "unlabelled"
    return points - FIRST_PIXEL


def write_pts(labels: Labels, folder: Path) -> None:
    """Fill an empty folder. As in 300-W, every face gets its own copy of the picture."""
    faces = [(picture.path, face) for picture in labels.pictures for face in picture.faces]
    with filling(folder) as partial:
        for copy, (_, face) in zip(copy_pictures([path for path, _ in faces], partial), faces, strict=True):
            rows = "".join(f"{x:.3f} {y:.3f}\n" for x, y in (face.points + FIRST_PIXEL).tolist())
            copy.with_suffix(".pts").write_text(f"version: 1\nn_points: {len(face.points)}\n{{\n{rows}}}\n")
        (partial / SCHEME_FILE).write_text(json.dumps(labels.scheme.to_dict()))

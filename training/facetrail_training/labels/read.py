"""Reading label sets of any format as one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from facetrail.errors import FacetrailError, reporting
from facetrail.model.scheme import Scheme
from facetrail_training.labels.coco import read_coco
from facetrail_training.labels.complete_scheme import conform, is_numbered, recognise_ibug
from facetrail_training.labels.deeplabcut import read_deeplabcut, tables_under
from facetrail_training.labels.dlib_xml import read_dlib_xml
from facetrail_training.labels.labelled import Labels
from facetrail_training.labels.pictures import read_header, turn_upright
from facetrail_training.labels.project import MARKER, files_under, is_project, read_project
from facetrail_training.labels.pts import read_pts

Reader = Callable[[Path], Labels]

READERS: dict[str, Reader] = {
    ".json": read_coco,
    ".xml": read_dlib_xml,
    ".pts": read_pts,
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_deeplabcut),
}
FARTHEST = 1e7  # pixels; no picture is this large


def read_labels(paths: Sequence[Path | str], scheme: Scheme | None = None) -> Labels:
    """The sets as one, in `scheme`, or else in the fullest of their own.

    Every picture exists and has its `size`, and points are in the upright picture.
    """
    if not paths:
        raise FacetrailError("no labels were given")
    sets = []
    for path in map(Path, paths):
        with reporting(path, "read"):
            sets += [(source, reader, reader(source)) for source, reader in _sources(path)]
    for source, _, labels in sets:
        _check_coordinates(labels, source)
    scheme = scheme or max((recognise_ibug(labels) for _, _, labels in sets), key=_fullness)
    pictures = [
        picture
        for source, reader, labels in sets
        for picture in _with_pictures(conform(labels, scheme, source), source, reader is read_project).pictures
    ]
    return Labels(scheme, tuple(pictures))


def name_of(paths: Sequence[Path | str]) -> str:
    """How messages name several sets."""
    return ", ".join(map(str, paths[:3])) + (", ..." if paths[3:] else "")


def _sources(path: Path) -> list[tuple[Path, Reader]]:
    path.stat()  # a missing path should be called missing, whatever its suffix
    if path.name == MARKER or (path.name == "config.yaml" and tables_under(path.parent)):
        path = path.parent
    if not path.is_dir():
        if path.suffix.lower() not in READERS:
            raise FacetrailError(
                f"{path}: not labels: expected a project folder, COCO .json, dlib .xml, "
                "DeepLabCut .csv or a folder of .pts files"
            )
        return [(path, READERS[path.suffix.lower()])]
    if is_project(path):
        return [(path, read_project)]
    if files_under(path, ".pts"):
        return [(path, read_pts)]
    if tables := tables_under(path):
        return [(table, read_deeplabcut) for table in tables]
    raise FacetrailError(
        f"{path}: is no facetrail project, and holds no .pts or CollectedData*.csv files; "
        "for COCO or dlib labels, name the file itself"
    )


def _fullness(scheme: Scheme) -> tuple[int, bool, bool]:
    return len(scheme), bool(scheme.mirror), not is_numbered(scheme)


def _check_coordinates(labels: Labels, source: Path) -> None:
    for picture in labels.pictures:
        wild_box = not (np.abs(picture.ignore) < FARTHEST).all()
        if wild_box or any((np.abs(face.points) >= FARTHEST).any() for face in picture.faces):
            raise FacetrailError(f"{source}: {picture.path.name} has a coordinate that lies in no picture")


def _with_pictures(labels: Labels, source: Path, known_upright: bool) -> Labels:
    """Check the labels against their pictures' files."""
    if missing := [each.path for each in labels.pictures if not each.path.is_file()]:
        others = f", as are {len(missing) - 1} more of its {len(labels.pictures)}" if missing[1:] else ""
        raise FacetrailError(f"{source}: the picture {missing[0]} is missing{others}")
    headers = [read_header(picture.path) for picture in labels.pictures]
    for picture, header in zip(labels.pictures, headers, strict=True):
        if picture.size and picture.size not in (header.size, header.stored_size):
            raise FacetrailError(
                f"{source}: was made for {picture.path.name} at {picture.size[0]}x{picture.size[1]} px, "
                f"but that picture is {header.size[0]}x{header.size[1]}"
            )
    labelled = (
        replace(picture, faces=tuple(face for face in picture.faces if face.labelled.any()))
        for picture in labels.pictures
    )
    labels = replace(labels, pictures=tuple(labelled))
    if not known_upright:
        labels = turn_upright(labels, headers, source)
    sized = (replace(picture, size=header.size) for picture, header in zip(labels.pictures, headers, strict=True))
    return replace(labels, pictures=tuple(sized))

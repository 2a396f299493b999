"""Conversion between label formats, with an account of what the new format cannot hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facetrail.errors import FacetrailError, reporting
from facetrail.model.scheme import Scheme
from facetrail_training.labels.coco import write_coco
from facetrail_training.labels.complete_scheme import scheme_named
from facetrail_training.labels.deeplabcut import is_deeplabcut_labels, project_root, write_deeplabcut
from facetrail_training.labels.dlib_xml import write_dlib_xml
from facetrail_training.labels.labelled import Labels
from facetrail_training.labels.pictures import copy_pictures, read_header
from facetrail_training.labels.project import Project, has_content, is_project, write_project
from facetrail_training.labels.pts import write_pts
from facetrail_training.labels.read import READERS, read_labels

Loss = Callable[[Labels], str | None]  # a note on what would be lost of these labels, if anything


def _counted(count: int, note: str) -> str | None:
    return note.format(count) if count else None


def _hidden_marks(labels: Labels) -> str | None:
    count = sum(int((face.hidden & face.labelled).sum()) for face in labels.faces)
    return _counted(count, "cannot mark points as hidden: {} become ordinary points")


def _ignore_regions(labels: Labels) -> str | None:
    return _counted(sum(len(each.ignore) for each in labels.pictures), "cannot hold regions to ignore: {} left out")


def _empty_pictures(labels: Labels) -> str | None:
    return _counted(sum(not each.faces for each in labels.pictures), "cannot hold pictures without a face: {} left out")


def _background_marks(labels: Labels) -> str | None:
    count = sum(each.exhaustive != bool(each.faces or each.ignore) for each in labels.pictures)
    return _counted(count, "cannot say whether all of a picture's faces are labelled: lost for {} picture(s)")


def _fractions(labels: Labels) -> str | None:
    count = int((np.abs(labels.shapes - labels.shapes.round()) > 1e-6).any(axis=2).sum())
    return _counted(count, "holds whole pixels: {} point(s) are rounded")


def _gaps_for_dlib(labels: Labels) -> str | None:
    count = int(np.isnan(labels.shapes[..., 0]).all(axis=0).sum())
    return _counted(count, "has no part for the {} point(s) that are never labelled: dlib will renumber the later ones")


def _gaps_for_pts(labels: Labels) -> str | None:
    count = int(np.isnan(labels.shapes[..., 0]).sum())
    return _counted(count, "has no mark for unlabelled points: {} written as nan")


def _scheme_details(labels: Labels) -> str | None:
    scheme = labels.scheme
    restored: Scheme = scheme_named(scheme.name, list(scheme.points), Path(scheme.name))
    if replace(restored, name=scheme.name) != scheme:
        return "holds only the points' names: curves, mirror pairs and the rest of the scheme need --scheme to train"
    return None


@dataclass(frozen=True)
class Format:
    title: str
    suffix: str  # empty for a folder
    write: Callable[[Labels, Path], None]
    losses: tuple[Loss, ...] = ()


FORMATS = {
    "project": Format("a project", "", write_project),
    "coco": Format("COCO", ".json", write_coco),
    "pts": Format(".pts", "", write_pts, (_gaps_for_pts, _hidden_marks, _ignore_regions, _empty_pictures)),
    "dlib": Format("dlib XML", ".xml", write_dlib_xml, (_fractions, _gaps_for_dlib, _hidden_marks, _background_marks)),
    "deeplabcut": Format(
        "DeepLabCut", ".csv", write_deeplabcut, (_scheme_details, _hidden_marks, _ignore_regions, _background_marks)
    ),
}
ALIASES = {"ibug": "pts", "dlc": "deeplabcut", "json": "coco", "xml": "dlib", "csv": "deeplabcut"}


def is_labels(path: Path) -> bool:
    """Whether `path` is meant as labels, and not as tracks."""
    if path.suffix.lower() in (".csv", ".tsv", ".txt") and path.is_file():
        with reporting(path, "read"):
            return is_deeplabcut_labels(path)
    return path.is_dir() or path.suffix.lower() in (".json", ".xml", ".pts", ".yaml")


def convert_labels(source: Path, destination: Path, to: str | None = None) -> list[str]:
    """Write the labels at `source` in another format, and return notes on what was lost."""
    _choose_format(destination, to)  # before a long read
    notes = write_labels(read_labels([source]), destination, to)
    if is_project(source):
        project = Project(source)
        annotations = list(map(project.read, project.keys()))
        pending = sum(not face.accepted for annotation in annotations for face in annotation.faces or ())
        blank = sum(annotation.faces is None for annotation in annotations)
        notes += filter(None, [_counted(pending, "only accepted faces are labels: {} other(s) left out")])
        notes += filter(None, [_counted(blank, "{} picture(s) are not labelled yet, and are left out")])
    return notes


def write_labels(labels: Labels, destination: Path, to: str | None = None) -> list[str]:
    """`to` is a key of FORMATS; without it the suffix decides, and a folder becomes a project.

    Returns notes on what the format cannot hold. Labels are costly to make, so none are ever replaced.
    """
    form = _choose_format(destination, to)
    notes = [f"{form.title} {note}" for loss in form.losses if (note := loss(labels))]
    with reporting(destination, "written"):
        destination.parent.mkdir(parents=True, exist_ok=True)
        if form.suffix:
            labels = _with_copies(labels, destination, notes)
        form.write(labels, destination)
    return notes


def _choose_format(destination: Path, to: str | None) -> Format:
    suffix = destination.suffix.lower()
    name = (to or suffix.lstrip(".") or "project").lower()
    form = FORMATS.get(ALIASES.get(name, name))
    if not form:
        raise FacetrailError(f"{destination}: {name!r} is not a format for labels; use --to {'|'.join(FORMATS)}")
    if form.suffix and suffix != form.suffix and (suffix in READERS or destination.is_dir()):
        raise FacetrailError(f"{destination}: labels for {form.title} go in a file whose name ends in {form.suffix}")
    if destination.is_dir() and not form.suffix:
        if has_content(destination):
            raise FacetrailError(f"{destination}: is not empty; labels go in a new or empty folder")
    elif destination.exists():
        raise FacetrailError(f"{destination}: exists, and labels are never replaced; delete it or choose another name")
    return form


def _with_copies(labels: Labels, destination: Path, notes: list[str]) -> Labels:
    """A label file points at the pictures where they are, unless the tool that reads it could not use them there."""
    paths = list(dict.fromkeys(picture.path for picture in labels.pictures))
    if project_root(destination):
        folder, reason = destination.parent, "DeepLabCut keeps pictures beside their labels"
        paths = [path for path in paths if path.parent.resolve() != folder.resolve() or read_header(path).is_turned]
    else:
        folder, reason = destination.with_name(f"{destination.stem}_upright"), "other tools may ignore EXIF rotation"
        paths = [path for path in paths if read_header(path).is_turned]
    if not paths:
        return labels
    copies = dict(zip(paths, copy_pictures(paths, folder), strict=True))
    notes.append(f"{reason}: {len(paths)} picture(s) copied, upright, to {folder}")
    pictures = (replace(picture, path=copies.get(picture.path, picture.path)) for picture in labels.pictures)
    return replace(labels, pictures=tuple(pictures))

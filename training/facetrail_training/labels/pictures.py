"""The pictures that label files name: finding them, telling which way up they were labelled, and copying them.

Label files are often written on another computer. Some tools apply a photo's EXIF rotation, and others do not.
"""

import logging
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
from PIL.ExifTags import Base

from facetrail.errors import FacetrailError
from facetrail.model.face import Box, Image, Points
from facetrail.video.photo import open_photo, read_photo
from facetrail_training.labels.complete_scheme import starts_with_ibug
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels, bounding_box

log = logging.getLogger(__name__)

# For each EXIF orientation, what makes the stored pixels upright: swap the axes, then reverse x, reverse y.
TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
UPRIGHT_FACE = {36: (-1, 0), 45: (1, 0), 48: (-0.6, 0.9), 54: (0.6, 0.9), 8: (0, 1.6)}  # eyes, mouth and chin
SAME_POSE = 0.8  # the cosine of the angle within which two shapes lie the same way


def locate_pictures(source: Path, names: Sequence[str]) -> list[Path]:
    """Where the pictures that the label file `source` names are, or else should be.

    One layout must serve the whole file: searching picture by picture could pair labels with another
    folder's picture of the same name.
    """
    folder = source.absolute().parent
    above = Path(os.path.normpath(folder / ".."))
    written = [name.strip().replace("\\", "/") for name in names]
    stem = source.stem.rpartition("_")[2]  # COCO keeps annotations/person_keypoints_val2017.json's in val2017/
    roots = [folder, above.parent, above]  # DeepLabCut names pictures from two folders up
    roots += [root / inner for root in (folder, above) for inner in ("images", source.stem, stem, f"images/{stem}")]
    layouts = [(root, written) for root in roots]
    for depth in (2, 1):  # absolute paths from another computer
        tails = ["/".join(PureWindowsPath(name).parts[-depth:]) for name in written]
        if len(set(tails)) == len(set(written)):
            layouts += [(folder, tails), (folder / "images", tails)]
    if above.name == "labeled-data":
        # A copied DeepLabCut folder holds its own pictures, though its CSV still names the original's.
        layouts.sort(key=lambda layout: layout[0] != folder)

    @cache
    def listing(parent: Path) -> dict[str, Path]:
        return {_folded(path.name): path for path in parent.iterdir()} if parent.is_dir() else {}

    def find(path: Path) -> Path | None:
        return path if path.is_file() else listing(path.parent).get(_folded(path.name))

    best: list[Path] = []
    most = -1
    for root, relative in layouts:
        expected = [root / name for name in relative]
        found = [find(path) for path in expected]
        count = len(found) - found.count(None)
        if count > most:
            best, most = [path or otherwise for path, otherwise in zip(found, expected, strict=True)], count
        if count == len(names):
            break
    return [path.parent.resolve() / path.name if ".." in path.parts else path for path in best]


def _folded(name: str) -> str:
    """Windows ignores letter case, and macOS also whether an accent is a character of its own."""
    return unicodedata.normalize("NFC", name).casefold()


def picture_name(picture: Path, folder: Path) -> str:
    """How a label file in `folder` names a picture: by a relative path, unless they have no folder in common."""
    target, folder = picture.parent.resolve() / picture.name, folder.resolve()
    related = target.parts[:2] == folder.parts[:2]
    return Path(os.path.relpath(target, folder) if related else target).as_posix()


@dataclass(frozen=True)
class Header:
    stored_size: tuple[int, int]
    orientation: int

    @property
    def is_turned(self) -> bool:
        return self.orientation in TURNS

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, upright."""
        width, height = self.stored_size
        return (height, width) if self.is_turned and TURNS[self.orientation][0] else (width, height)

    def upright(self, points: Points) -> Points:
        swap, *reverse = TURNS[self.orientation]
        points = points[:, ::-1] if swap else points
        return np.where(reverse, np.subtract(self.size, 1) - points, points)


def read_header(path: Path) -> Header:
    with open_photo(path) as photo:
        # Asked for a tag that is not in a PNG's header, Pillow would decode the whole picture to look behind it.
        orientation = photo.getexif().get(Base.Orientation, 1) if photo.format != "PNG" or "exif" in photo.info else 1
        width, height = photo.size
        if photo.format == "TIFF" and orientation in (5, 6, 7, 8):  # Pillow gives these their upright size
            width, height = height, width
        return Header((width, height), orientation)


def turn_upright(labels: Labels, headers: list[Header], source: Path) -> Labels:
    """Put the labels of photos with an EXIF rotation in the upright picture, whichever way they were made.

    Evidence is the size that the label file states, then where the points fall, then how the other shapes lie.
    """
    pairs = list(zip(labels.pictures, headers, strict=True))
    if not any(header.is_turned for header in headers):
        return labels
    as_stored = [_plainly_as_stored(picture, header) for picture, header in pairs]
    known = [
        face.points
        for (picture, header), stored in zip(pairs, as_stored, strict=True)
        if stored is not None
        for face in (_turned(picture, header) if stored else picture).faces
    ]
    usual = _usual_pose(known, labels)
    # One tool made the file, so the photos that are plain speak for those that are not.
    verdicts = {stored for stored, header in zip(as_stored, headers, strict=True) if header.is_turned} - {None}

    pictures = []
    for (picture, header), stored in zip(pairs, as_stored, strict=True):
        if stored is None:
            stored = _posed_as_stored(picture, header, usual)
        if stored is None and len(verdicts) == 1:
            [stored] = verdicts
        if stored is None:
            raise FacetrailError(
                f"{source}: {picture.path} has an EXIF rotation, and its labels fit it either way. If you saw it "
                "upright when labelling, run `mogrify -auto-orient` on it; if not, `exiftool -Orientation=`"
            )
        pictures.append(_turned(picture, header) if stored else picture)
    if turned := [new.path.name for new, old in zip(pictures, labels.pictures, strict=True) if new is not old]:
        log.warning(
            f"{source}: {len(turned)} photo(s), the first {turned[0]}, were labelled without their EXIF rotation; "
            "their labels are turned upright with them"
        )
    return replace(labels, pictures=tuple(pictures))


def _plainly_as_stored(picture: LabelledPicture, header: Header) -> bool | None:
    if not header.is_turned or not picture.faces:
        return False
    points = np.concatenate([face.points for face in picture.faces])
    margin = 0.05 * max(header.size)  # a chin may hang out of the picture
    fits_stored, fits_upright = (
        not (points > np.add(size, margin)).any() for size in (header.stored_size, header.size)
    )
    if fits_stored != fits_upright:
        return fits_stored
    # An upright size proves that the tag was applied. A stored size may have been added by a converter that ignored it.
    return False if picture.size == header.size != header.stored_size else None


def _posed_as_stored(picture: LabelledPicture, header: Header, usual: Points | None) -> bool | None:
    if usual is not None:
        stored, upright = (
            np.mean([_similarity(face.points, usual) for face in each.faces]) > SAME_POSE
            for each in (_turned(picture, header), picture)
        )
        if stored != upright:
            return bool(stored)
    return True if picture.size == header.stored_size != header.size else None


def _usual_pose(shapes: list[Points], labels: Labels) -> Points | None:
    """A shape that lies as nearly all of these do, if they agree."""
    if starts_with_ibug(labels.scheme):
        face = np.full((len(labels.scheme), 2), np.nan)
        face[list(UPRIGHT_FACE)] = list(UPRIGHT_FACE.values())
        return face
    if not shapes:
        return None
    fullest = min(shapes, key=lambda points: np.isnan(points).sum())
    return fullest if np.mean([_similarity(points, fullest) > SAME_POSE for points in shapes]) >= 0.9 else None


def _similarity(first: Points, second: Points) -> float:
    """The correlation of two shapes, whatever their place and size: for one shape, the cosine of its turn."""
    shared = ~np.isnan(first + second).any(axis=1)
    if shared.sum() < 2:
        return 0.0
    one, other = (points[shared] - points[shared].mean(axis=0) for points in (first, second))
    return float((one * other).sum() / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-12))


def _turned(picture: LabelledPicture, header: Header) -> LabelledPicture:
    def turned_box(box: Box) -> Box:
        return bounding_box(header.upright(np.array([box[:2], np.add(box[:2], box[2:])])))

    faces = tuple(LabelledFace(header.upright(face.points), face.hidden) for face in picture.faces)
    return replace(
        picture, faces=faces, ignore=tuple(map(turned_box, picture.ignore)), size=picture.size and header.size
    )


def encode_png(pixels: Image) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def copy_pictures(paths: Sequence[Path], folder: Path) -> list[Path]:
    """Copy each under a stem of its own, replacing nothing.

    A photo with an EXIF rotation is stored upright as PNG, since dlib and others ignore the tag.
    """
    folder.mkdir(parents=True, exist_ok=True)
    taken = {path.stem.casefold() for path in folder.iterdir()}
    copies = []
    for path in paths:
        stem, number = path.stem.lstrip(".") or "picture", 1
        name = stem
        while name.casefold() in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(name.casefold())
        if read_header(path).is_turned:
            copy = folder / f"{name}.png"
            copy.write_bytes(encode_png(read_photo(path)))
        else:
            copy = path.copy(folder / f"{name}{path.suffix}")
        copies.append(copy)
    return copies

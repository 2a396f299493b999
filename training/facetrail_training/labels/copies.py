"""Copies of pictures, for formats that want them in one folder or cannot tell which way up they are."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import cv2

from facetrail.video.photo import read_photo
from facetrail_training.labels.orientation import read_header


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
            copy.write_bytes(cv2.imencode(".png", cv2.cvtColor(read_photo(path), cv2.COLOR_RGB2BGR))[1].tobytes())
        else:
            copy = shutil.copyfile(path, folder / f"{name}{path.suffix}")
        copies.append(copy)
    return copies

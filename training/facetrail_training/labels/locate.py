"""Picture names in label files, which are often written on another computer or from another folder."""

import os
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PureWindowsPath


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
        return {_folded(path.name): path for path in parent.iterdir()} if os.path.isdir(parent) else {}  # noqa: PTH112

    def find(path: Path) -> Path | None:
        # os.path answers False, where pathlib raises, for a name that is too long.
        return path if os.path.isfile(path) else listing(path.parent).get(_folded(path.name))  # noqa: PTH113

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

"""Asking for files."""

from collections.abc import Iterable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from facetrail.video.inputs import MEDIA_SUFFIXES
from napari_facetrail.editing.review import TRACK_SUFFIXES


def choose_project(parent: QWidget | None) -> Path | None:
    return _path(QFileDialog.getExistingDirectory(parent, "Open a project, or choose an empty folder for a new one"))


def choose_folder(parent: QWidget | None) -> Path | None:
    return _path(QFileDialog.getExistingDirectory(parent, "Add a folder of photos or videos"))


def choose_media(parent: QWidget | None) -> list[Path]:
    names, _ = QFileDialog.getOpenFileNames(parent, "Add photos or videos", "", _filter("Media", MEDIA_SUFFIXES))
    return list(map(Path, names))


def choose_tracks(parent: QWidget | None) -> Path | None:
    return _path(QFileDialog.getOpenFileName(parent, "Review tracks", "", _filter("Tracks", TRACK_SUFFIXES))[0])


def choose_video(parent: QWidget | None, tracks: Path) -> Path | None:
    title = f"Where is the video of {tracks.name}?"
    return _path(QFileDialog.getOpenFileName(parent, title, str(tracks.parent), _filter("Media", MEDIA_SUFFIXES))[0])


def _path(name: str) -> Path | None:
    return Path(name) if name else None


def _filter(title: str, suffixes: Iterable[str]) -> str:
    return f"{title} ({' '.join(f'*{suffix}' for suffix in sorted(suffixes))});;All files (*)"

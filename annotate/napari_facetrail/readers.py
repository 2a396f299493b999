"""What napari calls when a project or a tracks file is dropped on its window."""

from collections.abc import Callable
from pathlib import Path

import napari

from facetrail.tracks.files import is_tracks
from facetrail_training.labels.project import MARKER, Project, is_project

NO_LAYERS = [(None,)]  # the workbench makes its own

Reader = Callable[[str], list[tuple[None]]]


def project_reader(path: str | list[str]) -> Reader | None:
    return _open_project if isinstance(path, str) and is_project(_folder(path)) else None


def tracks_reader(path: str | list[str]) -> Reader | None:
    return _review_tracks if isinstance(path, str) and is_tracks(Path(path)) else None


def _folder(path: str) -> Path:
    return Path(path).parent if Path(path).name == MARKER else Path(path)


def _open_project(path: str) -> list[tuple[None]]:
    from napari_facetrail.window.workbench import workbench_of

    bench = workbench_of(napari.current_viewer())
    with bench.reporting():
        bench.open(Project(_folder(path)))
    return NO_LAYERS


def _review_tracks(path: str) -> list[tuple[None]]:
    from napari_facetrail.window import tasks
    from napari_facetrail.window.workbench import workbench_of

    bench = workbench_of(napari.current_viewer())
    with bench.reporting():
        tasks.review(bench, Path(path))
    return NO_LAYERS

"""What napari calls for the sample, and when a project or a tracks file is dropped on its window."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from facetrail.tracks.files import is_tracks
from facetrail_training.labels.project import MARKER, Project, is_project

NO_LAYERS = [(None,)]  # the workbench makes its own

Reader = Callable[[str], list[tuple[None]]]

SCALE = 0.25  # picture pixels to a screen pixel, when zoomed to the face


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


def fitted_portrait() -> list[tuple[Any, dict[str, Any], str]]:
    """NASA's public-domain portrait of Eileen Collins, from scikit-image, fitted by the shipped model."""
    import skimage.data

    from facetrail.align.model import load_model
    from napari_facetrail.editing.edits import ModelFitter
    from napari_facetrail.window.scene import Scene, curves, markers

    image, model = skimage.data.astronaut(), load_model()
    scene = Scene("sample", image, model.scheme, ModelFitter(model).predict(image))
    (vectors, colours), marks = curves(scene), markers(scene)
    return [
        (image, {"name": "portrait"}, "image"),
        (vectors, {"name": "parts", "edge_color": colours, "edge_width": 2 * SCALE, "vector_style": "line"}, "vectors"),
        (marks.places, {"name": "points", "face_color": marks.fills, "size": marks.sizes * SCALE}, "points"),
    ]

"""Pointing napari's camera at the picture, a face or a part."""

import napari
import numpy as np

from facetrail.errors import FacetrailError
from facetrail.model.face import Points, box_around
from napari_facetrail.editing.edits import part_of
from napari_facetrail.window.scene import Scene


def to_picture(viewer: napari.Viewer, scene: Scene) -> None:
    _fill(viewer, np.array([(0, 0), scene.image.shape[1::-1]], float) - 0.5, margin=0.04)


def to_face(viewer: napari.Viewer, scene: Scene) -> None:
    if (points := _face_points(scene)) is None:
        to_picture(viewer, scene)
    else:
        _fill(viewer, points, margin=0.5)


def to_part(viewer: napari.Viewer, scene: Scene) -> None:
    points = _face_points(scene)
    if points is None or scene.point is None or np.isnan(points[scene.point]).any():
        raise FacetrailError("Click a point first.")
    # A point that is on no curve shows with its surroundings.
    around = points[scene.point] + np.array([[-0.08], [0.08]]) * box_around(points)[2]
    _fill(viewer, np.concatenate([points[part_of(scene.scheme, scene.point)], around]), margin=0.6)


def follow(viewer: napari.Viewer, before: Scene | None, scene: Scene) -> None:
    """Zoom to a new picture's face. Otherwise hold still, unless what has become current is out of sight."""
    points = _face_points(scene)
    if before is None or before.source != scene.source:
        (to_picture if scene.face is None else to_face)(viewer, scene)
    elif points is None or scene.face is None:
        return
    elif scene.point is not None:
        if (before.face, before.point) != (scene.face, scene.point) and _out_of_sight(viewer, points[scene.point]):
            viewer.scene.camera.center = tuple(points[scene.point, ::-1])
    elif (before.image is not scene.image or before.face != scene.face) and _out_of_sight(viewer, points):
        to_face(viewer, scene)


def _face_points(scene: Scene) -> Points | None:
    """None while a face is still being clicked in."""
    face = scene.faces[scene.face or 0] if scene.faces else None
    return face.points if face and face.placed.any() and (face.accepted or (face.placed | face.hidden).all()) else None


def _fill(viewer: napari.Viewer, points: Points, margin: float) -> None:
    low, high = np.fmin.reduce(points), np.fmax.reduce(points)
    extent = np.maximum(high - low, 10)[::-1] * (1 + margin)
    viewer.scene.camera.center = tuple((low + high)[::-1] / 2)
    viewer.scene.camera.zoom = float((np.array(viewer.canvas.size) / extent).min())


def _out_of_sight(viewer: napari.Viewer, points: Points) -> bool:
    camera = viewer.scene.camera
    return bool((np.abs(points[..., ::-1] - camera.center[-2:]) > np.array(viewer.canvas.size) / 2 / camera.zoom).any())

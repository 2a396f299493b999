"""Three layers that show a scene, and the zoom on them.

Nothing is read back from the layers, so no tool of napari's can harm a label.
"""

from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer, Vectors
from napari.layers import Points as PointsLayer
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from facetrail.errors import FacetrailError
from facetrail.model.face import Points, box_around
from napari_facetrail.editing.edits import part_of
from napari_facetrail.window.scene import WHITE, Markers, Scene, curves, markers

CURVE_WIDTH, BORDER_WIDTH = 1.8, 1.2  # screen pixels
ROOM_PER_POINT = 4  # screen pixels of a face's size; with less, marks would crowd
TRANSFORMS = {"scale": (1, 1), "translate": (0, 0), "rotate": 0, "shear": (0,), "affine": np.eye(3)}


def _set_data(layer: PointsLayer | Vectors, data: NDArray[np.float64]) -> None:
    """In place where possible: new data makes napari work out every layer's extent, which is most of a drag's cost."""
    if layer.data.shape != data.shape:
        layer.data = data
    elif not np.array_equal(layer.data, data):
        layer.data[...] = data
        layer.refresh(thumbnail=False, highlight=False, extent=False)


class Canvas(QObject):
    spoiled = Signal()  # something else has changed or removed a layer, which calls for `rebuild`

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._scene: Scene | None = None
        self._markers: Markers | None = None
        self._box: NDArray[np.float64] | None = None
        self._drawing = False
        self._repair = QTimer(self, singleShot=True, interval=0)
        self._repair.timeout.connect(self.spoiled)
        self._make_layers()
        viewer.scene.camera.events.zoom.connect(self._on_zoom)
        viewer.layers.events.removed.connect(self._on_removed)

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.picture, self.curves, self.landmarks

    def show(self, scene: Scene | None) -> None:
        self._scene = scene
        self._drawing = True
        try:
            if scene is None:
                self._remove_layers()
            else:
                self._draw(scene)
        finally:
            self._drawing = False

    def show_box(self, corners: NDArray[np.float64] | None) -> None:
        """Outline the box between two x, y corners while it is being dragged out."""
        self._box = corners
        self.show(self._scene)

    def toggle_marks(self) -> None:
        self.curves.visible = self.landmarks.visible = not self.landmarks.visible

    def _make_layers(self) -> None:
        blank = np.zeros((8, 8, 3), np.uint8)
        self.picture = Image(blank, rgb=True, name="picture", interpolation2d="linear", contrast_limits=(0, 255))
        self.curves = Vectors(np.empty((0, 2, 2)), name="curves", vector_style="line", opacity=0.85)
        self.landmarks = PointsLayer(np.empty((0, 2)), name="landmarks", border_width_is_relative=False)
        self._markers = None
        self._curve_colours = np.empty((0, 4))
        for layer in self.layers:
            layer.locked = True
            layer.events.mode.connect(self._on_mode)
            for name in ("data", *TRANSFORMS):
                getattr(layer.events, name).connect(self._on_tampering)

    def _remove_layers(self) -> None:
        for layer in self.layers:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def _draw(self, scene: Scene) -> None:
        if self.picture.data is not scene.image:
            self.picture.data = scene.image
        self._draw_curves(scene)
        self._draw_markers(markers(scene))
        for layer in self.layers:
            if layer not in self._viewer.layers:
                self._viewer.add_layer(layer)
                self._viewer.layers.selection.active = self.picture

    def _draw_curves(self, scene: Scene) -> None:
        vectors, colours = curves(scene)
        if self._box is not None:
            (left, top), (right, bottom) = self._box
            corners = np.array([(top, left), (top, right), (bottom, right), (bottom, left)])
            vectors = np.concatenate([vectors, np.stack([corners, np.roll(corners, -1, axis=0) - corners], axis=1)])
            colours = np.concatenate([colours, [WHITE] * 4])
        _set_data(self.curves, vectors)
        if len(colours) and not np.array_equal(colours, self._curve_colours):
            self.curves.edge_color = colours
        self._curve_colours = colours

    def _draw_markers(self, new: Markers) -> None:
        """Every property that is set costs napari a redraw, so only those that differ are."""
        old, self._markers = self._markers, new
        layer = self.landmarks
        _set_data(layer, new.places)
        if not len(new.places):
            return
        if old is None or not np.array_equal(old.sizes, new.sizes):
            self._resize()
        for field, name in (("symbols", "symbol"), ("fills", "face_color"), ("borders", "border_color")):
            if old is None or not np.array_equal(getattr(old, field), getattr(new, field)):
                setattr(layer, name, getattr(new, field))

    def _resize(self) -> None:
        """Marks keep their size on screen, so zooming in uncovers what is beneath, but shrink on a small face."""
        zoom = self._viewer.scene.camera.zoom
        if self._scene and (sides := [box_around(face.points)[2] for face in self._scene.faces if face.placed.all()]):
            zoom /= np.clip(max(sides) * zoom / (ROOM_PER_POINT * len(self._scene.scheme)), 0.6, 1)
        if self._markers is not None and len(self._markers.sizes) == len(self.landmarks.data) > 0:
            self.landmarks.size = self._markers.sizes / zoom
            self.landmarks.border_width = BORDER_WIDTH / zoom
        if self.curves.edge_width != CURVE_WIDTH / zoom:
            self.curves.edge_width = CURVE_WIDTH / zoom

    def _on_zoom(self, _event: Any) -> None:
        if self._scene is not None:
            self._resize()

    def _on_mode(self, event: Any) -> None:
        if event.source.mode != "pan_zoom":
            event.source.mode = "pan_zoom"

    def _on_removed(self, event: Any) -> None:
        if event.value in self.layers:
            self._on_tampering(event)

    def _on_tampering(self, _event: Any) -> None:
        if not self._drawing:
            self._repair.start()

    def rebuild(self) -> None:
        scene, camera = self._scene, self._viewer.scene.camera
        centre, zoom = camera.center, camera.zoom
        self.show(None)
        self._make_layers()
        self.show(scene)
        camera.center, camera.zoom = centre, zoom


def zoom_to_picture(viewer: napari.Viewer, scene: Scene) -> None:
    _fill(viewer, np.array([(0, 0), scene.image.shape[1::-1]], float) - 0.5, margin=0.04)


def zoom_to_face(viewer: napari.Viewer, scene: Scene) -> None:
    if (points := _face_points(scene)) is None:
        zoom_to_picture(viewer, scene)
    else:
        _fill(viewer, points, margin=0.5)


def zoom_to_part(viewer: napari.Viewer, scene: Scene) -> None:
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
        (zoom_to_picture if scene.face is None else zoom_to_face)(viewer, scene)
    elif points is None or scene.face is None:
        return
    elif scene.point is not None:
        if (before.face, before.point) != (scene.face, scene.point) and _out_of_sight(viewer, points[scene.point]):
            viewer.scene.camera.center = tuple(points[scene.point, ::-1])
    elif (before.image is not scene.image or before.face != scene.face) and _out_of_sight(viewer, points):
        zoom_to_face(viewer, scene)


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

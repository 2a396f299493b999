"""Three layers that show a scene. Nothing is read back from them, so no tool of napari's can harm a label."""

from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer, Points, Vectors
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from facetrail.model.face import box_around
from napari_facetrail.window.scene import WHITE, Markers, Scene, curves, markers

CURVE_WIDTH, BORDER_WIDTH = 1.8, 1.2  # screen pixels
ROOM_PER_POINT = 4  # screen pixels of a face's size; with less, marks would crowd
TRANSFORMS = {"scale": (1, 1), "translate": (0, 0), "rotate": 0, "shear": (0,), "affine": np.eye(3)}


def _set_data(layer: Points | Vectors, data: NDArray[np.float64]) -> None:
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
        self.landmarks = Points(np.empty((0, 2)), name="landmarks", border_width_is_relative=False)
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

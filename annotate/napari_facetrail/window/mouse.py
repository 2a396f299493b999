"""What the mouse does on the canvas, whichever layer is selected."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from facetrail.model.face import Points
from napari_facetrail.editing.document import Document
from napari_facetrail.editing.edits import part_of

if TYPE_CHECKING:
    from napari_facetrail.window.workbench import Workbench

REACH = 12  # screen pixels from a point within which a press takes hold of it
SLOP = 3  # screen pixels that the mouse may move in a click
LEFT_BUTTON = 1


def on_press(bench: Workbench, _viewer: Any, event: Any) -> Iterator[None]:
    """napari resumes this at each move and at the release, with `event` brought up to date."""
    document, active = bench.document, bench.viewer.layers.selection.active
    if document is None or document.page is None or bench.review or event.button != LEFT_BUTTON:
        return
    if "Alt" in event.modifiers or (active is not None and active.mode != "pan_zoom"):
        return  # napari's own zoom box, or a tool on a layer of the user's
    zoom = bench.viewer.scene.camera.zoom
    held = _nearest(document, _position(event), REACH / zoom)
    with bench.reporting():
        document.drop()  # in case a release never arrived
        if bench.boxing:
            yield from _draw_box(bench, document, event)
        elif document.placing:
            # Points may lie closer together than the reach, so only a drag takes hold of one here.
            yield from _place_or_drag(document, event, held)
        elif held:
            document.select(*held)
            event.handled = True  # or the picture would pan
            yield from _drag(document, event, held[1], _position(event), np.array(event.pos))


def _place_or_drag(document: Document, event: Any, held: tuple[int, int] | None) -> Iterator[None]:
    waiting = document.face_index, document.point
    start, pixel = _position(event), np.array(event.pos)
    event.handled = held is not None
    while event.type != "mouse_release" and not _has_moved(event, pixel):
        yield
    if not _has_moved(event, pixel):
        document.place(start)
    elif held:
        document.select(*held)
        yield from _drag(document, event, held[1], start, pixel)
        document.select(*waiting)


def _drag(document: Document, event: Any, point: int, start: Points, pixel: Points) -> Iterator[None]:
    indices: list[int] | None = [point]
    if "Shift" in event.modifiers:
        indices = part_of(document.scheme, point)
    elif "Control" in event.modifiers or "Meta" in event.modifiers:
        indices = None
    while event.type != "mouse_release" and not _has_moved(event, pixel):
        yield
    if not _has_moved(event, pixel):
        return
    document.drag(indices, _position(event) - start)
    while event.type == "mouse_move":
        yield
        if not document.dragging:  # a key has ended it
            return
        document.drag(indices, _position(event) - start)
    document.drop()


def _draw_box(bench: Workbench, document: Document, event: Any) -> Iterator[None]:
    start = _position(event)
    event.handled = True
    yield
    while event.type == "mouse_move":
        bench.canvas.show_box(np.array([start, _position(event)]))
        yield
    bench.canvas.show_box(None)
    if bench.boxing:
        bench.boxing = False
        (x, y), (width, height) = np.minimum(start, _position(event)), np.abs(_position(event) - start)
        document.add_face_in_box((x, y, width, height))


def _nearest(document: Document, position: Points, reach: float) -> tuple[int, int] | None:
    """The face and point under the mouse. Of points that coincide, as on closed lips, the current one wins."""
    if not (document.page and document.page.faces):
        return None
    distances = np.linalg.norm(np.array([face.points for face in document.page.faces]) - position, axis=2)
    distances = np.nan_to_num(distances, nan=np.inf)
    if document.point is not None:
        distances[document.face_index, document.point] -= reach / 4
    face, point = np.unravel_index(distances.argmin(), distances.shape)
    return (int(face), int(point)) if distances[face, point] <= reach else None


def _position(event: Any) -> Points:
    return np.array(event.position[-2:], float)[::-1]


def _has_moved(event: Any, pixel: Points) -> bool:
    return bool(np.abs(np.array(event.pos) - pixel).max() >= SLOP)

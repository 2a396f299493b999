"""The panel that names the current face and point, shows where it belongs, and lists the keys."""

import napari
import numpy as np
from qtpy.QtCore import QLineF, QPointF, QSize, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QSizePolicy, QVBoxLayout, QWidget

from facetrail.model.face import Points
from facetrail.model.scheme import Scheme
from napari_facetrail.editing.document import Document
from napari_facetrail.editing.edits import doubtful
from napari_facetrail.window.commands import button_grid, plain_label
from napari_facetrail.window.scene import point_colours, segments
from napari_facetrail.window.workbench import workbench_of

MARGIN = 14


class FacePanel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._bench = bench = workbench_of(napari_viewer)
        self.diagram = Diagram()
        self.point = plain_label(style="font-weight: bold")
        self.face = plain_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(3)
        layout.addWidget(self.diagram, 1)
        for label in (self.point, self.face):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            label.setWordWrap(False)
            label.setMinimumWidth(1)  # a long name must not widen the panel
            layout.addWidget(label)
        layout.addLayout(button_grid(bench, "Face", "Point", "Picture", "View"))
        layout.addStretch()
        self.diagram.picked.connect(self._pick)
        bench.changed.connect(self._refresh)
        self._refresh()

    def _pick(self, point: int) -> None:
        if (document := self._bench.document) and document.face and not self._bench.review:
            document.select(document.face_index, point)

    def _refresh(self) -> None:
        document = None if self._bench.review else self._bench.document
        for widget in (self.diagram, self.point, self.face):
            widget.setVisible(document is not None)
        if document:
            shape = document.fitter.shape
            if shape is None and document.face:
                shape = document.face.points
            self.diagram.show_point(document.scheme, shape, document.point)
            self._bench.actions["Refit"].setText(f"Refit: {'on' if document.refitting else 'off'}")
            self.point.setText(_describe_point(document))
            self.face.setText(_describe_face(document))


def _describe_point(document: Document) -> str:
    face, point = document.face, document.point
    if face is None or point is None:
        return "No point chosen"
    if face.hidden[point]:
        state = "hidden"
    elif not face.placed[point]:
        state = "not placed"
    elif face.accepted or face.pinned[point]:
        state = "accepted" if face.accepted else "pinned"
    else:
        state = f"{face.confidence[point]:.0%} sure" if document.fitter.model else "from the mean"
    return f"{point} · {document.scheme.points[point]} · {state}"


def _describe_face(document: Document) -> str:
    if document.page is None or (face := document.face) is None:
        return "No face"
    parts = [f"Face {document.face_index + 1} of {len(document.page.faces)}", face.status.value]
    if count := doubtful(face).sum():
        parts.append(f"{count} doubtful")
    return " · ".join(parts)


class Diagram(QWidget):
    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._scheme: Scheme | None = None
        self._shape: Points | None = None
        self._point: int | None = None
        self.setMinimumHeight(110)
        self.setMaximumHeight(260)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def sizeHint(self) -> QSize:
        return QSize(200, 200)

    def show_point(self, scheme: Scheme, shape: Points | None, point: int | None) -> None:
        if scheme is not self._scheme or shape is not self._shape or point != self._point:
            self._scheme, self._shape, self._point = scheme, shape, point
            self.update()

    def paintEvent(self, _event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("#1b1d22"))
            if self._scheme is None or (places := self._places()) is None:
                return
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            placed = ~np.isnan(places[:, 0])
            for ends, colour in zip(*segments(self._scheme), strict=True):
                if placed[ends].all():
                    painter.setPen(QPen(QColor.fromRgbF(*colour * (1, 1, 1, 0.7)), 1))
                    painter.drawLine(QLineF(*places[ends].ravel()))
            painter.setPen(Qt.PenStyle.NoPen)
            for place, colour in zip(places[placed], point_colours(self._scheme)[placed], strict=True):
                painter.setBrush(QColor.fromRgbF(*colour))
                painter.drawEllipse(QPointF(*place), 1.8, 1.8)
            if self._point is not None and placed[self._point]:
                painter.setPen(QPen(QColor("white"), 2))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawEllipse(QPointF(*places[self._point]), 7, 7)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (places := self._places()) is not None:
            at = event.position()
            self.picked.emit(int(np.nanargmin(np.linalg.norm(places - (at.x(), at.y()), axis=1))))

    def _places(self) -> Points | None:
        if self._shape is None or np.isnan(self._shape).all():
            return None
        low, high = np.fmin.reduce(self._shape), np.fmax.reduce(self._shape)
        size = np.array([self.width(), self.height()])
        return (self._shape - (low + high) / 2) * ((size - 2 * MARGIN) / (high - low + 1e-9)).min() + size / 2

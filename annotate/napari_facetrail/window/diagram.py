"""A small drawing of the scheme that shows where the current point belongs."""

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QSize, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QSizePolicy, QWidget

from facetrail.model.face import Points
from facetrail.model.scheme import Scheme
from napari_facetrail.window.scene import point_colours, segments

MARGIN = 14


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

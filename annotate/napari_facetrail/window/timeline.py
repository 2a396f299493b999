"""The panel under the picture: a strip to scrub a video by, and a line that says what to do or what went wrong."""

import napari
import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QRectF, Qt, QTimer, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QHBoxLayout, QSizePolicy, QVBoxLayout, QWidget

from facetrail.model.face import DOUBTFUL
from napari_facetrail.editing.catalogue import State
from napari_facetrail.window.commands import plain_label
from napari_facetrail.window.project_panel import STATE_STYLES
from napari_facetrail.window.workbench import Workbench, workbench_of

GROUND, SURE, UNSURE, UNSURE_GROUND = (27, 29, 34), (70, 130, 180), (240, 70, 70), (100, 34, 38)
PROBLEM_STYLE = "background: #a82828; color: white; padding: 3px; border-radius: 3px"


def plot(confidence: NDArray[np.float64], width: int, height: int) -> NDArray[np.uint8]:
    """An RGB bar chart. A column shows the worst of its frames, so that one bad frame in an hour is still seen."""
    lowest = np.fmin.reduceat(confidence, np.arange(width) * len(confidence) // width)
    bars = np.arange(height)[::-1, None] < np.nan_to_num(lowest) * height
    bad = (lowest < DOUBTFUL)[:, None]
    return np.where(bars[..., None], np.where(bad, UNSURE, SURE), np.where(bad, UNSURE_GROUND, GROUND)).astype(np.uint8)


class Strip(QWidget):
    """The length of a video, with the current frame, the stored ones and, under review, the confidence."""

    scrubbed = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._index, self._length = 0, 1
        self._marks: list[tuple[int, State]] = []
        self._confidence: NDArray[np.float64] | None = None
        self._plot: NDArray[np.uint8] | None = None
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_position(
        self, index: int, length: int, marks: list[tuple[int, State]], confidence: NDArray[np.float64] | None
    ) -> None:
        if confidence is not self._confidence:
            self._confidence, self._plot = confidence, None
        self._index, self._length, self._marks = index, length, marks
        self.setFixedHeight(22 if confidence is None else 56)
        self.update()

    def paintEvent(self, _event: QPaintEvent) -> None:
        width, height = self.width(), self.height()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(*GROUND))
            if self._confidence is not None:
                if self._plot is None or self._plot.shape[:2] != (height, width):
                    self._plot = plot(self._confidence, width, height)
                painter.drawImage(0, 0, QImage(self._plot.data, width, height, 3 * width, QImage.Format.Format_RGB888))
            for frame, state in self._marks:
                painter.fillRect(QRectF(self._x(frame) - 1.5, 3, 3, 16), STATE_STYLES[state][1] or QColor("#8a93a0"))
            painter.fillRect(QRectF(self._x(self._index) - 1, 0, 2, height), QColor("white"))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        column = int(np.clip(event.position().x(), 0, self.width() - 1))
        first, last = (each * self._length // self.width() for each in (column, column + 1))
        if self._confidence is not None and last > first:  # to the frame that the column shows
            first += int(np.nan_to_num(self._confidence[first:last], nan=1).argmin())
        self.scrubbed.emit(first)

    mouseMoveEvent = mousePressEvent

    def _x(self, frame: int) -> float:
        return (frame + 0.5) * self.width() / self._length


class TimelinePanel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._bench = bench = workbench_of(napari_viewer)
        self.strip, self.position, self.message = Strip(), plain_label(), plain_label()
        self.position.setWordWrap(False)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.message.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        line = QHBoxLayout()
        line.addWidget(self.message, 1)
        line.addWidget(self.position)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 2, 4, 2)
        layout.addWidget(self.strip)
        layout.addLayout(line)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Maximum)

        # The mouse is faster than the decoder, so only the latest wish is served.
        self._wanted = 0
        self._seek = QTimer(self, singleShot=True, interval=0)
        self._seek.timeout.connect(self._go)
        self.strip.scrubbed.connect(self._want)
        bench.changed.connect(self._refresh)
        bench.said.connect(self._show_message)
        self._refresh()

    def _want(self, index: int) -> None:
        self._wanted = index
        self._seek.start()

    def _go(self) -> None:
        with self._bench.reporting():
            self._bench.navigator.go_to(self._wanted)

    def _refresh(self) -> None:
        bench = self._bench
        if position := bench.navigator.position():
            index, times = position
            confidence = bench.review.confidence if bench.review else None
            self.strip.show_position(index, len(times), _stored_frames(bench), confidence)
            minutes, seconds = divmod(times[min(index, len(times) - 1)], 60)
            sure = "" if confidence is None or np.isnan(confidence[index]) else f" · confidence {confidence[index]:.2f}"
            self.position.setText(f"frame {index} of 0-{len(times) - 1} · {minutes:.0f}:{seconds:06.3f}{sure}")
        self.strip.setVisible(position is not None)
        self.position.setVisible(position is not None)
        self._show_message()

    def _show_message(self) -> None:
        bench = self._bench
        read_only = bench.document.history.read_only if bench.document else None
        problem = bench.message if bench.is_problem else read_only
        self.message.setText(problem or f"{bench.message}  {_hint(bench)}".strip())
        style = PROBLEM_STYLE if problem else "padding: 3px"
        if self.message.styleSheet() != style:
            self.message.setStyleSheet(style)


def _stored_frames(bench: Workbench) -> list[tuple[int, State]]:
    document = bench.document
    if bench.review or not (document and document.page and document.page.annotation.video):
        return []
    return document.catalogue.frames_of(document.page.annotation.video)


def _hint(bench: Workbench) -> str:
    document = bench.document
    if bench.review:
        return f"{bench.review.path.name}: click the plot to jump, W finds doubtful frames, K sends one to the project."
    if document is None:
        return "Open a project, or tracks to review."
    if bench.navigator.waiting:
        return "Counting the video's frames…"
    if document.page is None:
        return "Add photos or videos, or drop them on the list."
    if bench.boxing:
        return "Drag a box around the face, from brows to chin."
    if document.placing and document.point is not None:
        return f"Click {document.scheme.points[document.point]}, or press H if it cannot be seen."
    if document.face is None:
        return "No face here. B starts one from a box and C from clicks; Enter says that there is none."
    if document.face.accepted:
        return "Accepted and saved. N goes to the next unlabelled picture."
    return "Drag a point to pin it; with Shift its part, with Ctrl the whole face. Enter accepts."

"""A live session on screen, which needs only Qt: the view, and the window of `facetrail live`."""

import threading
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np
from qtpy.QtCore import QEventLoop, QRectF, QSize, QSizeF, Qt, Signal
from qtpy.QtGui import QCloseEvent, QImage, QKeySequence, QPainter, QPaintEvent
from qtpy.QtWidgets import QCheckBox, QHBoxLayout, QLabel, QPushButton, QShortcut, QSizePolicy, QVBoxLayout, QWidget

from facetrail.model.face import Image
from facetrail.stages.live.session import Session
from facetrail.video.drawing import Painter
from facetrail.video.frame import Frame

RECENT = 30  # frames over which the rate and the latency are taken
SILENCE = 1.0  # seconds without a frame after which the view says so


class Screen(QWidget):
    """A picture, as large as fits."""

    def __init__(self) -> None:
        super().__init__()
        self.pixels: Image | None = None
        self.setMinimumSize(240, 180)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def sizeHint(self) -> QSize:
        return QSize(320, 240)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            if self.pixels is not None:
                height, width = self.pixels.shape[:2]
                place = QRectF()
                place.setSize(QSizeF(width, height).scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio))
                place.moveCenter(QRectF(self.rect()).center())
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawImage(
                    place, QImage(self.pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888)
                )


class LiveView(QWidget):
    """A thread consumes the frames, and the view draws the newest when it has time, so it never holds them up.

    `frame` is the one on screen. `ended` carries the error that ended the frames, or None.
    """

    ended = Signal(object)
    _arrived = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.frame: Frame | None = None
        self.session: Session | None = None
        self._thread: threading.Thread | None = None
        self._newest: deque[Frame] = deque(maxlen=1)
        self._recent: deque[tuple[float, float]] = deque(maxlen=RECENT)  # when a frame was done, and its latency
        self.picture = Screen()
        self.status = QLabel()
        self.status.setTextFormat(Qt.TextFormat.PlainText)
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.mirror = QCheckBox("Mirror")
        self.afresh = QPushButton("Search afresh")
        self.mirror.toggled.connect(self._draw)
        self.afresh.clicked.connect(lambda: self.session and self.session.search_afresh())
        self._arrived.connect(self._take)
        switches = QHBoxLayout()
        for switch in (self.mirror, self.afresh):
            switch.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            switches.addWidget(switch)
        switches.insertStretch(1)
        column = QVBoxLayout(self)
        column.addWidget(self.picture)
        column.addWidget(self.status)
        column.addLayout(switches)
        self.startTimer(200)  # which also gives Python its turn to handle Ctrl-C

    def start(self, session: Session, frames: Iterable[Frame]) -> None:
        """`frames` are the session's, perhaps through further stages."""
        self.session, self.frame, self._painter = session, None, Painter(session.model.scheme)
        self._painter.warm_up()
        self._recent.clear()
        self._thread = threading.Thread(
            target=self._consume, args=(session, frames), name="facetrail-live", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        if self.session and self._thread:
            self.session.stop()
            self._thread.join()
        self.session = None

    def timerEvent(self, _: object) -> None:
        recent = list(self._recent)
        if self.session is None:
            return
        if len(recent) < 2 or time.monotonic() - recent[-1][0] > SILENCE:
            self.status.setText(f"Waiting for {self.session.feed.source.name}")
            return
        rate = (len(recent) - 1) / max(recent[-1][0] - recent[0][0], 1e-3)
        latency = 1000 * np.median([latency for _, latency in recent])
        self.status.setText(f"{rate:.0f} frames/s   latency {latency:.1f} ms   {self.session.dropped} dropped")

    def _consume(self, session: Session, frames: Iterable[Frame]) -> None:
        failure = None
        try:
            for frame in frames:
                self._recent.append((time.monotonic(), session.latency))
                self._newest.append(frame)
                self._arrived.emit()
        except Exception as error:
            failure = error
        self.ended.emit(failure)

    def _take(self) -> None:
        if self._newest:
            self.frame = self._newest.pop()
            self._draw()

    def _draw(self) -> None:
        if self.frame is None or self.frame.picture is None:
            return
        rgb, faces = self.frame.picture.rgb(), self.frame.faces
        if self.mirror.isChecked():  # before drawing, so that ids stay readable
            cv2.flip(rgb, 1, rgb)
            faces = [replace(face, points=face.points * (-1, 1) + (rgb.shape[1] - 1, 0)) for face in faces]
        self._painter.draw_rgb(rgb, faces)
        self.picture.pixels = rgb
        self.picture.update()


class LiveWindow(LiveView):
    """It closes when the frames end, and closing it ends them."""

    closed = Signal()

    def __init__(self, title: str) -> None:
        super().__init__()
        self.failure: Exception | None = None
        self.setWindowTitle(f"{title} - facetrail")
        self.resize(900, 740)
        self.mirror.setText("Mirror (M)")
        self.afresh.setText("Search afresh (R)")
        for key, action in {
            "M": self.mirror.toggle,
            "R": self.afresh.click,
            "Q": self.close,
            "Esc": self.close,
        }.items():
            QShortcut(QKeySequence(key), self).activated.connect(action)
        self.ended.connect(self._finish)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.stop()

    def _finish(self, failure: Exception | None) -> None:
        self.failure = failure
        self.close()
        self.closed.emit()


def show_window(session: Session, frames: Iterable[Frame]) -> None:
    """Show the frames until they end, and raise what they raised."""
    window, loop = LiveWindow(session.feed.source.name), QEventLoop()
    window.closed.connect(loop.quit)
    window.show()
    window.start(session, frames)
    try:
        loop.exec()
    finally:
        window.stop()
    if window.failure:
        raise window.failure

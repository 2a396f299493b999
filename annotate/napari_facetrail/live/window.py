"""The window of `facetrail live`."""

from collections.abc import Iterable

from qtpy.QtCore import QEventLoop, Signal
from qtpy.QtGui import QCloseEvent, QKeySequence
from qtpy.QtWidgets import QShortcut

from facetrail.stages.live.session import Session
from facetrail.video.frame import Frame
from napari_facetrail.live.view import LiveView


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

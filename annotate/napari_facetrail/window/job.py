"""One piece of long work at a time, beside the window, with progress and cancel."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from facetrail.errors import FacetrailError
from napari_facetrail.editing.progress import Cancelled, Progress

POLL_MILLISECONDS = 50


class Job(QObject):
    """The window polls the work, which so never touches Qt, however often it reports."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.state = ("", 0, 0)
        self._future: Future[Any] | None = None
        self._cancelled = threading.Event()
        self._worker = ThreadPoolExecutor(1)
        self._timer = QTimer(self, interval=POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)

    @property
    def running(self) -> bool:
        return self._future is not None

    def start(self, title: str, work: Callable[[Progress], Any], then: Callable[[Future[Any]], None]) -> None:
        """`then` is called in the window's thread, however the work ends."""
        self.require_idle()
        self.state, self._then = (title, 0, 0), then
        self._cancelled.clear()
        self._future = self._worker.submit(work, self._progress)
        self._timer.start()
        self.changed.emit()

    def require_idle(self) -> None:
        if self.running:
            raise FacetrailError(f"Still busy ({self.state[0].lower()}): wait, or cancel it first.")

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self.cancel()
        self._worker.shutdown()

    def _progress(self, step: str, done: int, total: int) -> None:
        if self._cancelled.is_set():
            raise Cancelled
        self.state = step, done, total

    def _poll(self) -> None:
        if (future := self._future) and future.done():
            self._timer.stop()
            self._future = None
            self.changed.emit()
            self._then(future)
        else:
            self.changed.emit()

"""Moving through the video that is at hand: the one under review, or the one that the current picture is from."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer

from napari_facetrail.editing.document import Document
from napari_facetrail.editing.pages import Page

if TYPE_CHECKING:
    from napari_facetrail.window.workbench import Workbench

POLL_MILLISECONDS = 30


class Reel(QObject):
    """It never waits for a video to open: it looks again a moment later."""

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._bench = bench
        self._wanted: tuple[Document, Page | None, str, int] | None = None
        self._later = QTimer(self, singleShot=True, interval=POLL_MILLISECONDS)
        self._later.timeout.connect(self._look_again)

    @property
    def waiting(self) -> bool:
        return self._wanted is not None

    def position(self) -> tuple[int, NDArray[np.float64]] | None:
        """The current frame's number and every frame's time. A stored frame has none if its video is missing."""
        review, document = self._bench.review, self._bench.document
        if review:
            return review.index, review.seeker.times
        annotation = document.page.annotation if document and document.page else None
        if document and annotation and annotation.video and annotation.frame is not None:
            opening = document.pages.videos.opening(annotation.video, retry=False)
            if not opening.done():
                self._later.start()
            elif not opening.exception():
                return annotation.frame, opening.result().times
        return None

    def go_to(self, index: int) -> None:
        review, document = self._bench.review, self._bench.document
        if review:
            review.go_to(int(np.clip(index, 0, len(review.seeker) - 1)))
            self._bench.refresh()
        elif document and document.page and document.page.annotation.video:
            self.open(document, document.page.annotation.video, index)

    def step(self, direction: int) -> None:
        """On a photo, this steps through the pictures."""
        review, document = self._bench.review, self._bench.document
        if review:
            self.go_to(review.index + direction)
        elif document and document.page and document.page.annotation.frame is not None:
            self.go_to(document.page.annotation.frame + direction)
        elif document:
            document.step(direction)

    def open(self, document: Document, video: str, index: int, retry: bool = True) -> None:
        opening = document.pages.videos.opening(video, retry)
        if opening.done():
            self._wanted = None
            document.open_frame(video, int(np.clip(index, 0, len(opening.result()) - 1)))
        else:
            self._wanted = document, document.page, video, index
            self._later.start()

    def _look_again(self) -> None:
        if self._wanted:
            (document, page, video, index), self._wanted = self._wanted, None
            if document is self._bench.document and document.page is page:  # or the person has moved on
                with self._bench.reporting(keep_message=True):
                    self.open(document, video, index, retry=False)
        self._bench.changed.emit()

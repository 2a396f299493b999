"""The long work that a window starts: the files that it asks for, and what it does with each result."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from facetrail.errors import FacetrailError
from facetrail.video.inputs import MEDIA_SUFFIXES
from facetrail_training.work import Progress
from napari_facetrail.editing.catalogue import State
from napari_facetrail.editing.check import Finding, check_labels
from napari_facetrail.editing.document import Document
from napari_facetrail.editing.media import Added, add_media, suggest_frames
from napari_facetrail.editing.review import TRACK_SUFFIXES, Review, VideoNotFound
from napari_facetrail.editing.training import train_project

if TYPE_CHECKING:
    from napari_facetrail.window.workbench import Workbench

POLL_MILLISECONDS = 50

PROBLEMS_SHOWN = 3


class Cancelled(Exception):
    """Raised in the work when it next reports its progress."""


class Job(QObject):
    """One piece of long work at a time. The window polls it, so it never touches Qt, however often it reports."""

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


def add(bench: Workbench, paths: Sequence[Path]) -> None:
    """Add media to the project. A tracks file among them opens for review."""
    tracks = [path for path in paths if path.suffix.lower() in TRACK_SUFFIXES]
    media = [path for path in paths if path not in tracks]
    if len(tracks) > 1:
        raise FacetrailError("Tracks are reviewed one file at a time.")
    if not media:
        for path in tracks:
            review(bench, path)
        return
    document = _writable(bench)

    def show(added: Added) -> None:
        if added.keys:
            bench.go_to(added.keys[0])
        unshown = len(added.problems) - PROBLEMS_SHOWN
        lines = [
            added.summary(),
            *added.problems[:PROBLEMS_SHOWN],
            *[f"{unshown} more cannot be read."] * (unshown > 0),
        ]
        bench.say("\n".join(lines), is_problem=bool(added.problems))
        add(bench, tracks)

    bench.in_background("Adding", partial(add_media, document.project, media), show)


def suggest(bench: Workbench) -> None:
    document = _writable(bench)
    video = document.page.annotation.video if document.page else None
    if video is None:
        raise FacetrailError("Choose a video in the list first.")

    def show(count: int) -> None:
        bench.say(f"Added {count} frames to the list." if count else "No frame differs from those already in the list.")

    stored = [frame for frame, _ in document.catalogue.frames_of(video)]
    work = partial(suggest_frames, document.project, video, stored, document.fitter)
    bench.in_background("Suggesting frames", work, show)


def train(bench: Workbench) -> None:
    document = _writable(bench)
    if not document.catalogue.counts().keys() & {State.DONE, State.STARTED}:
        raise FacetrailError("Only accepted faces train, and there are none yet.")

    def use(findings: str) -> None:
        document.reload_model()
        if document.model_problem:
            raise FacetrailError(document.model_problem)
        bench.say(f"Trained {document.project.model_path}. It now fits the pictures that are left.\n{findings}")

    bench.in_background("Training", partial(train_project, document.project), use)


def check(bench: Workbench) -> None:
    def show(findings: list[Finding]) -> None:
        bench.checked.emit(findings)
        bench.say("Click a finding to go to its point." if findings else "No accepted face stands out.")

    bench.in_background("Checking labels", partial(check_labels, bench.require_document().project), show)


def review(bench: Workbench, tracks: Path, video: Path | None = None) -> None:
    def read(_progress: Progress) -> Review | None:
        try:
            return Review(tracks, video)
        except VideoNotFound:
            return None

    def show(opened: Review | None) -> None:
        if opened:
            bench.set_review(opened)
        elif found := choose_video(bench.window, tracks):
            review(bench, tracks, found)
        else:
            raise FacetrailError(f"{tracks}: its video cannot be found")

    bench.show_panels()
    bench.in_background("Reading tracks", read, show)


def _writable(bench: Workbench) -> Document:
    document = bench.require_document()
    document.history.require_writable()
    return document


def choose_project(parent: QWidget | None) -> Path | None:
    return _path(QFileDialog.getExistingDirectory(parent, "Open a project, or choose an empty folder for a new one"))


def choose_folder(parent: QWidget | None) -> Path | None:
    return _path(QFileDialog.getExistingDirectory(parent, "Add a folder of photos or videos"))


def choose_media(parent: QWidget | None) -> list[Path]:
    names, _ = QFileDialog.getOpenFileNames(parent, "Add photos or videos", "", _filter("Media", MEDIA_SUFFIXES))
    return list(map(Path, names))


def choose_tracks(parent: QWidget | None) -> Path | None:
    return _path(QFileDialog.getOpenFileName(parent, "Review tracks", "", _filter("Tracks", TRACK_SUFFIXES))[0])


def choose_video(parent: QWidget | None, tracks: Path) -> Path | None:
    title = f"Where is the video of {tracks.name}?"
    return _path(QFileDialog.getOpenFileName(parent, title, str(tracks.parent), _filter("Media", MEDIA_SUFFIXES))[0])


def _path(name: str) -> Path | None:
    return Path(name) if name else None


def _filter(title: str, suffixes: Iterable[str]) -> str:
    return f"{title} ({' '.join(f'*{suffix}' for suffix in sorted(suffixes))});;All files (*)"

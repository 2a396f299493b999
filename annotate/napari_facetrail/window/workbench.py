"""What one napari window has open, a project and perhaps tracks under review, and what its panels share."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.qt import get_qapp
from napari.utils.notifications import show_error
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QApplication, QDockWidget, QWidget

from facetrail.errors import FacetrailError
from facetrail.model.face import Face, Image
from facetrail_training.labels.project import Project
from facetrail_training.work import Progress
from napari_facetrail.editing.document import Document, open_project
from napari_facetrail.editing.edits import prediction
from napari_facetrail.editing.pages import Page
from napari_facetrail.editing.review import Review
from napari_facetrail.window import tasks
from napari_facetrail.window.canvas import Canvas, follow
from napari_facetrail.window.commands import COMMANDS, make_action
from napari_facetrail.window.mouse import on_press
from napari_facetrail.window.scene import Scene
from napari_facetrail.window.tasks import Cancelled, Job

PLUGIN = "facetrail"
PROJECT_PANEL, FACE_PANEL, TIMELINE_PANEL = "Label pictures", "Face and keys", "Timeline"  # as in napari.yaml

_benches: dict[int, Workbench] = {}

POLL_MILLISECONDS = 30


def workbench_of(viewer: napari.Viewer) -> Workbench:
    # By hash, because napari hands each plugin widget its own proxy of the viewer.
    if hash(viewer) not in _benches:
        _benches[hash(viewer)] = Workbench(viewer)
    return _benches[hash(viewer)]


class Workbench(QObject):
    """`message` is the outcome of the last action, and `is_problem` whether it failed."""

    changed = Signal()
    opened = Signal()
    said = Signal()
    checked = Signal(list)

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self.viewer = viewer
        self.window: QWidget | None = None
        self.document: Document | None = None
        self.review: Review | None = None
        self.scene: Scene | None = None
        self.boxing = False
        self.message, self.is_problem = "", False
        self._sent: list[str] = []  # from the present review
        self.job = Job(self)
        self.navigator: FrameNavigator = FrameNavigator(self)
        self.canvas: Canvas = Canvas(viewer, self)
        self.canvas.spoiled.connect(self._repair)
        self.actions = {command.title: make_action(command, self) for command in COMMANDS}
        viewer.mouse_drag_callbacks.append(partial(on_press, self))

    def show_panels(self) -> None:
        docks = [
            self.viewer.window.add_plugin_dock_widget(PLUGIN, name)[0]
            for name in (PROJECT_PANEL, FACE_PANEL, TIMELINE_PANEL)
        ]
        for dock in docks:
            dock.show()
        if self.window is None:
            self.window = docks[0].parentWidget()
            self.window.addActions(list(self.actions.values()))
            self.window.destroyed.connect(self.close)
            get_qapp().aboutToQuit.connect(self.close)

    def close(self) -> None:
        """Stop any work, and let another window have the project."""
        if _benches.pop(hash(self.viewer), None):
            self.window = None
            self.job.close()
            for each in (self.document, self.review):
                if each:
                    each.close()
            self.deleteLater()

    # Telling the person

    def say(self, message: str, is_problem: bool = False) -> None:
        self.message, self.is_problem = message, is_problem
        timeline = self.viewer.window.dock_widgets.get(f"{TIMELINE_PANEL} ({PLUGIN})")
        if is_problem and not (timeline and timeline.isVisible()):
            show_error(message)
        self.said.emit()

    @contextmanager
    def reporting(self, keep_message: bool = False) -> Iterator[None]:
        """Run an action, and show what is wrong if it fails."""
        if not keep_message:
            self.say("")
        try:
            yield
        except Cancelled:
            self.say("Cancelled.")
        except FacetrailError as error:
            self.say(str(error), is_problem=True)
        self.changed.emit()

    def in_background(self, title: str, work: Callable[[Progress], Any], then: Callable[[Any], None]) -> None:
        def finish(future: Future[Any]) -> None:
            with self.reporting():
                if self.document:
                    self.document.catalogue.rescan()  # even cancelled work may have added pictures
                then(future.result())

        self.job.start(title, work, finish)

    # Projects and tracks

    def open(self, project: Project) -> None:
        self.show_panels()
        if self.document and self.document.project.folder == project.folder:
            return
        self.job.require_idle()
        previous, self.document = self.document, Document(project)
        if previous:
            previous.close()
        self.document.changed.connect(self.refresh)
        self.boxing = False
        self.opened.emit()
        self.refresh()
        self.viewer.title = f"{project.folder.name} - facetrail"
        if first := self.document.catalogue.first_to_open():
            self._open_entry(first.key)  # behind a review, which may have asked for a project to send frames to
        if self.document.model_problem:
            self.say(self.document.model_problem, is_problem=True)

    def choose_project(self) -> None:
        if folder := tasks.choose_project(self.window):
            self.open(open_project(folder))

    def require_document(self) -> Document:
        if self.document is None:
            self.choose_project()
        if self.document is None:
            raise Cancelled
        return self.document

    def send_picture(self, image: Image, faces: Sequence[Face], title: str = "camera") -> None:
        """Put an RGB picture and its fitted faces into the project, asking for one if none is open."""
        with self.reporting():
            document = self.require_document()
            key = document.add_picture(image, faces, title)
            if document.page is None:
                document.open(key)
            self.say(f"Sent to {document.project.folder.name}.")

    def set_review(self, review: Review | None) -> None:
        if self.review:
            self.review.close()
        if review:
            self._sent = []
        self.review, self.boxing = review, False
        self.refresh()

    def go_to(self, key: str) -> None:
        if self.review:
            self.set_review(None)
        self._open_entry(key)

    def _open_entry(self, key: str) -> None:
        document = self.require_document()
        if key in document.project.videos():
            self.navigator.open(document, key, 0)
        else:
            document.open(key)

    def keep_frame(self) -> None:
        review = self.review
        document = self.require_document()
        if review:
            self._sent.append(document.add_frame(review.video, review.index, review.image, review.faces))
            self.say(f"Frame {review.index} is in the project; Esc goes there.")
        else:
            document.keep_frame()

    def next_doubtful(self) -> None:
        if self.review:
            self.review.next_doubtful()
            self.refresh()
        else:
            self.require_document().next_doubtful()

    def start_box(self) -> None:
        self.boxing = True

    def escape(self) -> None:
        if self.boxing:
            self.boxing = False
        elif self.review:
            self.set_review(None)
            if self.document and self._sent and self._sent[0] in self.document.project:
                self.document.open(self._sent[0])
        elif self.document:
            self.document.select(self.document.face_index, None)

    # The view

    def refresh(self) -> None:
        before, self.scene = self.scene, self._current_scene()
        self.canvas.show(self.scene)
        if self.scene:
            follow(self.viewer, before, self.scene)
        self.changed.emit()

    def _repair(self) -> None:
        if self.window and self.window.isVisible():  # a window that closes removes its layers too
            self.canvas.rebuild()

    def _current_scene(self) -> Scene | None:
        if review := self.review:
            return Scene(review, review.image, review.scheme, [prediction(face, "") for face in review.faces])
        if (document := self.document) and (page := document.page):
            face = document.face_index if page.faces else None
            key = page.annotation.video or page.annotation.key
            return Scene(key, page.image, document.scheme, page.faces, face, document.point)
        return None


class FrameNavigator(QObject):
    """Moves through the video under review, or the one that the current picture is from.

    It never waits for a video to open: it tries again a moment later.
    """

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._bench = bench
        self._wanted: tuple[Document, Page | None, str, int] | None = None
        self._later = QTimer(self, singleShot=True, interval=POLL_MILLISECONDS)
        self._later.timeout.connect(self._try_again)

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

    def _try_again(self) -> None:
        if self._wanted:
            (document, page, video, index), self._wanted = self._wanted, None
            if document is self._bench.document and document.page is page:  # or the person has moved on
                with self._bench.reporting(keep_message=True):
                    self.open(document, video, index, retry=False)
        self._bench.changed.emit()


def launch(project: Project, media: Sequence[Path] = ()) -> Workbench:
    """A napari window set up for labelling."""
    viewer = napari.Viewer(show=False)
    bench = workbench_of(viewer)
    bench.show_panels()
    viewer.show()
    assert bench.window is not None
    # The layers are only views here, so their panels give way. The Window menu brings them back.
    for dock in bench.window.findChildren(QDockWidget):
        if PLUGIN not in dock.windowTitle():
            dock.hide()
    QApplication.processEvents()  # lowers the window's minimum size, which still counts the hidden panels
    # napari sizes its first window to hold every panel, which is more than a laptop's screen.
    bench.window.resize(bench.window.size().boundedTo(bench.window.screen().availableSize()))
    QApplication.processEvents()  # the first zoom needs the canvas at its size
    with bench.reporting():
        bench.open(project)
    if media:
        with bench.reporting():
            tasks.add(bench, media)
    return bench

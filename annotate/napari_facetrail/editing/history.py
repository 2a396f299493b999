"""The one writer of an open project's annotations, and its undo."""

from collections import deque
from dataclasses import dataclass

from filelock import FileLock, Timeout

from facetrail.errors import FacetrailError
from facetrail.model.face import Image
from facetrail_training.labels.project import LOCK, Annotation, Project
from napari_facetrail.editing.catalogue import Catalogue, Entry

UNDO_STEPS = 2000


@dataclass(frozen=True)
class Change:
    """`after` is None if the picture was removed."""

    before: Annotation
    after: Annotation | None


class History:
    """A change counts only once it is on disk, so what a window shows is what a crash would leave.

    `read_only` is the reason why nothing can be changed, if there is one.
    """

    def __init__(self, project: Project, catalogue: Catalogue) -> None:
        self._project, self._catalogue = project, catalogue
        self._done: deque[Change] = deque(maxlen=UNDO_STEPS)
        self._undone: list[Change] = []
        self._unsaved_pixels: dict[str, Image | None] = {}
        self.read_only: str | None = None
        # The system holds this lock, so it ends with the process, however that ends.
        self._lock = FileLock(project.folder / LOCK, blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            self.read_only = f"{project.folder} is open in another window, so this one only shows it."
        except OSError as error:
            self.read_only = f"{project.folder} cannot be written ({error.strerror}), so this window only shows it."

    def close(self) -> None:
        self.read_only = f"{self._project.folder} is closed."
        self._lock.release()

    def require_writable(self) -> None:
        if self.read_only:
            raise FacetrailError(self.read_only)

    def apply(self, change: Change, pixels: Image | None) -> None:
        """A change that cannot be saved waits as the next redo."""
        self.require_writable()
        self._undone = [change]
        self._unsaved_pixels = {change.before.key: pixels}
        self.redo()

    def redo(self) -> Change:
        if not self._undone:
            raise FacetrailError("There is nothing to redo.")
        change = self._undone[-1]
        try:
            if change.after is None:
                self._project.remove(change.before)
                self._catalogue.drop(change.before.key)
            else:
                self._write(change.after)
        except FacetrailError as error:
            raise FacetrailError(f"Not saved. {error}. Earlier labels are safe; Redo tries this edit again.") from error
        self._done.append(self._undone.pop())
        return change

    def undo(self) -> Change:
        if not self._done:
            raise FacetrailError("There is nothing to undo.")
        self._write(self._done[-1].before)
        self._undone.append(self._done.pop())
        return self._undone[-1]

    def _write(self, annotation: Annotation) -> None:
        self._project.write(annotation, self._unsaved_pixels.get(annotation.key))
        self._catalogue.put(Entry.of(annotation))

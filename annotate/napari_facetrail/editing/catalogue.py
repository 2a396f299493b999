"""The list of a project's pictures and videos, with how far each has come."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile

from psygnal import Signal

from facetrail.errors import FacetrailError
from facetrail_training.labels.project import Annotation, Project, Status, natural_order


class State(StrEnum):
    NEW = "new"
    STARTED = "started"
    DONE = "done"
    DAMAGED = "damaged"
    VIDEO = "video"


@dataclass(frozen=True)
class Entry:
    key: str
    title: str
    state: State

    @classmethod
    def of(cls, annotation: Annotation) -> Entry:
        statuses = {face.status for face in annotation.faces or ()}
        if Status.EDITED in statuses:
            return cls(annotation.key, annotation.title, State.STARTED)
        done = Status.ACCEPTED in statuses or annotation.faces == ()
        return cls(annotation.key, annotation.title, State.DONE if done else State.NEW)


class Catalogue:
    """In the order of the keys, which puts a video's stored frames right after it."""

    rows_changed = Signal()
    entry_changed = Signal(int)

    def __init__(self, project: Project) -> None:
        self._project = project
        self.entries: list[Entry] = []
        self.rescan()

    def rescan(self) -> None:
        """Take in what was added to or removed from the folder."""
        known = {entry.key: entry for entry in self.entries}
        videos = [Entry(key, path.name, State.VIDEO) for key, path in self._project.videos().items()]
        keys = self._project.keys()
        self.entries = sorted(videos + [known.get(key) or _read_entry(self._project, key) for key in keys], key=_order)
        self.rows_changed.emit()

    def place_of(self, key: str) -> int:
        """The row that has this key, or would have it."""
        return bisect_left(self.entries, natural_order(key), key=_order)

    def row_of(self, key: str) -> int | None:
        row = self.place_of(key)
        return row if row < len(self.entries) and self.entries[row].key == key else None

    def put(self, *entries: Entry) -> None:
        count = len(self.entries)
        for entry in entries:
            if (row := self.row_of(entry.key)) is None:
                self.entries.insert(self.place_of(entry.key), entry)
            elif self.entries[row] != entry:
                self.entries[row] = entry
                self.entry_changed.emit(row)
        if len(self.entries) != count:
            self.rows_changed.emit()

    def drop(self, key: str) -> None:
        self.entries = [entry for entry in self.entries if entry.key != key]
        self.rows_changed.emit()

    def before(self, key: str) -> list[Entry]:
        """The pictures before this one, nearest first."""
        return [entry for entry in reversed(self.entries[: self.place_of(key)]) if entry.state is not State.VIDEO]

    def after(self, key: str) -> list[Entry]:
        later = self.entries[self.place_of(key) :]
        return [entry for entry in later if entry.state is not State.VIDEO and entry.key != key]

    def first_to_open(self) -> Entry | None:
        """The first unlabelled picture, or else the first that is done, or else the first video."""
        wanted = ((State.NEW, State.STARTED), (State.DONE,), (State.VIDEO,))
        return next((entry for states in wanted for entry in self.entries if entry.state in states), None)

    def next_unlabelled(self, key: str) -> Entry | None:
        """Goes round from the end of the list to its start."""
        around = self.after(key) + self.before(key)[::-1]
        return next((entry for entry in around if entry.state in (State.NEW, State.STARTED)), None)

    def frames_of(self, video: str) -> list[tuple[int, State]]:
        """The number and state of each of a video's stored frames."""
        later = (entry for entry in self.entries[self.place_of(video) :] if entry.key != video)
        frames = takewhile(lambda entry: entry.key.startswith(f"{video}-"), later)
        return [(int(number), entry.state) for entry in frames if (number := entry.key[len(video) + 1 :]).isdecimal()]

    def counts(self) -> Counter[State]:
        return Counter(entry.state for entry in self.entries)


def _order(entry: Entry) -> list[str | int]:
    return natural_order(entry.key)


def _read_entry(project: Project, key: str) -> Entry:
    try:
        return Entry.of(project.read(key))
    except FacetrailError:  # opening it gives the cause; the other pictures stay usable
        return Entry(key, key, State.DAMAGED)

"""The one table of commands: it binds the keys, makes the buttons, and is what docs/labelling.md is checked against."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QColor, QKeySequence, QPainter, QPaintEvent
from qtpy.QtWidgets import QAction, QGridLayout, QLabel, QPushButton

from napari_facetrail.editing.document import Document
from napari_facetrail.window import canvas, tasks

if TYPE_CHECKING:
    from napari_facetrail.window.workbench import Workbench

Run = Callable[["Workbench"], Any]

KEY_COLOUR = QColor("#e0a840")
KEY_SIGNS = {"Return": "Enter", "Left": "←", "Right": "→", "Shift+": "⇧"}


class Needs(Enum):
    NOTHING = auto()
    PROJECT = auto()
    PICTURE = auto()  # one of the project's, or a frame under review
    EDITING = auto()  # a project, and no review in front of it


@dataclass(frozen=True)
class Command:
    group: str
    title: str
    keys: tuple[str, ...]
    needs: Needs
    run: Run
    repeats: bool = False  # while its key is held


def _edit(method: Callable[..., None], *arguments: Any) -> tuple[Needs, Run]:
    return Needs.EDITING, lambda bench: method(bench.document, *arguments)


def _view(function: Callable[..., None]) -> tuple[Needs, Run]:
    return Needs.PICTURE, lambda bench: function(bench.viewer, bench.scene)


def _add_files(bench: Workbench) -> None:
    tasks.add(bench, tasks.choose_media(bench.window))


def _add_folder(bench: Workbench) -> None:
    if folder := tasks.choose_folder(bench.window):
        tasks.add(bench, [folder])


def _review(bench: Workbench) -> None:
    if tracks := tasks.choose_tracks(bench.window):
        tasks.review(bench, tracks)


COMMANDS = (
    Command("Face", "Accept", ("Return", "Enter"), *_edit(Document.accept)),
    Command("Face", "Withdraw", ("Shift+W",), *_edit(Document.withdraw)),
    Command("Face", "New from box", ("B",), Needs.EDITING, lambda bench: bench.start_box()),
    Command("Face", "New from clicks", ("C",), *_edit(Document.add_face_by_clicks)),
    Command("Face", "Copy previous", ("P",), *_edit(Document.copy_previous)),
    Command("Face", "Delete face", ("X",), *_edit(Document.delete_face)),
    Command("Face", "Other face", ("O",), *_edit(Document.next_face)),
    Command("Face", "Swap sides", ("Shift+S",), *_edit(Document.swap_sides)),
    Command("Face", "Undo", ("Ctrl+Z",), *_edit(Document.undo)),
    Command("Face", "Redo", ("Ctrl+Shift+Z",), *_edit(Document.redo)),
    Command("Point", "Next doubtful", ("W",), Needs.PICTURE, lambda bench: bench.next_doubtful()),
    Command("Point", "Hide", ("H",), *_edit(Document.toggle_hidden)),
    Command("Point", "Previous point", ("Q",), *_edit(Document.step_point, -1), repeats=True),
    Command("Point", "Next point", ("E",), *_edit(Document.step_point, 1), repeats=True),
    Command("Point", "Unpin", ("U",), *_edit(Document.unpin)),
    Command("Point", "Refit", ("R",), *_edit(Document.toggle_refitting)),
    Command("Picture", "Previous", ("A",), *_edit(Document.step, -1), repeats=True),
    Command("Picture", "Next", ("D",), *_edit(Document.step, 1), repeats=True),
    Command("Picture", "Frame back", ("Left",), Needs.PICTURE, lambda bench: bench.navigator.step(-1), repeats=True),
    Command("Picture", "Frame on", ("Right",), Needs.PICTURE, lambda bench: bench.navigator.step(1), repeats=True),
    Command("Picture", "Next unlabelled", ("N",), *_edit(Document.next_unlabelled)),
    Command("Picture", "Keep frame", ("K",), Needs.PICTURE, lambda bench: bench.keep_frame()),
    Command("View", "Zoom to face", ("F",), *_view(canvas.zoom_to_face)),
    Command("View", "Zoom to part", ("Z",), *_view(canvas.zoom_to_part)),
    Command("View", "Whole picture", ("G",), *_view(canvas.zoom_to_picture)),
    Command("View", "Marks on/off", ("M",), Needs.PICTURE, lambda bench: bench.canvas.toggle_marks()),
    Command("View", "Back", ("Esc",), Needs.PICTURE, lambda bench: bench.escape()),
    Command("Project", "Open project…", (), Needs.NOTHING, lambda bench: bench.choose_project()),
    Command("Project", "Review tracks…", (), Needs.NOTHING, _review),
    Command("Project", "Add files…", (), Needs.PROJECT, _add_files),
    Command("Project", "Add folder…", (), Needs.PROJECT, _add_folder),
    Command("Work", "Suggest frames", (), Needs.EDITING, tasks.suggest),
    Command("Work", "Remove", (), *_edit(Document.remove_picture)),
    Command("Work", "Check labels", (), Needs.PROJECT, tasks.check),
    Command("Work", "Train", (), Needs.PROJECT, tasks.train),
)


def make_action(command: Command, bench: Workbench) -> QAction:
    """Qt's shortcuts come before napari's keys for the selected layer, and work wherever the focus is."""
    action = QAction(command.title, bench)
    action.setShortcuts([QKeySequence(key) for key in command.keys])
    action.setAutoRepeat(command.repeats)

    def run() -> None:
        with bench.reporting():
            if bench.document:
                bench.document.drop()  # a key ends a drag
            command.run(bench)

    def enable() -> None:
        available = {
            Needs.NOTHING: True,
            Needs.PROJECT: bench.document is not None,
            Needs.PICTURE: bench.scene is not None,
            Needs.EDITING: bench.document is not None and bench.review is None,
        }
        action.setEnabled(available[command.needs])

    action.triggered.connect(run)
    bench.changed.connect(enable)
    enable()
    return action


class CommandButton(QPushButton):
    def __init__(self, action: QAction) -> None:
        super().__init__(action.text())
        self._action = action
        self._key = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        for name, sign in KEY_SIGNS.items():
            self._key = self._key.replace(name, sign)
        if self._key:
            self.setStyleSheet("text-align: left; padding: 2px 6px")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # or Space, which pans, would press it again
        self.clicked.connect(action.trigger)
        action.changed.connect(self._follow)
        self._follow()

    def sizeHint(self) -> QSize:
        return super().sizeHint() + QSize(self.fontMetrics().horizontalAdvance(f" {self._key}"), 0)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.setOpacity(1 if self.isEnabled() else 0.35)
            painter.setPen(KEY_COLOUR)
            alignment = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
            painter.drawText(self.rect().adjusted(0, 0, -6, 0), alignment, self._key)

    def _follow(self) -> None:
        self.setEnabled(self._action.isEnabled())
        self.setText(self._action.text())


def button_grid(bench: Workbench, *groups: str) -> QGridLayout:
    """Two columns, with a gap between the groups."""
    grid = QGridLayout()
    grid.setSpacing(2)
    for group in groups:
        top = grid.rowCount()
        for place, command in enumerate(command for command in COMMANDS if command.group == group):
            grid.addWidget(CommandButton(bench.actions[command.title]), top + place // 2, place % 2)
        grid.setRowMinimumHeight(grid.rowCount(), 6)
    return grid


def plain_label(text: str = "", style: str = "") -> QLabel:
    """A label that never takes a file's or a point's name for markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setStyleSheet(style)
    return label

"""Buttons for the commands, each showing its key."""

from typing import TYPE_CHECKING

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QColor, QKeySequence, QPainter, QPaintEvent
from qtpy.QtWidgets import QAction, QGridLayout, QLabel, QPushButton

from napari_facetrail.window.commands import COMMANDS

if TYPE_CHECKING:
    from napari_facetrail.window.workbench import Workbench

KEY_COLOUR = QColor("#e0a840")
KEY_SIGNS = {"Return": "Enter", "Left": "←", "Right": "→", "Shift+": "⇧"}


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

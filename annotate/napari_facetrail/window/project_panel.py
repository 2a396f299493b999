"""The panel with the project's pictures, its long work, and what checking found."""

from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QAbstractListModel, QModelIndex, Qt
from qtpy.QtGui import QColor, QDragEnterEvent, QDropEvent
from qtpy.QtWidgets import QHBoxLayout, QListView, QListWidget, QProgressBar, QPushButton, QVBoxLayout, QWidget

from facetrail_training.labels.project import Project, is_project
from napari_facetrail.editing.catalogue import Catalogue, State
from napari_facetrail.editing.check import Finding
from napari_facetrail.window import tasks
from napari_facetrail.window.commands import button_grid, plain_label
from napari_facetrail.window.workbench import workbench_of

STATE_STYLES = {
    State.NEW: ("○", None),
    State.STARTED: ("◐", QColor("#e0a840")),
    State.DONE: ("●", QColor("#4cb870")),
    State.DAMAGED: ("✕", QColor("#f05858")),
    State.VIDEO: ("►", QColor("#58a8f0")),
}
FINDINGS_SHOWN = 200


class CatalogueModel(QAbstractListModel):
    def __init__(self, catalogue: Catalogue, parent: QWidget) -> None:
        super().__init__(parent)
        self._catalogue = catalogue
        catalogue.rows_changed.connect(self._reset)
        catalogue.entry_changed.connect(self._update)

    def rowCount(self, _parent: Any = None) -> int:
        return len(self._catalogue.entries)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry = self._catalogue.entries[index.row()]
        sign, colour = STATE_STYLES[entry.state]
        if role == Qt.ItemDataRole.DisplayRole:
            return f"{sign}  {entry.title}"
        if role == Qt.ItemDataRole.ToolTipRole:
            return entry.state.value
        return colour if role == Qt.ItemDataRole.ForegroundRole else None

    def _reset(self) -> None:
        self.beginResetModel()
        self.endResetModel()

    def _update(self, row: int) -> None:
        self.dataChanged.emit(self.index(row), self.index(row))


class ProjectPanel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._bench = bench = workbench_of(napari_viewer)
        self._found: list[Finding] = []
        self.title = plain_label(style="font-weight: bold")
        self.summary = plain_label(style="color: #8a93a0")
        self.pictures = QListView()
        self.pictures.setUniformItemSizes(True)
        self.pictures.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.findings = QListWidget()
        self.findings.setWordWrap(True)
        for view in (self.pictures, self.findings):
            view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            view.setStyleSheet("QListView::item { padding: 2px } QListView::item:selected { background: #2f5d8f }")
        self.step, self.progress, self.cancel = plain_label(), QProgressBar(), QPushButton("Cancel")
        self._lay_out()
        self.setAcceptDrops(True)

        self.pictures.clicked.connect(self._open_row)
        self.findings.clicked.connect(self._open_finding)
        self.cancel.clicked.connect(bench.job.cancel)
        bench.opened.connect(self._on_opened)
        bench.changed.connect(self._refresh)
        bench.checked.connect(self._show_findings)
        bench.job.changed.connect(self._show_job)
        self._on_opened()
        self._show_job()

    def _lay_out(self) -> None:
        work = QHBoxLayout()
        work.addWidget(self.progress, 1)
        work.addWidget(self.cancel)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addWidget(self.title)
        layout.addLayout(button_grid(self._bench, "Project"))
        layout.addWidget(self.pictures, 3)
        layout.addWidget(self.summary)
        layout.addLayout(button_grid(self._bench, "Work"))
        layout.addWidget(self.findings, 2)
        layout.addWidget(self.step)
        layout.addLayout(work)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        with self._bench.reporting():
            if len(paths) == 1 and is_project(paths[0]):
                self._bench.open(Project(paths[0]))
            else:
                tasks.add(self._bench, paths)

    def _on_opened(self) -> None:
        if document := self._bench.document:
            if previous := self.pictures.model():
                previous.deleteLater()
            self.pictures.setModel(CatalogueModel(document.catalogue, self))
        self._show_findings([])
        self._refresh()

    def _refresh(self) -> None:
        document = self._bench.document
        self.title.setText(document.project.folder.name if document else "No project is open")
        if document is None or document.dragging:
            return
        counts = document.catalogue.counts()
        if document.fitter.model is None:
            model = "no model yet"
        else:
            model = "own model" if document.project.model_path.exists() else "shipped model"
        self.summary.setText(f"{counts[State.DONE]} of {counts.total() - counts[State.VIDEO]} done · {model}")
        annotation = document.page.annotation if document.page and not self._bench.review else None
        rows = map(document.catalogue.row_of, (annotation.key, annotation.video or "")) if annotation else ()
        row = next((row for row in rows if row is not None), -1)
        self.pictures.setCurrentIndex(self.pictures.model().index(row, 0))

    def _open_row(self, index: QModelIndex) -> None:
        with self._bench.reporting():
            self._bench.go_to(self._bench.require_document().catalogue.entries[index.row()].key)

    def _show_findings(self, findings: list[Finding]) -> None:
        self._found = findings[:FINDINGS_SHOWN]
        self.findings.clear()
        self.findings.addItems([f"{finding.title}: {finding.reason}" for finding in self._found])
        self.findings.setVisible(bool(findings))

    def _open_finding(self, index: QModelIndex) -> None:
        finding = self._found[index.row()]
        with self._bench.reporting():
            self._bench.go_to(finding.key)
            document = self._bench.require_document()
            if document.page and finding.face < len(document.page.faces):
                document.select(finding.face, finding.point)

    def _show_job(self) -> None:
        job = self._bench.job
        step, done, total = job.state
        self.step.setText(step[:1].upper() + step[1:])
        self.progress.setRange(0, total)
        self.progress.setValue(done)
        for widget in (self.step, self.progress, self.cancel):
            widget.setVisible(job.running)

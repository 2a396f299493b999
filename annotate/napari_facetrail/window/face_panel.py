"""The panel that names the current face and point, and lists the keys."""

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_facetrail.editing.document import Document
from napari_facetrail.editing.edits import doubtful
from napari_facetrail.window.buttons import button_grid, plain_label
from napari_facetrail.window.diagram import Diagram
from napari_facetrail.window.workbench import workbench_of


class FacePanel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._bench = bench = workbench_of(napari_viewer)
        self.diagram = Diagram()
        self.point = plain_label(style="font-weight: bold")
        self.face = plain_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(3)
        layout.addWidget(self.diagram, 1)
        for label in (self.point, self.face):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            label.setWordWrap(False)
            label.setMinimumWidth(1)  # a long name must not widen the panel
            layout.addWidget(label)
        layout.addLayout(button_grid(bench, "Face", "Point", "Picture", "View"))
        layout.addStretch()
        self.diagram.picked.connect(self._pick)
        bench.changed.connect(self._refresh)
        self._refresh()

    def _pick(self, point: int) -> None:
        if (document := self._bench.document) and document.face and not self._bench.review:
            document.select(document.face_index, point)

    def _refresh(self) -> None:
        document = None if self._bench.review else self._bench.document
        for widget in (self.diagram, self.point, self.face):
            widget.setVisible(document is not None)
        if document:
            shape = document.fitter.shape
            if shape is None and document.face:
                shape = document.face.points
            self.diagram.show_point(document.scheme, shape, document.point)
            self._bench.actions["Refit"].setText(f"Refit: {'on' if document.refitting else 'off'}")
            self.point.setText(_describe_point(document))
            self.face.setText(_describe_face(document))


def _describe_point(document: Document) -> str:
    face, point = document.face, document.point
    if face is None or point is None:
        return "No point chosen"
    if face.hidden[point]:
        state = "hidden"
    elif not face.placed[point]:
        state = "not placed"
    elif face.accepted or face.pinned[point]:
        state = "accepted" if face.accepted else "pinned"
    else:
        state = f"{face.confidence[point]:.0%} sure" if document.fitter.model else "from the mean"
    return f"{point} · {document.scheme.points[point]} · {state}"


def _describe_face(document: Document) -> str:
    if document.page is None or (face := document.face) is None:
        return "No face"
    parts = [f"Face {document.face_index + 1} of {len(document.page.faces)}", face.status.value]
    if count := doubtful(face).sum():
        parts.append(f"{count} doubtful")
    return " · ".join(parts)

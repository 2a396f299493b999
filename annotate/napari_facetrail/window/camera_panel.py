"""napari's camera panel: watch the fit, and send the frames that it gets wrong to the project."""

import napari
from qtpy.QtGui import QHideEvent, QKeySequence
from qtpy.QtWidgets import QAction, QComboBox, QHBoxLayout, QLineEdit, QPushButton, QVBoxLayout, QWidget

from facetrail.stages.live.session import Session, live
from facetrail.video.sources import list_cameras
from napari_facetrail.live import LiveView
from napari_facetrail.window.commands import CommandButton
from napari_facetrail.window.workbench import workbench_of

SEND_KEY = "V"


class CameraPanel(QWidget):
    """It tracks with the open project's model, or else with the shipped one."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._bench = workbench_of(napari_viewer)
        self.source = QComboBox()
        self.source.setLineEdit(typed := QLineEdit())
        self.source.addItems([camera.description for camera in list_cameras()])
        typed.setPlaceholderText("A camera, a URL or a video file")
        self.switch = QPushButton("Start")
        self.switch.clicked.connect(self._toggle)
        self.view = LiveView()
        self.view.ended.connect(self._ended)
        self.send = QAction("Send to project", self)
        self.send.setShortcut(QKeySequence(SEND_KEY))
        self.send.setAutoRepeat(False)
        self.send.setEnabled(False)
        self.send.triggered.connect(self._send)
        self.addAction(self.send)
        row = QHBoxLayout()
        row.addWidget(self.source, 1)
        row.addWidget(self.switch)
        column = QVBoxLayout(self)
        column.addLayout(row)
        column.addWidget(self.view, 1)
        column.addWidget(CommandButton(self.send))
        column.setContentsMargins(0, 0, 0, 0)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():  # a panel that is closed must not leave the camera on
            self.view.stop()

    def _toggle(self) -> None:
        if self.view.session:
            self.view.stop()
            return
        source = self.source.currentText().strip() or None
        model = self._bench.document.fitter.model if self._bench.document else None
        with self._bench.reporting():  # in the background, since the first start may compile
            self._bench.in_background("Starting the camera", lambda _: live(source, model), self._start)

    def _start(self, session: Session) -> None:
        if self.isVisible():
            self.view.start(session, session)
            self.switch.setText("Stop")
            self.send.setEnabled(True)
            self.view.setFocus()  # or the key would be typed into the source's box

    def _ended(self, failure: Exception | None) -> None:
        self.view.stop()
        self.switch.setText("Start")
        self.view.status.setText("Stopped")
        if failure:
            with self._bench.reporting():
                raise failure

    def _send(self) -> None:
        if (frame := self.view.frame) and frame.picture:
            self._bench.send_picture(frame.picture.rgb(), frame.faces, "camera")

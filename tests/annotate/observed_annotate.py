"""Runs the real command, and keeps a file up to date with what its window shows and where. It changes nothing.

Usage: python observed_annotate.py REPORT.json annotate PROJECT [MEDIA...]
"""

import json
import sys
from pathlib import Path

import napari.qt
import numpy as np
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QOpenGLWidget, QPushButton

from facetrail.cli.app import main
from napari_facetrail.window.workbench import workbench_of


def centre(widget):
    point = widget.mapToGlobal(widget.rect().center())
    return [point.x(), point.y()]


def report(path):
    viewer = napari.current_viewer()
    if viewer is None or (bench := workbench_of(viewer)).scene is None:
        return
    camera = viewer.scene.camera
    points = viewer.layers["landmarks"].data[:87]
    on_screen = (points - camera.center[-2:])[:, ::-1] * camera.zoom + centre(bench.window.findChild(QOpenGLWidget))
    seen = {
        "window": int(bench.window.winId()),
        "active": bench.window.isActiveWindow(),
        "title": bench.document.page.annotation.title,
        "points": np.round(points[:, ::-1], 3).tolist(),
        "on_screen": on_screen.round().astype(int).tolist(),
        "zoom": camera.zoom,
        "buttons": {button.text(): centre(button) for button in bench.window.findChildren(QPushButton)},
        "message": bench.message,
        "busy": bench.job.running,
    }
    path.with_suffix(".new").write_text(json.dumps(seen))
    path.with_suffix(".new").replace(path)


if __name__ == "__main__":
    application = napari.qt.get_qapp()
    timer = QTimer(interval=100)
    timer.timeout.connect(lambda: report(Path(sys.argv[1])))
    timer.start()
    main(sys.argv[2:])

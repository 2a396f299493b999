"""A napari window set up for labelling."""

from collections.abc import Sequence
from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication, QDockWidget

from facetrail_training.labels.project import Project
from napari_facetrail.window import tasks
from napari_facetrail.window.workbench import PLUGIN, Workbench, workbench_of


def launch(project: Project, media: Sequence[Path] = ()) -> Workbench:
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

"""Finding out whether a window can open, before Qt aborts the process over it."""

import os
import sys
from typing import Any

from facetrail.errors import FacetrailError, import_extra


def require_display() -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise FacetrailError("there is no display to open a window on: run this on a desktop, or use ssh -X")


def start_qt(way_on: str) -> None:
    """Make the QApplication. If the display turns out not to work, say so and `way_on`, and exit."""
    require_display()
    try:
        core, widgets = import_extra("qtpy.QtCore", "annotate"), import_extra("qtpy.QtWidgets", "annotate")
    except ImportError as error:  # qtpy without a Qt, or Qt without a system library
        raise FacetrailError(f'Qt cannot be loaded ({error}): run pip install ".[annotate]" in your clone') from error
    if widgets.QApplication.instance():
        return
    warnings: list[str] = []

    def on_message(kind: Any, _: Any, text: str) -> None:
        warnings.append(text.partition("\n")[0])
        if kind == core.QtMsgType.QtFatalMsg:  # Qt aborts when this returns, so no exception can get out
            print(f"facetrail: no window can be opened ({warnings[0].strip()}). {way_on}", file=sys.stderr, flush=True)
            os._exit(1)

    core.qInstallMessageHandler(on_message)
    widgets.QApplication(["facetrail"])
    core.qInstallMessageHandler(None)

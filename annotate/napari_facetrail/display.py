"""Finding out whether a window can open, before Qt aborts the process over it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from facetrail.errors import FacetrailError, import_extra


def require_qt() -> None:
    """Refuse unless Qt loads and a display is named."""
    try:
        import_extra("qtpy.QtWidgets", "annotate")
    except ImportError as error:  # qtpy without a Qt, or Qt without a system library
        remedy = 'install the system library if one is named, or else run pip install ".[annotate]" in your clone'
        raise FacetrailError(f"Qt cannot be loaded ({error}): {remedy}") from error
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise FacetrailError("there is no display to open a window on: run this on a desktop, or use ssh -X")


@contextmanager
def explaining_abort(way_on: str) -> Iterator[None]:
    """Around the making of the QApplication: if the display turns out not to work, say so and `way_on`, and exit."""
    from qtpy.QtCore import QtMsgType, qInstallMessageHandler

    warnings: list[str] = []

    def on_message(kind: Any, _: Any, text: str) -> None:
        warnings.append(text.partition("\n")[0])
        if kind == QtMsgType.QtFatalMsg:  # Qt aborts when this returns, so no exception can get out
            print(f"facetrail: no window can be opened ({warnings[0].strip()}). {way_on}", file=sys.stderr, flush=True)
            os._exit(1)

    before = qInstallMessageHandler(on_message)
    try:
        yield
    finally:
        qInstallMessageHandler(before)


def start_qt(way_on: str) -> None:
    """Make the QApplication for a window without napari."""
    require_qt()
    from qtpy.QtWidgets import QApplication

    if not QApplication.instance():
        with explaining_abort(way_on):
            QApplication(["facetrail"])

"""The live window and the camera panel."""

import signal
import subprocess
import sys
from pathlib import Path

import napari
import numpy as np
import pytest
from qtpy.QtTest import QTest

import facetrail
from benchmarks.stream_sender import Sender, load_clip
from facetrail.errors import FacetrailError
from napari_facetrail.editing.document import open_project
from napari_facetrail.live import LiveWindow, show_window
from napari_facetrail.window.workbench import workbench_of

PATIENCE = 120_000  # milliseconds


@pytest.fixture
def sender(samples):
    with Sender(load_clip(samples / "moving.mp4", (320, 240), 10), [10**6], stall=True) as sender:
        yield sender


def activate(qtbot, window):
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow, timeout=PATIENCE)


def test_the_window_shows_the_overlay_and_obeys_its_keys(display, qtbot, sender, model):
    session, window = facetrail.live(sender.url, model), LiveWindow("a camera")
    qtbot.addWidget(window)
    window.show()
    window.start(session, session)
    activate(qtbot, window)
    qtbot.waitUntil(lambda: "frames/s   latency" in window.status.text(), timeout=PATIENCE)

    def drawn(plain):
        return np.argwhere((window.picture.pixels != plain).any(axis=2))[:, ::-1]

    (face,) = window.frame.faces
    assert np.abs(np.median(drawn(window.frame.picture.rgb()), axis=0) - np.median(face.points, axis=0)).max() < 12
    QTest.keySequence(window, "M")
    assert 0 < len(drawn(window.frame.picture.rgb()[:, ::-1])) < 320 * 240 / 10

    QTest.keySequence(window, "R")
    qtbot.waitUntil(lambda: [each.id for each in window.frame.faces] == [face.id + 1], timeout=PATIENCE)
    with qtbot.waitSignal(window.closed, timeout=PATIENCE):
        QTest.keySequence(window, "Q")
    assert not window.isVisible() and window.failure is None


def test_a_lost_stream_closes_the_window_and_is_reported(display, qapp, samples, model):
    with Sender(load_clip(samples / "moving.mp4", (320, 240), 3), [3]) as sender:
        session = facetrail.live(sender.url, model, retry=0.5)
        with pytest.raises(FacetrailError, match="no frame for"):
            show_window(session, session)


def test_ctrl_c_closes_the_window_of_the_command(display, sender):
    command = [Path(sys.executable).with_name("facetrail"), "live", sender.url, "--jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith('{"frame":0,')
            process.send_signal(signal.SIGINT)
            messages = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 0 and "frames received" in messages and "Traceback" not in messages


def test_one_key_in_napari_sends_the_frame_and_its_fit_to_the_project(display, qtbot, sender, tmp_path):
    viewer = napari.Viewer()
    try:
        bench = workbench_of(viewer)
        bench.open(open_project(tmp_path / "project"))
        dock, panel = viewer.window.add_plugin_dock_widget("facetrail", "Camera")
        panel.source.setEditText(sender.url)
        panel.switch.click()
        activate(qtbot, bench.window)
        qtbot.waitUntil(lambda: bool(panel.view.frame and panel.view.frame.faces), timeout=PATIENCE)
        shown = panel.view.frame
        QTest.keySequence(bench.window, "V")

        page = bench.document.page
        assert page.annotation.key in bench.document.project
        assert np.abs(page.image.astype(int) - shown.picture.rgb()).mean() < 1  # the clip is still
        assert np.abs(page.faces[0].points - shown.faces[0].points).max() < 1
        dock.close()
        assert panel.view.session is None
    finally:
        viewer.close()

"""The whole path in a process of its own, with mouse and key events that come through the X server."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import facetrail
from facetrail_training.labels.project import Project

CHIN, NOSE, BROW = 8, 30, 19
PATIENCE = 300  # seconds; a first run compiles the kernels


def xdotool(*arguments):
    subprocess.run(["xdotool", *map(str, arguments)], check=True)


class Window:
    def __init__(self, process, report):
        self.process, self.report = process, report

    def wait_for(self, condition):
        seen, deadline = None, time.monotonic() + PATIENCE
        while time.monotonic() < deadline and self.process.poll() is None:
            if self.report.exists() and condition(seen := json.loads(self.report.read_text())):
                return seen
            time.sleep(0.05)
        pytest.fail(f"the window never got there; it last said {seen and seen['message']!r}")

    def drag(self, point, right, down):
        """Returns where the point should be now."""
        seen = self.wait_for(bool)
        x, y = seen["on_screen"][point]
        xdotool("mousemove", x, y, "mousedown", 1, "sleep", 0.1, "mousemove", x + right // 2, y + down // 2)
        xdotool("sleep", 0.1, "mousemove", x + right, y + down, "sleep", 0.1, "mouseup", 1)
        target = np.array(seen["points"][point]) + np.array([right, down]) / seen["zoom"]
        self.wait_for(lambda now: np.allclose(now["points"][point], target, atol=0.01))
        return target

    def click(self, button):
        xdotool("mousemove", *self.wait_for(bool)["buttons"][button], "click", 1)


@contextmanager
def annotate(folder, *arguments):
    """Always ends in a kill, with no chance to save."""
    report = folder / "seen.json"
    report.unlink(missing_ok=True)
    command = [sys.executable, Path(__file__).with_name("observed_annotate.py"), report, "annotate", *arguments]
    with subprocess.Popen(command, env=os.environ | {"NAPARI_CONFIG": str(folder / "napari.yaml")}) as process:
        try:
            window = Window(process, report)
            xdotool("windowfocus", window.wait_for(lambda seen: seen["points"] and not seen["busy"])["window"])
            window.wait_for(lambda seen: seen["active"])
            yield window
        finally:
            process.kill()


@pytest.mark.usefixtures("display")
def test_labels_survive_a_kill_and_then_train_a_model_that_tracks(tmp_path, samples, model):
    folder = tmp_path / "project"

    def stored():
        project = Project(folder)
        return [face for key in project.keys() for face in project.read(key).faces or ()]  # noqa: SIM118

    with annotate(tmp_path, folder, samples / "moving.mp4") as window:
        chin = window.drag(CHIN, 0, 24)
        kept = window.wait_for(lambda _: stored())["points"]
        window.drag(NOSE, 30, 0)
        xdotool("key", "ctrl+z")
        window.wait_for(lambda seen: seen["points"] == kept)
        xdotool("key", "Return", "Right", "Right")
        window.wait_for(lambda seen: seen["title"].endswith("#2"))
        brow = window.drag(BROW, 0, -10)
        xdotool("key", "h")
        unfinished = window.wait_for(lambda _: stored()[-1].hidden.any())["points"]

    first, second = stored()
    assert (first.accepted, np.flatnonzero(first.pinned).tolist()) == (True, [CHIN])
    assert (second.accepted, np.flatnonzero(second.hidden).tolist()) == (False, [BROW])
    assert_allclose([first.points[CHIN], second.points[BROW]], [chin, brow], atol=0.01)

    with annotate(tmp_path, folder) as window:
        assert_allclose(window.wait_for(bool)["points"], unfinished, atol=0.01)
        xdotool("key", "a")
        assert_allclose(window.wait_for(lambda seen: seen["title"].endswith("#0"))["points"], kept, atol=0.01)
        window.click("Train")
        seen = window.wait_for(lambda seen: seen["message"])
        assert seen["message"].startswith("Trained")
        assert_allclose(seen["points"], kept, atol=0.01)

    command = ["track", samples / "moving.mp4", "--model", folder / "model.npz", "--max-faces", "1"]
    subprocess.run([Path(sys.executable).with_name("facetrail"), *command, "-o", tmp_path / "out"], check=True)
    tracks = facetrail.read_tracks(tmp_path / "out" / "moving.csv")
    assert len(tracks.frame) == len(tracks.frames) > 0
    shipped = next(iter(facetrail.track(samples / "moving.mp4", model))).faces[0].points
    assert np.linalg.norm(tracks.points[0, CHIN] - chin) < np.linalg.norm(shipped[CHIN] - chin)

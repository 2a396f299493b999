import os
import subprocess
import sys

import pytest

from facetrail.errors import FacetrailError
from napari_facetrail.command import annotate


def test_a_mistaken_command_is_refused_before_a_project_is_made(tmp_path, samples, monkeypatch):
    project = tmp_path / "project"
    with pytest.raises(FacetrailError, match="name a project folder first"):
        annotate(samples / "portrait.jpg")
    with pytest.raises(FacetrailError, match=r"gone\.jpg: no such file"):
        annotate(project, [tmp_path / "gone.jpg"])
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("sys.platform", "linux")
    with pytest.raises(FacetrailError, match="no display"):
        annotate(project)
    assert not project.exists()


def test_a_display_that_does_not_work_is_one_line_and_no_abort(tmp_path):
    command = [sys.executable, "-c", "from facetrail.cli.app import main; main()", "annotate", tmp_path / "project"]
    environment = os.environ | {"QT_QPA_PLATFORM": "no-such-platform"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith("facetrail: no window can be opened") and "no-such-platform" in line
    assert not (tmp_path / "project").exists()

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

"""One napari window, opened as from the Plugins menu, with Qt's own mouse and key events."""

import re
import shutil
import time
from pathlib import Path

import napari
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget

import napari_facetrail
from facetrail.cli.app import build_app
from facetrail.model.face import box_around
from facetrail_training.labels.project import read_project
from napari_facetrail.editing.document import Document, open_project
from napari_facetrail.editing.media import add_media
from napari_facetrail.window import tasks
from napari_facetrail.window.commands import COMMANDS
from napari_facetrail.window.timeline import UNSURE_GROUND, plot
from napari_facetrail.window.workbench import launch, workbench_of

CHIN, EYE = 8, 36
LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
PATIENCE = 120_000  # milliseconds


@pytest.fixture(scope="module")
def viewer(display, qapp):
    viewer = napari.Viewer()
    viewer.window.resize(1280, 800)
    viewer.window.add_plugin_dock_widget("facetrail", "Label pictures")
    yield viewer
    viewer.close()


@pytest.fixture
def bench(viewer, qtbot, tmp_path, head):
    """The portrait, in a project that was dropped on the window."""
    add_media(open_project(tmp_path / "project"), [head], lambda *_: None)
    viewer.open(tmp_path / "project", plugin="facetrail")
    bench = workbench_of(viewer)
    bench.window.activateWindow()
    qtbot.waitUntil(bench.window.isActiveWindow, timeout=PATIENCE)
    QApplication.processEvents()
    return bench


def panel(bench, name):
    return napari.current_viewer().window.dock_widgets[f"{name} (facetrail)"]


def press(bench, *keys):
    for key in keys:
        QTest.keySequence(bench.window, key)


def mouse(bench, *path, modifier=PLAIN):
    """Press at the first x, y of the picture, move through the others, and release."""
    canvas, camera = bench.window.findChild(QOpenGLWidget), bench.viewer.scene.camera
    middle = np.array([canvas.width(), canvas.height()]) / 2
    pixels = [QPoint(*np.rint((xy - np.array(camera.center[:0:-1])) * camera.zoom + middle).astype(int)) for xy in path]
    QTest.mousePress(canvas, LEFT, modifier, pixels[0])
    for pixel in pixels[1:]:
        time.sleep(0.02)  # the canvas drops moves that come faster
        QTest.mouseMove(canvas, pixel)
    QTest.mouseRelease(canvas, LEFT, modifier, pixels[-1])


def shown(bench):
    return bench.viewer.layers["landmarks"].data[:87, ::-1]


@pytest.mark.parametrize("layer", ["picture", "landmarks", None])
def test_a_drag_and_a_key_are_saved_whatever_layer_is_selected(bench, layer):
    bench.viewer.layers.selection.active = layer and bench.viewer.layers[layer]
    centre, chin = bench.viewer.scene.camera.center, bench.document.face.points[CHIN]
    mouse(bench, chin, chin + 3, chin + 6)
    press(bench, "H", "Return")
    (face,) = read_project(bench.document.project.folder).faces
    assert_allclose(face.points[CHIN], chin + 6, atol=0.3)
    assert_allclose(shown(bench), face.points, atol=1e-3)
    assert np.flatnonzero(face.hidden).tolist() == [CHIN]
    assert bench.viewer.scene.camera.center == centre


def test_a_click_names_a_point_and_changes_nothing(bench):
    mouse(bench, bench.document.face.points[CHIN])
    assert "jaw_8" in panel(bench, "Face and keys").point.text()
    assert bench.document.project.read(bench.document.page.annotation.key).faces is None


def test_shift_drags_a_part(bench):
    eye = bench.document.face.points[EYE]
    mouse(bench, eye, eye + 4, modifier=Qt.KeyboardModifier.ShiftModifier)
    assert np.flatnonzero(bench.document.face.pinned).tolist() == list(range(36, 42))


def test_a_deleted_face_comes_back_from_a_box_and_from_clicks(bench):
    truth = bench.document.face.points
    x, y, side, _ = box_around(truth)
    press(bench, "X", "B")
    assert len(shown(bench)) == 0
    mouse(bench, (x, y), (x + 9, y + 9), (x + side, y + side))
    assert np.linalg.norm(shown(bench) - truth, axis=1).mean() < 0.02 * side
    press(bench, "X", "C")
    assert "Click right_eye_outer" in panel(bench, "Timeline").message.text()
    for anchor in bench.document.scheme.anchors:
        mouse(bench, truth[anchor])
    assert np.linalg.norm(shown(bench) - truth, axis=1).mean() < 0.02 * side


TAMPERING = {
    "delete a point": lambda layers: layers["landmarks"].remove([3]),
    "add a point": lambda layers: layers["landmarks"].add([5, 5]),
    "scale the picture": lambda layers: setattr(layers["picture"], "scale", (2, 2)),
    "remove the layer": lambda layers: layers.remove("landmarks"),
}


@pytest.mark.parametrize("how", TAMPERING)
def test_naparis_own_tools_cannot_harm_a_face(bench, qtbot, how):
    press(bench, "Return")
    points = bench.document.face.points
    layers = bench.viewer.layers
    layers["landmarks"].mode = "add"
    assert layers["landmarks"].mode == "pan_zoom"
    TAMPERING[how](layers)
    qtbot.wait(20)
    assert_array_equal(layers["landmarks"].data[:, ::-1], points)
    assert layers["picture"].scale.tolist() == [1, 1]
    assert_allclose(read_project(bench.document.project.folder).shapes, [points], atol=1e-3)


def test_a_second_window_says_so_and_moves_nothing(bench, tmp_path, head):
    project = open_project(tmp_path / "busy")
    add_media(project, [head], lambda *_: None)
    first = Document(project)
    press(bench, "B")  # a box that was never drawn must not follow into another project
    bench.open(project)
    points = bench.document.face.points
    mouse(bench, points[CHIN], points[CHIN] + 6)
    assert "open in another window" in panel(bench, "Timeline").message.text()
    assert_array_equal(shown(bench), points)
    first.close()


def test_a_video_is_added_scrubbed_and_listed(bench, qtbot, samples):
    tasks.add(bench, [samples / "moving.mp4"])
    strip = panel(bench, "Timeline").strip
    qtbot.waitUntil(strip.isVisible, timeout=PATIENCE)
    qtbot.wait(20)
    QTest.mouseClick(strip, LEFT, PLAIN, QPoint(int(strip.width() * 60.5 / 120), 5))
    qtbot.waitUntil(lambda: bench.document.page.annotation.frame == 60, timeout=PATIENCE)
    press(bench, "Right", "Return")
    pictures = panel(bench, "Label pictures").pictures
    assert pictures.currentIndex().data() == "●  moving.mp4 #61"
    QTest.mouseClick(pictures.viewport(), LEFT, PLAIN, pictures.visualRect(pictures.model().index(2)).center())
    assert bench.document.page.annotation.title == "portrait.jpg"


def test_a_finding_leads_to_its_face_and_one_key_mends_it(bench, qtbot):
    press(bench, "Shift+S", "Return")
    findings = panel(bench, "Label pictures").findings
    for expected in (["portrait.jpg: left and right are swapped"], []):
        bench.actions["Check labels"].trigger()
        qtbot.waitUntil(lambda: not bench.job.running, timeout=PATIENCE)
        assert [findings.item(row).text() for row in range(findings.count())] == expected
        if expected:
            QTest.mouseClick(findings.viewport(), LEFT, PLAIN, findings.visualItemRect(findings.item(0)).center())
            assert bench.document.point is not None
            press(bench, "Shift+S")


def test_a_frame_under_review_goes_to_the_project_in_one_key(bench, qtbot, samples, tmp_path):
    build_app("track")(["track", str(samples / "leaving.mp4"), "-o", str(tmp_path)], standalone_mode=False)
    bench.viewer.open(tmp_path / "leaving.csv", plugin="facetrail")
    qtbot.waitUntil(lambda: bench.review is not None, timeout=PATIENCE)
    press(bench, "Right", "X")  # the second is not for reviews, and must not reach the picture behind
    tracked = shown(bench).copy()
    shutil.copytree(bench.document.project.folder, tmp_path / "other")
    bench.open(open_project(tmp_path / "other"))  # the review stays in front
    press(bench, "K", "W")
    assert bench.review.confidence[bench.review.index] < 0.5
    press(bench, "Esc")
    assert bench.document.page.annotation.title == "leaving.mp4 #1"
    assert_allclose(shown(bench), tracked, atol=1e-3)
    assert [entry.state for entry in bench.document.catalogue.entries] == ["video", "new", "new"]


def test_a_missing_video_is_named_and_found_again(bench, qtbot, samples, tmp_path):
    clip = Path(shutil.copy(samples / "moving.mp4", tmp_path))
    key = bench.document.project.add_video(clip)
    moved = clip.rename(tmp_path / "moved.mp4")
    with bench.reporting():  # as the list does: the video may fail at once, or later
        bench.go_to(key)
    qtbot.waitUntil(lambda: "moving.mp4: the video is not there" in bench.message, timeout=PATIENCE)
    bench.document.project.add_video(moved)
    bench.go_to(key)
    qtbot.waitUntil(lambda: bench.document.page.annotation.frame == 0, timeout=PATIENCE)


def test_labelling_goes_on_with_the_panels_closed(bench, qtbot):
    bench.viewer.window.remove_dock_widget("all")
    qtbot.wait(20)
    press(bench, "Return")
    bench.document.catalogue.rescan()
    bench.show_panels()
    assert panel(bench, "Label pictures").pictures.currentIndex().data() == "●  portrait.jpg"


def test_the_sample_has_a_fitted_face(viewer, model):
    layers = viewer.open_sample("facetrail", "portrait")
    assert_allclose(layers[-1].data[:, ::-1], model.detect(layers[0].data)[0].points, atol=1)
    for layer in layers:
        viewer.layers.remove(layer)


def test_one_bad_frame_in_an_hour_shows_in_the_plot():
    confidence = np.ones(108_000)
    confidence[54_321] = 0.1
    assert np.flatnonzero((plot(confidence, 1000, 50)[0] == UNSURE_GROUND).all(axis=1)).tolist() == [502]


def test_every_command_is_documented_with_its_key():
    manual = (Path(__file__).parents[2] / "docs" / "labelling.md").read_text()
    for command in COMMANDS:
        key = command.keys[-1] if command.keys else None
        assert (f"| {command.title} | `{key}` |" if key else f"**{command.title.rstrip('…')}**") in manual


def test_the_plugin_uses_no_private_name_of_naparis():
    for path in Path(napari_facetrail.__file__).parent.rglob("*.py"):
        assert not re.findall(r"napari[\w.]*\._\w+|(?:viewer|window|layer|camera)\._[a-z]\w*", path.read_text()), path


def test_the_commands_window_fits_on_the_screen(display, qapp, tmp_path, monkeypatch):
    show = napari.Viewer.show
    monkeypatch.setattr(napari.Viewer, "show", lambda viewer: (show(viewer), viewer.window.resize(4000, 3000)))
    bench = launch(open_project(tmp_path / "project"))
    size, least, screen = bench.window.size(), bench.window.minimumSize(), bench.window.screen().availableSize()
    bench.viewer.close()
    assert size == screen.expandedTo(least)
    assert least.width() <= 1280 and least.height() <= 800

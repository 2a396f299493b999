import errno
import os
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from facetrail.errors import FacetrailError
from facetrail.model.face import box_around
from facetrail.model.scheme import Scheme
from facetrail.video.reader import Video
from facetrail_training.labels.project import read_project
from napari_facetrail.editing.catalogue import State
from napari_facetrail.editing.document import open_project
from napari_facetrail.editing.edits import part_of
from napari_facetrail.editing.media import add_media

CHIN, NOSE = 8, 30
KITE_POINTS = np.array([[100.0, 10], [70, 40], [100, 90], [130, 40]])
STORED = 1e-3


def drag(document, points, offset):
    document.drag(points, np.array(offset, float))
    document.drop()


def stored(document):
    return document.project.read(document.page.annotation.key).faces


def states(document):
    return [entry.state for entry in document.catalogue.entries]


def label_kite(document, points=KITE_POINTS):
    for point in points:
        document.place(point)
    document.accept()


def test_a_face_opens_fitted_but_trains_only_once_accepted(portrait):
    assert portrait.face.placed.all()
    drag(portrait, [CHIN], (0, 5))
    assert (states(portrait), read_project(portrait.project.folder).faces) == ([State.STARTED], [])
    portrait.accept()
    assert states(portrait) == [State.DONE]
    assert_allclose(read_project(portrait.project.folder).shapes, [portrait.face.points], atol=STORED)


def test_a_drag_pins_its_point_and_its_neighbours_follow(portrait):
    before = portrait.face.points
    drag(portrait, [CHIN], (0, 12))
    moved = portrait.face.points - before
    assert all(3 < moved[neighbour, 1] < 14 for neighbour in (CHIN - 1, CHIN + 1))
    assert np.abs(moved[36:48]).max() < 3  # the eyes stay
    nose = portrait.face.points[NOSE]
    drag(portrait, [NOSE], (6, 0))
    assert_array_equal(portrait.face.points[[CHIN, NOSE]], np.array([before[CHIN], nose]) + np.array([(0, 12), (6, 0)]))
    assert np.flatnonzero(stored(portrait)[0].pinned).tolist() == [CHIN, NOSE]


@pytest.mark.parametrize("freeze", ["toggle_refitting", "accept"])
def test_only_the_dragged_point_moves_without_refitting_or_once_accepted(portrait, freeze):
    getattr(portrait, freeze)()
    before = portrait.face.points
    drag(portrait, [CHIN], (0, 12))
    assert np.flatnonzero((portrait.face.points != before).any(axis=1)).tolist() == [CHIN]


def test_a_withdrawn_face_stops_training_but_stays_out_of_the_models_reach(portrait):
    portrait.accept()
    portrait.withdraw()
    before = portrait.face.points
    drag(portrait, [CHIN], (0, 12))
    assert_array_equal(np.delete(portrait.face.points, CHIN, 0), np.delete(before, CHIN, 0))
    assert not read_project(portrait.project.folder).faces


def test_a_part_and_the_whole_face_move_as_one(portrait):
    eye, before = part_of(portrait.scheme, 36), portrait.face.points
    drag(portrait, eye, (2, 3))
    assert_allclose((portrait.face.points - before)[36:42], [(2, 3)] * 6)
    before = portrait.face.points
    drag(portrait, None, (-5, 1))
    assert_allclose(portrait.face.points - before, [(-5, 1)] * 87)


def test_an_unpinned_point_returns_to_the_fit(portrait):
    before = portrait.face.points
    drag(portrait, [NOSE], (15, 0))
    portrait.select(0, NOSE)
    portrait.unpin()
    assert np.linalg.norm(portrait.face.points[NOSE] - before[NOSE]) < 4


def test_fifty_refits_in_a_row_do_not_drift(portrait):
    drag(portrait, [CHIN], (0, 6))
    first = portrait.face.points
    for _ in range(50):
        portrait.drag([CHIN], np.zeros(2))
        portrait.drop()
    assert np.linalg.norm(portrait.face.points - first, axis=1).mean() < 0.01 * np.linalg.norm(first[36] - first[45])


def test_every_edit_is_on_disk_and_can_be_undone_and_redone(portrait):
    portrait.select(0, NOSE)
    seen = [stored(portrait)]
    for edit in (lambda: drag(portrait, [CHIN], (0, 5)), portrait.toggle_hidden, portrait.accept, portrait.delete_face):
        edit()
        seen.append(stored(portrait))

    def summary(faces):
        return faces and [(face.points.tolist(), face.hidden.tolist(), face.status) for face in faces]

    assert len({str(summary(faces)) for faces in seen}) == 5
    for faces in seen[-2::-1]:
        portrait.undo()
        assert summary(stored(portrait)) == summary(faces)
    for faces in seen[1:]:
        portrait.redo()
        assert summary(stored(portrait)) == summary(faces)


def test_a_deleted_face_does_not_return(portrait, open_document):
    portrait.delete_face()
    portrait.close()
    assert open_document().page.faces == ()


def test_a_missed_face_starts_from_a_box_or_from_six_clicks(portrait):
    truth = portrait.face.points
    close = 0.02 * box_around(truth)[2]
    portrait.delete_face()
    portrait.add_face_in_box(box_around(truth))
    assert np.linalg.norm(portrait.face.points - truth, axis=1).mean() < close
    portrait.delete_face()
    portrait.toggle_refitting()
    portrait.add_face_by_clicks()
    for anchor in portrait.scheme.anchors:
        assert (portrait.placing, portrait.point) == (True, anchor)
        portrait.place(truth[anchor])
    assert not portrait.placing
    assert_array_equal(portrait.face.points[list(portrait.scheme.anchors)], truth[list(portrait.scheme.anchors)])
    assert np.linalg.norm(portrait.face.points - truth, axis=1).mean() < close


@pytest.mark.parametrize("how", ["box", "clicks"])
def test_a_new_face_replaces_the_prediction_under_it(portrait, how):
    truth = portrait.face.points
    if how == "box":
        portrait.add_face_in_box(box_around(truth))
    else:
        portrait.add_face_by_clicks()
        for anchor in portrait.scheme.anchors:
            portrait.place(truth[anchor])
    assert [face.status for face in stored(portrait)] == ["edited"]


def test_each_face_of_a_picture_is_accepted_on_its_own(open_document, samples):
    document = open_document(samples / "two_faces.mp4")
    document.accept()
    assert (document.face_index, [face.accepted for face in stored(document)]) == (1, [True, False])
    (picture,) = read_project(document.project.folder).pictures
    assert (len(picture.faces), len(picture.ignore)) == (1, 1)


def test_doubtful_points_come_least_certain_first(portrait):
    confidence = np.ones(87)
    confidence[[5, 9, 40]] = 0.4, 0.1, 0.2
    portrait.page = replace(portrait.page, faces=(replace(portrait.face, confidence=confidence),))
    portrait.select(0, 40)
    portrait.toggle_hidden()
    visited = []
    for _ in range(3):
        portrait.next_doubtful()
        visited.append(portrait.point)
    assert visited == [9, 5, 9]


def test_a_labelled_frame_keeps_its_exact_pixels_without_the_video(open_document, samples, tmp_path):
    clip = tmp_path / "clip.mp4"
    clip.write_bytes((samples / "moving.mp4").read_bytes())
    document = open_document(clip)
    video = document.page.annotation.video
    for index in (40, 17):
        document.open_frame(video, index)
    document.accept()
    document.close()
    with Video(clip) as frames:
        expected = next(islice(frames.frames(), 17, None)).picture.rgb()
    clip.unlink()
    document = open_document()
    assert (document.page.annotation.frame, document.face.accepted) == (17, True)
    assert_array_equal(document.page.image, expected)
    with pytest.raises(FacetrailError, match=r"clip\.mp4: the video is not there"):
        document.open_frame(video, 18)


def test_the_previous_frame_is_copied_but_never_over_an_accepted_face(open_document, samples):
    document = open_document(samples / "moving.mp4")
    drag(document, [CHIN], (0, 9))
    first = document.face.points
    document.open_frame(document.page.annotation.video, 2)
    document.copy_previous()
    assert_allclose([face.points for face in document.page.faces], [first], atol=STORED)
    document.accept()
    with pytest.raises(FacetrailError, match="No earlier picture"):
        document.copy_previous()


def test_a_new_model_renews_predictions_and_nothing_else(open_document, samples, model):
    document = open_document(samples / "two_faces.mp4")
    drag(document, None, (6, 0))
    edited, predicted = document.page.faces
    stale = replace(predicted, points=predicted.points + 5, model="an older model")
    document.project.write(replace(document.page.annotation, faces=(edited, stale)))
    start = stored(document)[1].points
    document.open(document.page.annotation.key)
    assert_allclose(document.page.faces[0].points, edited.points, atol=STORED)
    assert_allclose(document.page.faces[1].points, model.fit(document.page.image, start=start).points)


def test_sending_a_picture_again_leaves_its_labels(portrait, model):
    image = np.ascontiguousarray(portrait.page.image[::2, ::2])
    key = portrait.add_picture(image, model.detect(image), "camera")
    portrait.open(key)
    portrait.accept()
    assert portrait.add_picture(image, model.detect(image), "camera") == key
    assert stored(portrait)[0].accepted


def test_an_own_scheme_starts_point_by_point_and_then_from_the_mean(kites):
    assert (kites.placing, kites.point) == (True, 0)
    kites.place(KITE_POINTS[0])
    with pytest.raises(FacetrailError, match="left is not placed"):
        kites.accept()
    label_kite(kites, KITE_POINTS[1:])
    kites.next_unlabelled()
    assert_allclose(kites.face.points, KITE_POINTS, atol=0.01)
    drag(kites, [0], (10, 0))
    assert_allclose(kites.face.points, KITE_POINTS + np.array([10, 0]), atol=0.01)
    kites.accept()
    kites.next_unlabelled()
    assert_allclose(kites.face.points, KITE_POINTS + np.array([5, 0]), atol=0.01)


def test_a_point_that_cannot_be_seen_is_skipped_and_asked_for_in_the_next_picture(kites):
    kites.place(KITE_POINTS[0])
    kites.toggle_hidden()
    label_kite(kites, KITE_POINTS[2:])
    assert read_project(kites.project.folder).faces[0].labelled.tolist() == [True, False, True, True]
    kites.next_unlabelled()
    assert (kites.placing, kites.point) == (True, 1)


def test_undo_goes_back_to_the_picture_and_restores_a_removed_one(kites):
    label_kite(kites)
    key = kites.page.annotation.key
    kites.remove_picture()
    assert (len(states(kites)), read_project(kites.project.folder).faces) == (5, [])
    kites.undo()
    assert (kites.page.annotation.key, kites.page.image.max()) == (key, 0)
    assert_array_equal(read_project(kites.project.folder).shapes, [KITE_POINTS])


def test_an_edit_on_a_full_disk_is_reported_and_can_be_tried_again(portrait, monkeypatch):
    drag(portrait, [CHIN], (0, 5))
    saved = portrait.face.points

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(FacetrailError, match=r"Not saved.*No space left"):
            drag(portrait, [NOSE], (7, 0))
    assert_array_equal(portrait.face.points, saved)
    assert_allclose(stored(portrait)[0].points, saved, atol=STORED)
    portrait.redo()
    assert_allclose(stored(portrait)[0].points[NOSE], saved[NOSE] + (7, 0), atol=STORED)


def test_a_second_window_only_shows_the_project(kites, open_document):
    second = open_document()
    label_kite(kites)
    kites.close()  # what the second one shows is stale now, so it must stay shut out
    with pytest.raises(FacetrailError, match="open in another window"):
        second.place((1, 1))
    assert_array_equal(read_project(kites.project.folder).shapes, [KITE_POINTS])
    assert open_document().history.read_only is None


def test_a_read_only_folder_opens_and_says_why_it_cannot_be_edited(kites, open_document, monkeypatch):
    kites.close()

    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    with monkeypatch.context() as patch:  # permissions would not stop a test that runs as root
        patch.setattr(os, "open", refuse)
        document = open_document()
    with pytest.raises(FacetrailError, match=r"cannot be written \(Read-only"):
        document.place((1, 1))


def test_a_damaged_annotation_is_left_alone_and_the_rest_stays_usable(kites, open_document):
    damaged = kites.project.folder / "labels" / f"{kites.catalogue.entries[1].key}.json"
    damaged.write_text("<<<<<<< HEAD")
    kites.close()
    document = open_document()
    assert states(document)[1] is State.DAMAGED
    with pytest.raises(FacetrailError, match="merge conflict"):
        document.open(damaged.stem)
    document.step(1)
    assert (document.page.annotation.title, damaged.read_text()) == ("kite2.png", "<<<<<<< HEAD")


def test_a_damaged_model_does_not_lock_the_labels_in(kites, open_document):
    kites.project.model_path.write_text("not a model")
    kites.close()
    document = open_document()
    assert "model.npz" in document.model_problem
    label_kite(document)
    assert_array_equal(read_project(document.project.folder).shapes, [KITE_POINTS])


def test_adding_skips_repeats_and_carries_on_after_a_bad_file(kites, tmp_path, samples):
    label_kite(kites)
    (tmp_path / "kites" / "a broken one.JPG").write_text("text")
    (tmp_path / "kites" / "copy.png").write_bytes((tmp_path / "kites" / "kite0.png").read_bytes())
    added = add_media(kites.project, [tmp_path, samples / "portrait.jpg"], lambda *_: None)
    assert (len(added.keys), added.repeats, len(added.problems)) == (1, 7, 1)
    assert "a broken one.JPG" in added.problems[0]
    assert_array_equal(read_project(kites.project.folder).shapes, [KITE_POINTS])


def test_a_project_keeps_its_scheme_and_takes_over_no_folder(kites, tmp_path):
    with pytest.raises(FacetrailError, match="already has the scheme kite"):
        open_project(kites.project.folder, Scheme("other", ("a", "b")))
    with pytest.raises(FacetrailError, match="not empty"):
        open_project(tmp_path / "kites")

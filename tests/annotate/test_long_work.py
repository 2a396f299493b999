"""Suggesting frames, checking labels, training and reviewing, without a window."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from facetrail.cli.app import build_app
from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail_training.labels.project import AnnotatedFace, Annotation, Status
from napari_facetrail.editing.check import check_labels
from napari_facetrail.editing.media import choose, suggest_frames
from napari_facetrail.editing.review import Review, VideoNotFound
from napari_facetrail.editing.training import _train, train_project


class Cancelled(Exception):
    pass


def silent(*_):
    pass


def accept_all(project, shapes):
    for name, points in shapes.items():
        project.write(Annotation(f"{name}.png", name, (AnnotatedFace.at(points, Status.ACCEPTED),)))


def test_suggestions_are_the_doubtful_frame_and_one_of_each_appearance():
    descriptors = np.repeat([[0.0], [10], [20], [30]], 10, axis=0) + np.linspace(0, 0.1, 40)[:, None]
    uncertainty = np.full(40, 0.05)
    uncertainty[12:16] = 0.7, 0.9, 0.8, 0.8
    chosen = choose(descriptors, uncertainty, np.arange(40) == 0, 3)
    assert chosen[0] == 13
    assert sorted(index // 10 for index in chosen) == [1, 2, 3]


def test_a_missed_face_is_suggested_but_not_an_empty_room():
    uncertainty = np.array([0.1, np.nan, np.nan, np.nan, np.nan])
    assert choose(np.arange(5.0)[:, None], uncertainty, np.zeros(5, bool), 5) == [1, 0]


def test_suggested_frames_join_the_project_and_leave_its_labels(open_document, samples, monkeypatch):
    monkeypatch.setattr("napari_facetrail.editing.media.CANDIDATES", 25)
    document = open_document(samples / "moving.mp4")
    document.accept()
    video = document.page.annotation.video
    assert suggest_frames(document.project, video, [0], document.fitter, silent) == 20
    document.catalogue.rescan()
    assert [state for _, state in document.catalogue.frames_of(video)] == ["done"] + ["new"] * 20


def test_checking_ranks_swapped_sides_and_stray_points_and_passes_good_faces(portrait):
    rng, good, mirror = np.random.default_rng(0), portrait.face.points, np.array(portrait.scheme.mirror)
    shapes = {f"good{number}": good + rng.normal(0, 0.5, good.shape) for number in range(6)}
    shapes["good0"][68:] = np.nan
    shapes |= {"sides": good[mirror], "eyes": good.copy(), "stray": good.copy()}
    shapes["eyes"][36:48] = good[mirror[36:48]]
    shapes["stray"][30] += 0.3 * np.linalg.norm(good[36] - good[45])
    accept_all(portrait.project, shapes)
    findings = check_labels(portrait.project, silent)
    reasons = {finding.title: finding.reason for finding in findings}
    assert reasons.keys() == {"sides", "eyes", "stray"}
    assert reasons["sides"] == "left and right are swapped"
    assert reasons["eyes"].endswith("_eye is on the wrong side")
    assert (findings[-1].title, findings[-1].point) == ("stray", 30)


def test_checking_needs_no_model(kites):
    rng, kite = np.random.default_rng(0), np.array([[100.0, 10], [70, 40], [100, 90], [130, 40]])
    shapes = {f"good{number}": kite * (1 + number) + rng.normal(0, 0.5, kite.shape) for number in range(8)}
    accept_all(kites.project, shapes | {"bad": kite[[0, 3, 2, 1]]})
    assert [(f.title, f.reason) for f in check_labels(kites.project, silent)] == [("bad", "left and right are swapped")]


def test_cancelled_training_leaves_the_model(portrait):
    portrait.accept()
    portrait.project.model_path.write_bytes(b"the model so far")

    def cancel(step, *_):
        if step != "Starting":
            raise Cancelled

    with pytest.raises(Cancelled):
        train_project(portrait.project, cancel)
    assert portrait.project.model_path.read_bytes() == b"the model so far"


def test_training_passes_on_what_is_wrong_with_the_labels(portrait):
    portrait.accept()
    portrait.project.write(replace(portrait.page.annotation, picture="gone.png"))
    with pytest.raises(FacetrailError, match=r"gone\.png"):
        train_project(portrait.project, silent)


def test_training_says_what_the_model_finds_and_keeps_it_only_if_it_works(portrait):
    portrait.accept()
    project, annotation = portrait.project, portrait.page.annotation
    assert "finds 1 of 1 face" in train_project(project, silent)
    working = project.model_path.read_bytes()
    elsewhere = AnnotatedFace.at(portrait.face.points / 4, Status.ACCEPTED)
    project.write(replace(annotation, faces=(elsewhere,)))
    with pytest.raises(FacetrailError, match="finds 0 of 1 face"):
        train_project(project, silent)
    assert project.model_path.read_bytes() == working


def test_training_keeps_the_projects_names_for_points_that_look_like_ibugs(open_document, head, model, monkeypatch):
    scheme = Scheme("mine", tuple(map(str, range(68))))
    document = open_document(head, scheme=scheme)
    faces = (AnnotatedFace.at(model.shape.mean[:68] * 60 + (x, 100), Status.ACCEPTED) for x in (50, 150))
    document.project.write(replace(document.page.annotation, faces=tuple(faces)))
    train = Mock(side_effect=Cancelled)
    monkeypatch.setattr("facetrail_training.workflow.train", train)
    with pytest.raises(Cancelled):
        _train(document.project)
    assert train.call_args.args[0].scheme.points == scheme.points


def test_review_finds_the_video_the_gap_and_each_frames_face(samples, tmp_path):
    build_app("track")(["track", str(samples / "leaving.mp4"), "-o", str(tmp_path)], standalone_mode=False)
    review = Review(tmp_path / "leaving.csv")
    assert (review.video, len(review.faces)) == (samples / "leaving.mp4", 1)
    review.next_doubtful()
    assert review.confidence[review.index] < 0.5 <= review.confidence[review.index - 1]
    review.go_to(int(review.confidence.argmin()))
    assert review.faces == []
    review.close()
    (tmp_path / "leaving.json").unlink()
    with pytest.raises(VideoNotFound, match=r"leaving\.csv"):
        Review(tmp_path / "leaving.csv")


def test_review_refuses_tracks_that_outlast_the_video(samples, tmp_path):
    (tmp_path / "long.csv").write_text("frame,time,face,confidence,x_0,y_0,c_0\n9999,333.3,0,1,5,5,1\n")
    with pytest.raises(FacetrailError, match="up to frame 9999"):
        Review(tmp_path / "long.csv", samples / "moving.mp4")

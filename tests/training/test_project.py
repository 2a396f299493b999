import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail_training.labels.convert import convert_labels
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels
from facetrail_training.labels.project import (
    AnnotatedFace,
    Annotation,
    Project,
    Status,
    is_project,
    read_annotation,
    read_project,
    write_annotation,
    write_json,
    write_project,
)

SCHEME = Scheme("kite", ("top", "left", "right [1]"))
POINTS = np.array([[10.0, 2.5], [4.25, 12.0], [16.0, 12.0]])
FIXTURE = Path(__file__).parent.parent / "fixtures" / "v1" / "project"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def photo(path, shade=0):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(".png", np.full((20, 20, 3), shade, np.uint8))[1].tobytes())
    return path


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project", SCHEME)


def add(project, name, *faces, shade=0):
    annotation = replace(project.copy_photo(photo(project.folder.parent / name, shade)), faces=faces)
    project.write(annotation)
    return annotation


def test_labels_come_back_from_a_project_that_was_moved(tmp_path):
    partial = LabelledFace(np.array([[1.0, 2.0], [np.nan, np.nan], [3.0, 4.0]]), np.array([True, False, False]))
    pictures = (
        LabelledPicture(photo(tmp_path / "a" / "é 2.PNG"), (LabelledFace.visible(POINTS),), ((1, 2, 3, 4),), False),
        LabelledPicture(photo(tmp_path / "a" / "é 10.PNG", 9), (partial,)),
    )
    write_project(Labels(SCHEME, pictures), tmp_path / "project")
    shutil.rmtree(tmp_path / "a")
    labels = read_project((tmp_path / "project").rename(tmp_path / "moved"))
    assert labels.scheme == SCHEME
    np.testing.assert_array_equal(labels.shapes, [POINTS, partial.points])
    assert labels.faces[1].hidden.tolist() == [True, False, False]
    assert [(p.ignore, p.exhaustive) for p in labels.pictures] == [(((1, 2, 3, 4),), False), ((), True)]
    assert cv2.imread(str(labels.pictures[1].path)).max() == 9


def test_only_accepted_faces_train_and_the_others_are_not_background(project):
    add(project, "a.png", AnnotatedFace.at(POINTS, Status.ACCEPTED), AnnotatedFace.at(POINTS + 100, Status.PREDICTED))
    add(project, "b.png", AnnotatedFace.at(POINTS, Status.EDITED))
    project.write(project.copy_photo(photo(project.folder.parent / "c.png")))
    (picture,) = read_project(project.folder).pictures
    np.testing.assert_array_equal([face.points for face in picture.faces], [POINTS])
    assert picture.ignore == ((104.25, 102.5, 11.75, 9.5),)


def test_photos_of_one_name_keep_their_own_labels_when_one_is_removed(project):
    first = add(project, "same.png", AnnotatedFace.at(POINTS, Status.ACCEPTED), shade=1)
    add(project, "same.png", AnnotatedFace.at(POINTS + 1, Status.ACCEPTED), shade=2)
    project.remove(first)
    (picture,) = read_project(project.folder).pictures
    np.testing.assert_array_equal(picture.faces[0].points, POINTS + 1)
    assert cv2.imread(str(picture.path)).max() == 2


def test_reordering_the_scheme_moves_no_label_to_another_point(project):
    add(project, "a.png", AnnotatedFace.at(POINTS, Status.ACCEPTED))
    write_json(project.folder / "scheme.json", Scheme("kite", (*SCHEME.points[::-1], "tail")).to_dict())
    np.testing.assert_array_equal(read_project(project.folder).shapes[0], [*POINTS[::-1], [np.nan, np.nan]])
    write_json(project.folder / "scheme.json", Scheme("kite", ("top", "left")).to_dict())
    with pytest.raises(FacetrailError, match=r"a-.*json.*no point 'right"):
        read_project(project.folder)


def test_a_full_disk_leaves_the_old_labels(project, monkeypatch):
    annotation = add(project, "a.png", AnnotatedFace.at(POINTS, Status.ACCEPTED))

    def half_written(path, content):
        path.write_text("{")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(FacetrailError, match="No space left"):
        project.write(replace(annotation, faces=()))
    np.testing.assert_array_equal(read_project(project.folder).shapes, [POINTS])
    assert len(list((project.folder / "labels").iterdir())) == 1


def test_a_project_is_never_written_over_other_files_nor_by_half(project, tmp_path):
    with pytest.raises(FacetrailError, match="not empty"):
        write_project(Labels(SCHEME, ()), project.folder)
    with pytest.raises(FacetrailError, match=r"gone\.png"):
        write_project(Labels(SCHEME, (LabelledPicture(tmp_path / "gone.png", ()),)), tmp_path / "new")
    assert list(tmp_path.iterdir()) == [project.folder]
    assert not is_project(tmp_path)


def test_a_project_made_in_a_repository_keeps_its_gitignore(tmp_path):
    (tmp_path / ".gitignore").write_text("private/\n")
    write_project(Labels(SCHEME, ()), tmp_path)
    assert {"private/", ".lock"} <= set((tmp_path / ".gitignore").read_text().splitlines())
    assert sorted(path.name for path in tmp_path.iterdir()) == [".gitignore", "facetrail-project.json", "scheme.json"]


def test_an_imported_picture_that_is_not_labelled_yet_is_left_to_do(tmp_path):
    waiting = LabelledPicture(photo(tmp_path / "a.png"), (), exhaustive=False)
    faceless = LabelledPicture(photo(tmp_path / "b.png", 9), ())
    write_project(Labels(SCHEME, (waiting, faceless)), tmp_path / "project")
    project = Project(tmp_path / "project")
    assert [annotation.faces for annotation in map(project.read, project.keys())] == [None, ()]
    assert convert_labels(project.folder, tmp_path / "a.json") == [
        "1 picture(s) are not labelled yet, and are left out"
    ]


def test_a_video_is_found_after_either_moves(project, tmp_path):
    video = tmp_path / "clip.mp4"
    video.write_bytes(b"frames")
    key = project.add_video(video)
    (tmp_path / "elsewhere").mkdir()
    alone = Project(project.folder.rename(tmp_path / "elsewhere" / "project"))
    assert alone.videos() == {key: video}
    video = video.rename(tmp_path / "elsewhere" / "clip.mp4")
    assert alone.videos()[key].resolve() == video
    assert alone.add_video(video.rename(tmp_path / "renamed.mp4")) == key


def test_a_newer_project_is_refused(project):
    (project.folder / "facetrail-project.json").write_text('{"version": 2}')
    with pytest.raises(FacetrailError, match="newer facetrail"):
        read_project(project.folder)


def test_a_project_of_format_1_opens():
    labels = read_project(FIXTURE)
    np.testing.assert_array_equal(labels.shapes, [POINTS])
    assert labels.faces[0].hidden.tolist() == [False, False, True]
    assert labels.pictures[0].path.is_file()
    project = Project(FIXTURE)
    frame = project.read(project.keys()[0])
    assert (frame.frame, frame.faces[0].status, frame.faces[0].pinned.tolist()) == (7, "edited", [True, False, False])
    assert frame.video in project.videos()


flags = st.lists(st.booleans(), min_size=3, max_size=3).map(np.array)
point = st.tuples(st.floats(-1e5, 1e5), st.floats(-1e5, 1e5)) | st.just((np.nan, np.nan))


@seeded
@given(st.lists(point, min_size=3, max_size=3).map(np.array), flags, flags, st.sampled_from(Status), st.text())
def test_any_annotation_round_trips(tmp_path_factory, points, pinned, hidden, status, title):
    path = tmp_path_factory.getbasetemp() / "a.json"
    face = replace(AnnotatedFace.at(points, status), pinned=pinned & ~np.isnan(points[:, 0]), hidden=hidden)
    write_annotation(path, Annotation("a.png", title, (face,)), SCHEME)
    annotation = read_annotation(path, SCHEME)
    (read,) = annotation.faces
    np.testing.assert_allclose(read.points, points, rtol=0, atol=6e-4)
    assert (annotation.title, read.status) == (title, status)
    assert (read.pinned.tolist(), read.hidden.tolist()) == (face.pinned.tolist(), hidden.tolist())


anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["top", "", "../a.png", "edited"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["top", "points"]), inner),
    max_leaves=5,
)
FIELDS = ["version", "picture", "title", "faces", "video", "frame", "ignore", "standing", "pinned", "hidden", "points"]


@settings(seeded, max_examples=200)
@given(st.sampled_from(FIELDS), anything)
def test_a_damaged_annotation_is_read_whole_or_refused_by_name(tmp_path_factory, field, value):
    path = tmp_path_factory.getbasetemp() / "a.json"
    face = {"standing": "accepted", "pinned": [], "hidden": [], "points": {"top": [1, 2, 1]}}
    fields = {"version": 1, "picture": "a.png", "title": "a", "faces": [face]}
    (face if field in face else fields)[field] = value
    path.write_text(json.dumps(fields))
    try:
        annotation = read_annotation(path, SCHEME)
    except FacetrailError as error:
        assert "a.json" in str(error)
    else:
        assert annotation.picture == "a.png"
        assert all(face.points.shape == (3, 2) and not np.isinf(face.points).any() for face in annotation.faces or ())

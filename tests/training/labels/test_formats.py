import json
import shutil
import tempfile
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail_training.labels.convert import convert_labels, is_labels, write_labels
from facetrail_training.labels.labelled import LabelledFace, Labels
from facetrail_training.labels.read import read_labels
from tests.training.labels.made_up import SCHEME, kites

NAMES = {"project": "project", "coco": "a.json", "pts": "pts", "dlib": "a.xml", "deeplabcut": "a.csv"}
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return kites(tmp_path_factory.mktemp("pictures"))


@pytest.fixture
def rich(plain):
    """With everything that a format might lose."""
    first, second, third = plain.pictures
    gapped = LabelledFace(first.faces[0].points.copy(), np.array([False, True, False, False, False]))
    gapped.points[4] = np.nan
    pictures = (
        replace(first, faces=(gapped, LabelledFace.visible(gapped.points / 3)), ignore=((1.0, 2.0, 30.0, 40.0),)),
        replace(second, exhaustive=False),
        replace(third, faces=()),
    )
    return Labels(SCHEME, pictures)


@st.composite
def schemes_and_shapes(draw):
    name = st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1, max_size=6)
    names = draw(st.lists(name, min_size=1, max_size=12, unique=True))
    point = st.tuples(*[st.integers(0, 100_000).map(lambda value: value / 100 - 1.5)] * 2)
    others = st.lists(point | st.just((np.nan, np.nan)), min_size=len(names) - 1, max_size=len(names) - 1)
    shape = st.builds(lambda first, rest: np.array([first, *rest]), point, others)
    return Scheme("any", tuple(names)), draw(st.lists(st.lists(shape, min_size=1, max_size=2), min_size=3, max_size=3))


@pytest.mark.parametrize("form", NAMES)
@seeded
@given(schemes_and_shapes())
def test_any_labels_come_back_from_every_format(plain, form, drawn):
    scheme, shapes = drawn
    pictures = (
        replace(picture, faces=tuple(map(LabelledFace.visible, each)))
        for picture, each in zip(plain.pictures, shapes, strict=True)
    )
    labels = Labels(scheme, tuple(pictures))
    with tempfile.TemporaryDirectory() as folder:
        write_labels(labels, Path(folder) / NAMES[form], form)
        back = read_labels([Path(folder) / NAMES[form]])
        owners = [picture.path.read_bytes() for picture in back.pictures for _ in picture.faces]
    assert back.scheme.points == scheme.points
    np.testing.assert_allclose(back.shapes, labels.shapes, atol=0.5 if form == "dlib" else 1e-6, rtol=0)
    assert owners == [picture.path.read_bytes() for picture in labels.pictures for _ in picture.faces]


@pytest.mark.parametrize("form", ["coco", "pts", "dlib", "deeplabcut"])
@settings(seeded, max_examples=120)
@given(
    st.floats(0, 1),
    st.integers(0, 12),
    st.binary(max_size=4)
    | st.sampled_from(b'-,;"[]{}<>\n').map(chr).map(str.encode)
    | st.sampled_from([b"null", b"1e999", b"nan", b"[]", b"\0"]),
)
def test_a_damaged_file_is_read_or_refused_by_name(plain, form, place, cut, inserted):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / NAMES[form]
        write_labels(plain, path, form)
        file = path / "kite00.pts" if form == "pts" else path
        content = file.read_bytes()
        at = int(place * len(content))
        file.write_bytes(content[:at] + inserted + content[at + cut :])
        try:
            assert not np.isinf(read_labels([path]).shapes).any()
        except FacetrailError as error:
            assert str(path) in str(error)


@pytest.mark.parametrize("form", ["coco", "project"])
def test_coco_and_projects_lose_nothing(rich, tmp_path, form):
    assert write_labels(rich, tmp_path / NAMES[form], form) == []
    back = read_labels([tmp_path / NAMES[form]])
    assert back.scheme == SCHEME
    assert [(each.ignore, each.exhaustive) for each in back.pictures] == [
        (each.ignore, each.exhaustive) for each in rich.pictures
    ]
    assert back.faces[0].hidden.tolist() == [False, True, False, False, False]


@pytest.mark.parametrize(
    ("form", "losses"),
    [
        ("pts", ["2 written as nan", "hidden: 1", "ignore: 1", "without a face: 1"]),
        ("dlib", ["13 point(s) are rounded", "hidden: 1", "2 picture(s)"]),
        ("deeplabcut", ["mirror pairs", "hidden: 1", "ignore: 1", "2 picture(s)"]),
    ],
)
def test_conversion_says_what_a_format_cannot_hold(rich, tmp_path, form, losses):
    notes = write_labels(rich, tmp_path / NAMES[form], form)
    assert all(loss in note for loss, note in zip(losses, notes, strict=True)), notes


@pytest.mark.parametrize("form", NAMES)
def test_labels_are_recognised_and_never_replaced(plain, tmp_path, form):
    write_labels(plain, tmp_path / "source.json")
    convert_labels(tmp_path / "source.json", tmp_path / NAMES[form], form)
    assert is_labels(tmp_path / NAMES[form])
    with pytest.raises(FacetrailError, match=r"never replaced|not empty"):
        convert_labels(tmp_path / "source.json", tmp_path / NAMES[form], form)


def test_deeplabcut_predictions_are_not_labels(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("scorer,s,s,s\nbodyparts,a,a,a\ncoords,x,y,likelihood\n0,1,2,0.9\n")
    assert not is_labels(path)
    with pytest.raises(FacetrailError, match="predictions"):
        read_labels([path])


def test_a_full_disk_leaves_no_half_folder_of_pts(plain, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(FacetrailError, match="No space"):
        write_labels(plain, tmp_path / "out", "pts")
    assert list(tmp_path.iterdir()) == []


def test_names_that_a_spreadsheet_would_run_stay_text(plain, tmp_path):
    scheme = replace(SCHEME, points=("=1+1", "@a", "-b", "+c", "d"))
    write_labels(replace(plain, scheme=scheme), tmp_path / "a.csv")
    assert "bodyparts,'=1+1,'=1+1,'@a,'@a,'-b" in (tmp_path / "a.csv").read_text()
    assert read_labels([tmp_path / "a.csv"]).scheme.points == scheme.points


def test_sleap_reads_our_deeplabcut_folder(plain, tmp_path):
    import sleap_io

    path = tmp_path / "labeled-data" / "kites" / "CollectedData_me.csv"
    write_labels(plain, path)
    assert path.read_text().splitlines()[3].startswith("labeled-data/kites/kite00.png,")
    theirs = sleap_io.load_dlc(str(path))
    order = [theirs.skeleton.node_names.index(name) for name in SCHEME.points]
    np.testing.assert_allclose([frame[0].numpy()[order] for frame in theirs], plain.shapes)
    np.testing.assert_allclose(read_labels([tmp_path]).shapes, plain.shapes)


def test_dlib_parts_are_written_so_that_text_order_is_point_order(plain, tmp_path):
    face = LabelledFace.visible(np.arange(240.0).reshape(120, 2) / 2)
    scheme = Scheme("many", tuple(f"p{index}" for index in range(120)))
    write_labels(Labels(scheme, (replace(plain.pictures[0], faces=(face,)),)), tmp_path / "a.xml")
    names = [line.split('"')[1] for line in (tmp_path / "a.xml").read_text().splitlines() if "<part" in line]
    assert names == sorted(names) == [f"{index:03}" for index in range(120)]


@pytest.fixture
def folder(plain, tmp_path):
    """Holds sub/a.png, for files that the tests write out."""
    (tmp_path / "sub").mkdir()
    shutil.copy(plain.pictures[0].path, tmp_path / "sub" / "a.png")
    return tmp_path


def read_text(path, text):
    path.write_bytes(text.encode())
    return read_labels([path])


@pytest.mark.parametrize(
    "text",
    [
        "version: 1\nn_points: 2\n{\n11.5 21\n31 41\n}\n",
        "\ufeffversion: 1\r\nn_points:  2\r\n\r\n{\r\n 11.5\t21 \r\n3.1e1 41\r\n}",
        "11.5 21\n31 41\n\n",
        "11,5 21\n31 41",
        "11.5,21\n31, 41",
        "11,5;21\r31;41",
    ],
)
def test_pts_as_people_save_it_counts_pixels_from_one(folder, text):
    assert read_text(folder / "sub" / "A.PTS", text).shapes.tolist() == [[[10.5, 20], [30, 40]]]


def test_further_pts_faces_share_their_picture_and_macos_litter_is_skipped(folder):
    for name in "a.pts", "a_2.pts":
        (folder / "sub" / name).write_text("1 2\n-1 -1")
    (folder / "sub" / "._a.pts").write_bytes(b"\0\5\x16\7")
    [picture] = read_labels([folder]).pictures
    assert [face.labelled.tolist() for face in picture.faces] == [[True, False]] * 2


@pytest.mark.parametrize(
    "text",
    [
        "scorer,s,s,s,s\nbodyparts,p,p,q,q\ncoords,x,y,x,y\nsub/a.png,10.5,20,,\n",
        "\ufeffscorer;s;s;s;s\r\nbodyparts;p;p;q;q\r\ncoords;x;y;x;y\r\n\r\nsub\\a.png;10,5;20;;\r\n;;;;\r\n",
        "scorer,,,s,s,s,s\nbodyparts,,,p,p,q,q\ncoords,,,x,y,x,y\nlabeled-data,sub,a.png,10.5,20,NaN,NaN\n",
        "Kites\n\nscorer\ts\ts\ts\ts\nbodyparts\tp\tp\tq\tq\ncoords\ty\tx\tx\ty\nC:\\me\\sub\\A.PNG\t20\t10.5\n",
        "scorer,s,s,s,s,s,s\nindividuals,i,i,i,i,single,single\nbodyparts,p,p,q,q,lamp,lamp\ncoords,x,y,x,y,x,y\n"
        '"sub/a.png", "10.5", 20,,,1,1\n',
    ],
)
def test_deeplabcut_as_people_save_it(folder, text):
    labels = read_text(folder / "A.CSV", text)
    assert (labels.scheme.points, labels.pictures[0].path) == (("p", "q"), folder / "sub" / "a.png")
    np.testing.assert_array_equal(labels.shapes, [[[10.5, 20], [np.nan, np.nan]]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [("1.234;5,5;1;1\n", "line 4 has '1.234'"), ("1;two;1;1\n", "line 4 has 'two'"), ("1;2", "cut off in line 4")],
)
def test_a_doubtful_deeplabcut_cell_is_refused_with_its_line(folder, row, cause):
    with pytest.raises(FacetrailError, match=cause):
        read_text(folder / "a.csv", "scorer;s;s;s;s\nbodyparts;p;p;q;q\ncoords;x;y;x;y\nsub/a.png;" + row)


def test_dlib_parts_are_read_in_numeric_order_and_bare_boxes_are_ignored(folder):
    parts = "".join(f"<part name='{name}' x='{name}' y='5'/>" for name in (1, 10, 2))
    box = "<box top='2' left='1' width='3' height='4'"
    labels = read_text(
        folder / "A.XML",
        f"\ufeff<dataset><images>\r\n<image file='sub\\a.png'>{box}>{parts}</box>{box}/>{box} ignore='1'>{parts}</box>"
        "</image></images></dataset>",
    )
    assert labels.shapes[..., 0].tolist() == [[1, 2, 10]]
    assert labels.pictures[0].ignore == ((1, 2, 3, 4),) * 2


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("name", ["José.png", "A&B.png", "O'Brien & José.png"])
def test_imglabs_file_names_are_read_as_it_writes_them(folder, name, encoding):
    shutil.copy(folder / "sub" / "a.png", folder / unicodedata.normalize("NFD", name))
    text = (
        "<?xml version='1.0' encoding='ISO-8859-1'?>\n<dataset><name>R&D</name><images>\n"
        f"<image file='{name}' width='160' height='120'>\n"
        "<box><part name='0' x='1' y='2'/></box></image></images></dataset>"
    )
    (folder / "a.xml").write_text(text, encoding)
    labels = read_labels([folder / "a.xml"])
    assert (labels.scheme.name, labels.shapes.tolist()) == ("R&D", [[[1, 2]]])
    assert unicodedata.normalize("NFC", labels.pictures[0].path.name) == name


def test_label_files_from_the_field_are_read(shared_data):
    cases = shared_data.parent / "cases" / "labels"
    assert read_labels([cases / "imglab_utf8" / "set.xml"]).pictures[0].path.name == "José.png"
    assert read_labels([cases / "imglab_ampersand" / "set.xml"]).pictures[0].path.name == "A&B.png"
    assert (5, 10, 40, 60) in read_labels([cases / "labelstudio_order" / "result.json"]).pictures[0].ignore


def coco(**changes):
    document = {
        "images": [{"id": 7, "file_name": "sub/a.png"}],
        "annotations": [{"image_id": 7, "keypoints": [1, 2, 2, 3, 4, 1, 0, 0, 0]}],
        "categories": [{"id": 1, "keypoints": ["a", "b", "c"], "skeleton": [[1, 2], [2, 3]]}],
    }
    return json.dumps(document | changes)


def test_coco_needs_no_boxes_and_its_skeleton_becomes_curves(folder):
    (folder / "annotations").mkdir()
    labels = read_text(folder / "annotations" / "a.json", "\ufeff" + coco())
    assert list(labels.scheme.curves.values()) == [(0, 1, 2)]
    assert (labels.faces[0].labelled.tolist(), labels.faces[0].hidden.tolist()) == ([1, 1, 0], [0, 1, 0])


@pytest.mark.parametrize(("ones", "others", "hidden"), [(1, 0, 0), (5, 5, 5), (1, 5, 2 + 5)])
def test_faces_whose_flags_all_are_1_are_visible_unless_they_are_rare(folder, caplog, ones, others, hidden):
    flags = [1] * ones + [2] * others
    annotations = [{"image_id": 7, "keypoints": [1, 2, flag, 3, 4, 1, 0, 0, 0]} for flag in flags]
    labels = read_text(folder / "a.json", coco(annotations=annotations))
    assert sum(face.hidden.sum() for face in labels.faces) == hidden
    assert ("read as visible" in caplog.text) == (hidden == others)


def test_our_own_coco_keeps_a_face_that_is_hidden_whole(plain, tmp_path):
    face = LabelledFace(plain.shapes[0], np.ones(5, bool))
    write_labels(Labels(SCHEME, (replace(plain.pictures[0], faces=(face,)),)), tmp_path / "a.json")
    assert read_labels([tmp_path / "a.json"]).faces[0].hidden.all()


def test_a_box_of_another_category_is_a_region_to_ignore(folder):
    box = {"image_id": 7, "category_id": 0, "bbox": [1, 2, 3, 4]}
    [picture] = read_text(folder / "a.json", coco(annotations=[box])).pictures
    assert (picture.ignore, picture.exhaustive) == (((1, 2, 3, 4),), False)


def test_a_coco_picture_without_annotations_is_not_taken_for_background(folder):
    assert not read_text(folder / "a.json", coco(annotations=[])).pictures[0].exhaustive


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"annotations": [{"image_id": 7, "keypoints": [1, 2, 2]}]}, r"a\.png has 3 keypoint values"),
        ({"annotations": [{"image_id": 8, "keypoints": [1] * 9}]}, "image 8"),
        ({"images": [{"id": 7, "file_name": "gone.png"}]}, r"gone\.png is missing"),
        ({"images": [{"id": 7, "file_name": "sub/a.png", "width": 320, "height": 240}]}, "320x240 px, but .* 160x120"),
    ],
)
def test_inconsistent_coco_is_refused_with_the_cause(folder, changes, cause):
    with pytest.raises(FacetrailError, match=rf"a\.json.*{cause}"):
        read_text(folder / "a.json", coco(**changes))


def test_a_missing_picture_is_not_replaced_by_another_of_its_name(folder):
    shutil.copy(folder / "sub" / "a.png", folder / "a.png")
    images = [{"id": 7, "file_name": "sub/a.png"}, {"id": 8, "file_name": "other/a.png"}]
    with pytest.raises(FacetrailError, match=r"other/a\.png is missing"):
        read_text(folder / "a.json", coco(images=images))


def test_a_pts_file_with_a_wrong_point_count_is_named(plain, tmp_path):
    write_labels(plain, tmp_path / "pts", "pts")
    (tmp_path / "pts" / "scheme.json").unlink()
    (tmp_path / "pts" / "kite00.pts").write_text("1 2\n3 4\n")
    with pytest.raises(FacetrailError, match=r"kite00\.pts: has 2 points, but the others have 5"):
        read_labels([tmp_path / "pts"])


def test_the_first_releases_files_still_open():
    folder = Path(__file__).parents[2] / "fixtures" / "v1" / "labels"
    for name in "kite.json", "kite.xml", "pts":
        labels = read_labels([folder / name])
        assert labels.scheme == SCHEME
        assert labels.shapes.tolist() == [[[8, 1], [13, 5], [8, 14], [3, 5], [8, 5]]]

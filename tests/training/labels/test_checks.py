import shutil
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail.video.photo import read_photo
from facetrail_training.labels.checks import check_coverage, check_labels
from facetrail_training.labels.coco import write_coco
from facetrail_training.labels.convert import write_labels
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels
from facetrail_training.labels.pictures import read_header
from facetrail_training.labels.read import read_labels
from facetrail_training.labels.split import split
from tests.training.labels.made_up import KITE, SCHEME, kites, with_shapes

TRANSPOSE = PIL.Image.Transpose
STORING = {  # what undoes each EXIF orientation
    2: TRANSPOSE.FLIP_LEFT_RIGHT,
    3: TRANSPOSE.ROTATE_180,
    4: TRANSPOSE.FLIP_TOP_BOTTOM,
    5: TRANSPOSE.TRANSPOSE,
    6: TRANSPOSE.ROTATE_90,
    7: TRANSPOSE.TRANSVERSE,
    8: TRANSPOSE.ROTATE_270,
}


def turned_photo(path, points, orientation):
    """A photo with a pixel of its own shade at each of the upright `points`. Returns where they are stored."""
    upright = np.zeros((120, 160), np.uint8)
    upright[points[:, 1], points[:, 0]] = range(1, len(points) + 1)
    stored, exif = PIL.Image.fromarray(upright).transpose(STORING[orientation]), PIL.Image.Exif()
    exif[0x0112] = orientation
    stored.save(path, exif=exif)
    return np.array([np.argwhere(np.array(stored) == shade)[0, ::-1] for shade in range(1, len(points) + 1)])


def with_turned_photo(folder, orientation, as_stored, others=3, suffix=".png"):
    labels = kites(folder, 3)
    points = labels.shapes[0].round().astype(int) - (20, 0)
    stored = turned_photo(folder / f"turned{suffix}", points, orientation)
    face = LabelledFace.visible((stored if as_stored else points).astype(float))
    pictures = (LabelledPicture(folder / f"turned{suffix}", (face,)), *labels.pictures[:others])
    write_coco(Labels(SCHEME, pictures), folder / "a.json")
    return points


@pytest.mark.parametrize("as_stored", [False, True])
@pytest.mark.parametrize("orientation", STORING)
def test_labels_of_a_rotated_photo_come_out_upright_however_they_were_made(tmp_path, caplog, orientation, as_stored):
    points = with_turned_photo(tmp_path, orientation, as_stored)
    assert read_labels([tmp_path / "a.json"]).shapes[0].tolist() == points.tolist()
    assert ("turned.png" in caplog.text) == as_stored


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_header_gives_the_size_that_the_reader_does(tmp_path, suffix):
    with_turned_photo(tmp_path, 6, False, suffix=suffix)
    path = tmp_path / f"turned{suffix}"
    assert read_header(path).size == read_photo(path, grey=True).shape[::-1] == (160, 120)


def test_a_rotated_photo_whose_labels_fit_either_way_is_refused(tmp_path):
    with_turned_photo(tmp_path, 3, True, others=0)
    with pytest.raises(FacetrailError, match=r"turned\.png has an EXIF rotation"):
        read_labels([tmp_path / "a.json"])


@pytest.mark.parametrize(("name", "form"), [("out.xml", None), ("out", "pts")])
def test_tools_that_ignore_exif_get_upright_copies(tmp_path, name, form):
    points = with_turned_photo(tmp_path, 6, True)
    write_labels(read_labels([tmp_path / "a.json"]), tmp_path / name, form)
    [copy] = [each for each in read_labels([tmp_path / name]).pictures if each.path.stem == "turned"]
    assert copy.faces[0].points.tolist() == points.tolist()
    assert np.array(PIL.Image.open(copy.path))[points[:, 1], points[:, 0], 0].tolist() == [1, 2, 3, 4, 5]


def test_a_file_that_is_no_picture_is_named(tmp_path):
    write_coco(kites(tmp_path), tmp_path / "a.json")
    (tmp_path / "kite01.png").write_text("<html>")
    with pytest.raises(FacetrailError, match=r"kite01\.png: not a photo"):
        read_labels([tmp_path / "a.json"])


def with_copy(folder, change):
    labels = kites(folder)
    first = labels.pictures[0]
    copy = LabelledPicture(
        shutil.copy(first.path, folder / "copy.png"), (LabelledFace.visible(change(labels.shapes[0])),)
    )
    return replace(labels, pictures=(*labels.pictures, copy))


def test_a_duplicate_counts_once(tmp_path, caplog):
    assert len(check_labels(with_copy(tmp_path, np.round), "a.json").faces) == 3
    assert "copy.png" in caplog.text


def test_copies_of_a_picture_with_different_faces_become_one_picture(tmp_path):
    checked = check_labels(with_copy(tmp_path, lambda points: points / 3), "a.json")
    assert [len(picture.faces) for picture in checked.pictures] == [2, 1, 1]


def test_a_face_labelled_twice_differently_is_refused(tmp_path):
    with pytest.raises(FacetrailError, match=r"a\.json: .*twice.*copy\.png and its copy .*kite00\.png"):
        check_labels(with_copy(tmp_path, lambda points: points + 3), "a.json")


@pytest.mark.parametrize(("scale", "cause"), [(0.005, "must be in pixels"), (5, "lies outside")])
def test_labels_at_another_scale_are_refused(tmp_path, scale, cause):
    labels = kites(tmp_path)
    with pytest.raises(FacetrailError, match=cause):
        check_labels(with_shapes(labels, labels.shapes * scale), "a.json")


def swapping(labels, which, scheme=None):
    shapes = labels.shapes
    shapes[which] = shapes[which][:, labels.scheme.mirror]
    return with_shapes(labels, shapes, scheme)


@pytest.mark.parametrize("scheme", [SCHEME, replace(SCHEME, mirror=())], ids=["pairs", "names alone"])
@pytest.mark.parametrize("which", [[], [0], [7], [0, 1]])
def test_a_few_swapped_faces_are_named_and_left_out_wherever_they_stand(tmp_path, caplog, which, scheme):
    checked = check_labels(swapping(kites(tmp_path, 12), which, scheme), "a.json")
    assert [index for index, picture in enumerate(checked.pictures) if not picture.faces] == which
    names = ", ".join(f"kite{index:02}.png" for index in which)
    finding = f"a.json: {len(which)} of 12 face(s) have left and right swapped, in {names}; they are left out"
    assert caplog.messages == [finding] * bool(which)


def test_half_the_faces_swapped_are_refused_and_so_are_all_against_a_model(tmp_path):
    labels = kites(tmp_path, 12)
    with pytest.raises(FacetrailError, match=r"6 of 12 face.* left and right"):
        check_labels(swapping(labels, slice(0, 12, 2)), "a.json")
    with pytest.raises(FacetrailError, match=r"12 of 12 face.* left and right"):
        check_labels(swapping(labels, slice(None)), "a.json", KITE)


def test_the_mirror_image_of_a_shape_without_sides_is_named_and_kept(tmp_path, caplog):
    labels = swapping(kites(tmp_path, 12), [0], Scheme("wing", tuple("abcde")))
    assert len(check_labels(labels, "a.json").faces) == 12
    assert "kite00.png, or are mirror images" in caplog.text


def test_points_out_of_order_are_named_even_on_the_first_face(tmp_path, caplog):
    labels = kites(tmp_path, 12)
    shapes = labels.shapes
    shapes[0] = shapes[0, [2, 1, 4, 3, 0]]
    check_labels(with_shapes(labels, shapes), "a.json")
    assert "in kite00.png" in caplog.text


@pytest.mark.parametrize("part", [slice(None), slice(36, 48)], ids=["all points", "the eyes"])
def test_swapped_ibug_faces_need_no_model_to_be_refused(tmp_path, model, part):
    points = model.shape.mean * 60 + 60
    points[part] = points[list(model.scheme.mirror[part])]
    with pytest.raises(FacetrailError, match="left and right swapped"):
        check_labels(with_shapes(kites(tmp_path), [points] * 3, model.scheme), "a.json")


@pytest.mark.parametrize("name", ["cfp-train", "cfp-test", "aflw-train", "wild-train"])
def test_profiles_pass_the_checks_and_keep_their_hidden_points(shared_data, caplog, name):
    labels = read_labels([shared_data / "faces" / f"{name}.json"])
    checked = check_labels(labels, name)
    assert "left and right" not in caplog.text
    assert any(face.hidden.any() for face in checked.faces) == name.endswith("train")


def test_swapped_faces_from_the_field_are_caught(shared_data, caplog):
    cases = shared_data.parent / "cases" / "labels"
    assert len(check_labels(read_labels([cases / "first_face_swapped.json"]), "first").faces) == 19
    assert "swapped, in helen_100032540_1.jpg;" in caplog.text
    with pytest.raises(FacetrailError, match=r"20 of 20 face.* left and right"):
        check_labels(read_labels([cases / "all_swapped.json"]), "all")


def test_a_face_with_two_points_is_left_out_and_its_picture_is_no_background(tmp_path):
    labels = kites(tmp_path)
    shapes = labels.shapes
    shapes[0, 2:] = np.nan
    first = check_labels(with_shapes(labels, shapes), "a.json").pictures[0]
    assert (first.faces, first.exhaustive) == ((), False)


@pytest.mark.parametrize(("kept", "cause"), [(0, "never labelled"), (1, r"labelled only once \(in kite00\.png")])
def test_a_point_without_examples_is_named(tmp_path, kept, cause):
    labels = kites(tmp_path)
    shapes = labels.shapes
    shapes[kept:, 2] = np.nan
    with pytest.raises(FacetrailError, match=rf"a\.json: point 'tail': {cause}"):
        check_coverage(with_shapes(labels, shapes), "a.json")


def noise_pictures(folder, names, seeds):
    for name, seed in zip(names, seeds, strict=True):
        PIL.Image.fromarray(np.random.default_rng(seed).integers(0, 255, (16, 16), np.uint8)).save(folder / name)
    face = LabelledFace.visible(np.ones((5, 2)))
    return Labels(SCHEME, tuple(LabelledPicture(folder / name, (face,)) for name in names))


def held_back(labels, fraction, seed):
    kept, held = split(labels, fraction, seed)
    assert sorted(each.path for each in kept.pictures + held.pictures) == sorted(each.path for each in labels.pictures)
    return [labels.pictures.index(picture) for picture in held.pictures]


@pytest.mark.parametrize(
    ("names", "seeds"),
    [
        ([f"photo{index // 2}_{index % 2}.png" for index in range(20)], range(20)),
        ([f"{index}.png" for index in range(20)], [index // 2 for index in range(20)]),
    ],
    ids=["crops of a photo", "look-alikes"],
)
def test_near_duplicates_stay_on_one_side(tmp_path, names, seeds):
    labels = noise_pictures(tmp_path, names, seeds)
    choices = [held_back(labels, 0.2, seed) for seed in (0, 0, 1, 2)]
    assert choices[0] == choices[1] != choices[2]
    assert all(len(held) == 4 and {index ^ 1 for index in held} == set(held) for held in choices)


def test_of_one_videos_frames_a_stretch_is_held_back(tmp_path):
    held = held_back(noise_pictures(tmp_path, [f"{index:03}.png" for index in range(20)], [0] * 20), 0.25, 0)
    assert held == list(range(held[0], held[0] + 5))


@pytest.mark.parametrize("fraction", [0, 1, 20, float("nan")])
def test_a_fraction_must_be_one(tmp_path, fraction):
    with pytest.raises(FacetrailError, match="between 0 and 1"):
        split(kites(tmp_path), fraction, 0)

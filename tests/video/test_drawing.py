import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from facetrail.model.face import Face
from facetrail.model.scheme import Scheme, face87
from facetrail.tracking.pose import rotation
from facetrail.video.drawing import Painter, draw_faces, part_colours

KITE = Scheme("kite", ("top", "right", "tail", "left"), curves={"outline": (0, 1, 2, 3, 0)})
POINTS = np.array([[150.0, 60], [250, 150], [150, 280], [50, 150]])


def drawn(points=POINTS, confidence=(1, 1, 1, 1), scheme=KITE, face_id=0):
    rgb = np.zeros((300, 300, 3), np.uint8)
    draw_faces(rgb, [Face(points, 1.0, np.array(confidence, float), face_id)], scheme)
    return rgb


@pytest.mark.parametrize("shift", [0, 0.25, 0.5])
def test_a_point_is_drawn_at_its_sub_pixel_place(shift):
    patch = drawn(POINTS + shift, scheme=Scheme("dots", KITE.points))[140:161, 240:261, 0]
    assert np.average(np.arange(240, 261), weights=patch.sum(axis=0)) == pytest.approx(250 + shift, abs=0.05)
    assert np.average(np.arange(140, 161), weights=patch.sum(axis=1)) == pytest.approx(150 + shift, abs=0.05)


def test_a_doubtful_point_is_a_red_ring_on_a_faded_curve():
    sure, doubtful = drawn(), drawn(confidence=(1, 0.2, 1, 1))
    assert (sure[150, 250] == 255).all() and doubtful[150, 250].max() < 160
    assert doubtful[150, 252, 0] > 200 > 100 > doubtful[150, 252, 1]
    assert doubtful[120:140].sum() < 0.7 * sure[120:140].sum()


@pytest.mark.parametrize(("yaw", "shown"), [(0, True), (80, False), (-80, False)])
def test_the_doubtful_far_side_of_a_profile_is_left_out(yaw, shown):
    head = np.array(face87().head.shape_3d)
    points = (head @ rotation(yaw, 0, 0).T)[:, :2] * 100 + 150
    confidence = np.where(head[:, 0] * (yaw or 1) > 0.01, 0.1, 1)

    def has_red(confidence):
        red, green, _ = drawn(points, confidence, face87()).transpose(2, 0, 1).astype(int)
        return (red - green > 130).any()

    assert has_red(confidence) == shown
    confidence[[36, 45]] = 0.1
    assert has_red(confidence), "a covered point on the near side is still marked"


def test_lines_are_scaled_to_the_face():
    def ink_across(scale):
        return drawn((POINTS - 150) * scale + 150)[170:175, 150:].sum()

    assert 1.3 < ink_across(1) / ink_across(0.4) < 2.5


def test_ids_look_different():
    assert (drawn(face_id=1) != drawn(face_id=7)).any()


def test_a_name_is_drawn_in_its_own_letters_or_with_a_warning(caplog, monkeypatch):
    monkeypatch.setattr("facetrail.video.lettering._FONT_FOLDERS", ())

    def labelled(name):
        rgb = np.zeros((300, 300, 3), np.uint8)
        Painter(KITE, {0: name}).draw_rgb(rgb, [Face(POINTS, 1.0, np.ones(4))])
        return rgb.tobytes()

    assert len({drawn().tobytes(), *map(labelled, ["Zoë", "Zoé", "Zo?", "Яна", "???"])}) == 6
    assert not caplog.text
    labelled("李明")
    assert "no installed font" in caplog.text


def test_mirror_parts_share_a_colour():
    colours = part_colours(face87())
    assert colours["left_eye"] == colours["right_eye"] != colours["left_brow"]


@settings(derandomize=True, deadline=None)
@given(arrays(np.float64, (4, 2), elements=st.floats(-60, 60) | st.floats()), st.integers(1, 20))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nothing_is_drawn_outside_the_picture_wherever_the_points_are(points, side):
    padded = np.zeros((side + 20, side + 20, 3), np.uint8)
    draw_faces(padded[10:-10, 10:-10], [Face(points, 1.0, np.array([1, 0, 1, 1.0]))], KITE)
    padded[10:-10, 10:-10] = 0
    assert not padded.any()

"""The tracker on pictures that move along known paths."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from facetrail import FacetrailError, Tracker
from facetrail.model.face import box_around
from facetrail.model.shape import invert, transform
from facetrail.tracking.identity import Gallery
from facetrail.tracking.search import SWEEP, Sweep
from facetrail.tracking.tracker import Observation, follow
from facetrail.video.reader import Video
from facetrail_training.evaluation.errors import face_errors

RATE = 30


def frames_of(path):
    with Video(path) as video:
        return [frame.picture.luma().copy() for frame in video.frames()]


def tracked(model, images, **options):
    tracker = Tracker(model, **{"smooth": False} | options)
    return [tracker.update(image, index / RATE) for index, image in enumerate(images)]


def ids(frames):
    return [[face.id for face in faces] for faces in frames]


def centre(face):
    x, y, side, _ = box_around(face.points)
    return np.array([x, y]) + side / 2


@pytest.fixture(scope="module")
def motion(samples):
    return json.loads((samples / "motion.json").read_text())


@pytest.fixture(scope="module")
def stage(samples):
    """Draws Collins (95 px) and Hopper (110 px) at given places; the later one is in front."""
    first = frames_of(samples / "two_faces.mp4")[0]
    heads = {"collins": first[85:265, 60:190], "hopper": first[100:280, 290:420]}

    def draw(zoom=1.0, **places):
        wall = np.repeat(np.linspace(60, 200, 360).astype(np.uint8)[:, None], 640, axis=1)
        for name, x in places.items():
            matrix = np.array([[zoom, 0, x - 65 * zoom], [0, zoom, 180 - 90 * zoom]], float)
            cv2.warpAffine(heads[name], matrix, (640, 360), wall, borderMode=cv2.BORDER_TRANSPARENT)
        return wall

    return draw


@pytest.mark.parametrize("smooth", [False, True])
def test_points_follow_the_known_motion_without_drift(model, samples, motion, smooth):
    frames = tracked(model, frames_of(samples / "moving.mp4") * 3, smooth=smooth)
    assert ids(frames) == [[0]] * 360
    matrices = [np.array(faces[0]["matrix"]) for faces in motion["moving.mp4"]] * 3
    on_portrait = np.array([transform(invert(m), f[0].points) for m, f in zip(matrices, frames, strict=True)])
    errors = face_errors(on_portrait, on_portrait[:15].mean(axis=0), model.scheme)
    assert errors.mean() < 1.2 and errors.max() < 2.5


def test_a_face_that_leaves_is_absent_and_returns_with_its_id(model, samples, motion):
    found = ids(tracked(model, frames_of(samples / "leaving.mp4")))
    in_view = [faces[0]["in_view"] for faces in motion["leaving.mp4"]]
    assert all(faces == [] for faces, share in zip(found, in_view, strict=True) if share == 0)
    assert found[:30] == [[0]] * 30 and found[-30:] == [[0]] * 30


def test_ids_count_from_the_largest_face(model, samples):
    frames = tracked(model, frames_of(samples / "two_faces.mp4"))
    assert ids(frames) == [[0, 1]] * 90
    assert all(centre(hopper)[0] > 300 > centre(collins)[0] for hopper, collins in frames)


@pytest.mark.parametrize("entry", [3, 14, 25])
def test_a_new_face_is_found_within_a_second(model, stage, entry):
    found = ids(tracked(model, [stage(collins=150)] * entry + [stage(collins=150, hopper=450)] * RATE))
    assert found[entry - 1] == [0] and found[-1] == [0, 1]


def test_ids_survive_a_crossing(model, stage):
    places = np.linspace(120, 520, 60)
    frames = tracked(model, [stage(collins=x, hopper=640 - x) for x in places])
    assert ids(frames)[-1] == [0, 1] and ids(frames)[30] == [0]
    for x, faces in zip(places, frames, strict=True):
        assert all(abs(centre(face)[0] - (640 - x, x)[face.id]) < 15 for face in faces)


@pytest.mark.parametrize("same_room", [False, True])
@pytest.mark.parametrize("max_faces", [None, 1])
def test_an_id_is_not_carried_across_a_cut(model, stage, same_room, max_faces):
    after = stage(hopper=300)
    if not same_room:
        after[:, :230], after[:, 370:] = 255 - after[:, :230], 255 - after[:, 370:]
    assert ids(tracked(model, [stage(collins=300)] * 3 + [after] * 3, max_faces=max_faces)) == [[0]] * 3 + [[1]] * 3


def test_one_face_is_kept_when_a_larger_one_appears(model, stage):
    frames = tracked(model, [stage(collins=150)] * 3 + [stage(collins=150, hopper=450)] * 40, max_faces=1)
    assert ids(frames) == [[0]] * 43 and centre(frames[-1][0])[0] < 200


def test_a_still_bystander_is_taken_once_the_face_has_gone(model, stage):
    frames = [stage(collins=150, hopper=x) for x in [450] * 40 + list(range(450, 750, 10)) + [750] * 60]
    assert ids(tracked(model, frames, max_faces=1))[-1] == [1]


def test_a_face_that_fades_into_a_still_scene_is_found(model, stage):
    before, after = stage(collins=150), stage(collins=150, hopper=450)
    shares = np.clip((np.arange(100) - 60) / 12, 0, 1)
    assert ids(tracked(model, [cv2.addWeighted(before, 1 - share, after, share, 0) for share in shares]))[-1] == [0, 1]


def test_anchors_choose_the_face(model, stage):
    image = stage(collins=150, hopper=450)
    anchors = model.detect(image)[1].points[list(model.scheme.anchors)]
    assert all(centre(face)[0] < 200 for (face,) in tracked(model, [image] * 5, max_faces=1, anchors=anchors))


def test_anchors_on_no_face_are_refused_rather_than_replaced_by_a_bystander(model, stage):
    image = stage(collins=150)
    anchors = model.detect(image)[0].points[list(model.scheme.anchors)] + (350, 0)
    with pytest.raises(FacetrailError, match="on no face"):
        tracked(model, [image], max_faces=1, anchors=anchors)


def test_fast_motion_is_followed(model, stage):
    """Up to a third of the face's size in a frame."""
    places = 320 + 200 * np.sin(np.arange(60) * 0.16)
    frames = tracked(model, [stage(collins=x) for x in places])
    assert ids(frames) == [[0]] * 60
    assert np.ptp([centre(face)[0] for (face,) in frames] - places) < 3


def test_a_face_is_followed_through_a_jump_of_its_own_size(model, stage):
    image = stage(collins=200)
    (face,) = model.detect(image)
    seen = follow(model, stage(collins=290), Observation.of(face, image))
    assert seen.face.points == pytest.approx(np.add(face.points, (90, 0)), abs=4)


def test_a_face_is_followed_through_a_whole_turn(model, stage):
    turns = [cv2.getRotationMatrix2D((320, 180), degrees, 1) for degrees in range(0, 361, 5)]
    frames = tracked(model, [cv2.warpAffine(stage(collins=320), turn, (640, 360), borderValue=128) for turn in turns])
    assert ids(frames) == [[0]] * len(turns)
    for turn, (face,) in zip(turns, frames, strict=True):
        assert face_errors(face.points, transform(turn, frames[0][0].points), model.scheme) < 2.5


def test_a_change_of_frame_size_keeps_the_id(model, stage):
    image = stage(collins=300)
    assert ids(tracked(model, [image] * 2 + [cv2.resize(image, None, fx=2, fy=2)] * 2)) == [[0]] * 4


def test_time_that_runs_backwards_counts_at_its_true_speed(model, stage):
    forwards, backwards = Tracker(model), Tracker(model)
    for step in range(10):
        image = stage(collins=300 + step / 2)
        (expected,), (face,) = forwards.update(image, step / 8), backwards.update(image, 60 - step / 8)
        assert face.points == pytest.approx(expected.points)


def test_times_that_stand_still_or_jump_do_no_harm(model, stage):
    tracker = Tracker(model)
    for time in (5, 5, 0, np.nan, 1e9, 1):
        (face,) = tracker.update(stage(collins=300), time)
        assert face.id == 0 and np.isfinite(face.points).all()


@pytest.mark.parametrize("options", [{"max_faces": 0}, {"min_face": 5}, {"anchors": [[1, 2]]}])
def test_impossible_options_are_refused(model, options):
    with pytest.raises(FacetrailError):
        Tracker(model, **options)


def test_one_step_at_a_time_a_face_is_followed_backwards(model, samples):
    images = frames_of(samples / "moving.mp4")[:60]
    forwards = [face for (face,) in tracked(model, images)]
    last = Observation.of(forwards[-1], images[-1])
    for image, expected in zip(images[::-1], forwards[::-1], strict=True):
        last = follow(model, image, last)
        assert face_errors(last.face.points, expected.points, model.scheme) < 2


def test_a_corrected_frame_decides_who_is_followed_from_there(model, stage):
    image, after = stage(collins=150, hopper=450), stage(collins=154, hopper=446)
    wrong, right = model.detect(image)
    by_hand = right.points + np.random.default_rng(0).normal(0, 1, right.points.shape)
    corrected = Observation.of(replace(wrong, points=by_hand), image)
    seen = follow(model, after, corrected)
    assert face_errors(seen.face.points, np.add(right.points, (4, 0)), model.scheme) < 2
    assert follow(model, stage(hopper=446), corrected) is None
    assert np.array_equal(follow(model, after, corrected).face.points, seen.face.points)  # no step leaves a trace


def test_a_point_that_is_suddenly_covered_is_doubted_in_that_very_frame(model, stage):
    image = stage(collins=300)
    (face,) = model.detect(image)
    masked = cv2.fillPoly(image.copy(), [face.points[[*range(2, 15), 29]].round().astype(np.int32)], 200)
    for frames in range(2, 6):  # whenever the confidence network last ran
        *_, (before,), (after,) = tracked(model, [image] * frames + [masked])
        assert after.point_confidence[48:68].max() < 0.5 < before.point_confidence[48:68].min()


def test_a_step_starts_where_a_moving_face_is_heading(model, stage, monkeypatch):
    starts, step = [], model.cascade.follow
    tracker = Tracker(model, smooth=False)
    for index in range(4):
        (last,) = tracker.update(stage(collins=200 + 8 * index), index / RATE)
    monkeypatch.setattr(model.cascade, "follow", lambda image, start, _: starts.append(start) or step(image, start))
    tracker.update(stage(collins=232), 4 / RATE)
    assert (starts[0] - last.points).mean(axis=0) == pytest.approx([6, 0], abs=2)


@pytest.mark.parametrize(("jump", "covered"), [(2, 1), (24, 18), (40, 35)])
def test_only_a_fit_that_ends_far_from_its_start_is_made_again(model, stage, monkeypatch, jump, covered):
    image = stage(collins=200)
    (face,) = model.detect(image)
    halfway = lambda _, start, __: (replace(face, points=(start + np.add(face.points, (jump, 0))) / 2), None)  # noqa: E731
    monkeypatch.setattr(model.cascade, "follow", halfway)
    seen = follow(model, stage(collins=200 + jump), Observation.of(face, image))
    assert seen.face.points == pytest.approx(np.add(face.points, (covered, 0)))


def test_the_sweep_returns_only_to_what_has_changed(stage):
    sweep = Sweep(640, 720, 36)
    before, after = (np.tile(image, (2, 1)) for image in (stage(collins=150), stage(collins=150, hopper=450)))

    def bands(image):
        return [window for window in sweep.due(image, SWEEP) if window.largest < np.inf]

    assert bands(before) and not bands(before)
    changed = bands(after)
    assert changed and all(250 < window.left < 390 and 510 < window.right <= 640 for window in changed)


@pytest.mark.parametrize("owner", [0, 1])
def test_of_two_tracks_on_one_face_its_owner_keeps_it(model, stage, monkeypatch, owner):
    image, tracker = stage(collins=150, hopper=450), Tracker(model, smooth=False)
    faces = tracker.update(image, 0)
    monkeypatch.setattr(Gallery, "admits", lambda *_: True)  # as if the two were much alike
    monkeypatch.setattr(model.cascade, "follow", lambda *_: (faces[owner], None))
    monkeypatch.setattr(model, "find", lambda *_, **__: [])
    assert ids([tracker.update(image, 1 / RATE)]) == [[owner]]


def test_a_face_that_is_found_late_is_traced_back_to_where_it_appeared(model, stage):
    images = [stage(collins=150)] * 3 + [stage(collins=150, hopper=450 + step) for step in range(8)]
    known = [[replace(model.detect(images[0])[0], id=5)]] * len(images)
    tracker = Tracker(model, smooth=False)
    hopper = tracker.update(images[-1], 1)[0]
    traced = list(tracker.trace_back(hopper, zip(images[-2::-1], np.arange(29, 0, -1) / RATE, known, strict=False)))
    assert [face.id for face in traced] == [hopper.id] * 7
    assert [centre(traced[0])[0] - centre(face)[0] for face in traced] == pytest.approx(range(7), abs=1.5)


def test_a_confident_fit_on_something_else_is_not_followed(model, stage, monkeypatch):
    image, tracker = stage(collins=200), Tracker(model)
    (face,) = tracker.update(image, 0)
    monkeypatch.setattr(model.cascade, "follow", lambda *_: (face, None))
    monkeypatch.setattr(model, "find", lambda *_, **__: [])
    assert tracker.update(image // 2 + 20, 1 / RATE)  # the light has changed
    assert not tracker.update(255 - image, 2 / RATE)


def test_someone_who_returns_after_a_minute_to_another_place_has_their_id(model, stage):
    tracker = Tracker(model)
    assert ids([tracker.update(stage(collins=150, hopper=450), 0)]) == [[0, 1]]
    assert not any(tracker.update(stage(), second) for second in range(1, 60))
    (face,) = tracker.update(stage(zoom=0.7, collins=500) // 2, 60)
    assert face.id == 1


def test_after_a_reset_ids_are_new(model, stage):
    tracker = Tracker(model)
    tracker.update(stage(collins=150), 0)
    tracker.reset()
    assert ids([tracker.update(stage(collins=150), 1 / RATE)]) == [[1]] and tracker.settled_ids() == {0: 0, 1: 1}


@pytest.mark.parametrize("length", [1, 20])
@pytest.mark.parametrize("fault", ["black", "white", "noise", "flash"])
def test_spoilt_frames_cost_no_id_and_no_other_frame(model, stage, fault, length):
    image = stage(collins=150, hopper=450)
    noise = np.random.default_rng(0).integers(0, 256, image.shape, np.uint8)
    spoilt = {"black": 0 * image, "white": 0 * image + 255, "noise": noise, "flash": cv2.multiply(image, 3)}[fault]
    frames = tracked(model, [image] * 2 + [spoilt] * length + [image] * 2)
    assert ids(frames)[-2:] == [[0, 1]] * 2 and centre(frames[-1][0])[0] > 300


def test_the_chosen_person_is_followed_and_nobody_else_however_long_they_are_away(model, stage):
    image = stage(collins=150, hopper=450)
    tracker = Tracker(model, 1, anchors=model.detect(image)[1].points[list(model.scheme.anchors)])
    assert ids([tracker.update(image, 0)]) == [[0]]
    assert not any(tracker.update(stage(hopper=450 - 10 * step), step / 2) for step in range(1, 31))
    (face,) = tracker.update(stage(collins=450, hopper=150), 16)
    assert face.id == 0 and centre(face)[0] > 400 and tracker.settled_ids() == {0: 0}


@pytest.mark.parametrize("length", [4, 15, 45])
def test_an_id_is_not_carried_through_a_dissolve(model, stage, length):
    before, after = stage(collins=300), stage(hopper=300)
    before[:, :230], before[:, 370:] = 255 - before[:, :230], 255 - before[:, 370:]
    tracker, shares = Tracker(model), [0] * 10 + list(np.linspace(0, 1, length + 2)) + [1] * 40
    blends = (cv2.addWeighted(before, 1 - share, after, share, 0) for share in shares)
    frames = [tracker.update(image, index / RATE) for index, image in enumerate(blends)]
    assert tracker.settled_ids()[frames[-1][0].id] != 0


def test_tracing_back_stops_at_a_cut_to_someone_else(model, stage):
    tracker = Tracker(model, smooth=False)
    (face,) = tracker.update(stage(collins=300), 1)
    earlier = [(stage(collins=300), 0.9, []), (stage(hopper=300), 0.8, []), (stage(collins=300), 0.7, [])]
    assert len(list(tracker.trace_back(face, earlier))) == 1


@pytest.fixture(scope="module")
def case(shared_data):
    return lambda name: frames_of(shared_data.parent / "cases" / "faces" / f"{name}.mp4")


@pytest.mark.parametrize(
    ("name", "people"), [("pexels_man_and_child", 2), ("pexels_three_children", 3), ("jumping_blur", 1)]
)
def test_each_person_in_a_real_clip_has_one_id(model, shared_data, name, people):
    tracker = Tracker(model)
    with Video(next((shared_data / "clips").glob(f"{name}*.mp?"))) as video:
        for frame in video.frames():
            tracker.update(frame.picture.luma(), frame.time)
    assert len(set(tracker.settled_ids().values())) == people


def test_ids_stay_with_their_people_when_tiles_change_places(model, case):
    images = case("gallery_swap")
    frames = tracked(model, images)
    assert ids(frames) == [[0, 1, 2, 3]] * len(images)

    def portrait(index, face):
        x, y = centre(face).astype(int)
        return images[index][y - 40 : y + 40, x - 40 : x + 40].astype(float)

    before, after = ([portrait(index, face) for face in frames[index]] for index in (0, -1))
    assert [np.argmin([np.abs(one - other).mean() for other in after]) for one in before] == [0, 1, 2, 3]
    assert sum(np.hypot(*(centre(a) - centre(b))) > 100 for a, b in zip(frames[0], frames[-1], strict=True)) == 2


def test_an_infrared_strobe_costs_no_id(model, case):
    assert ids(tracked(model, case("ir_strobe"))) == [[0], []] * 36


def test_one_white_frame_costs_no_id(model, case):
    found = ids(tracked(model, case("one_white_frame")))
    assert found.count([0, 1]) == len(found) - 1 and [] in found


def test_a_bystander_is_not_followed_while_the_chosen_person_is_covered(model, case):
    anchors = [(95, 143), (113, 146), (139, 148), (158, 147), (102, 184), (146, 185)]
    frames = tracked(model, case("covered_2s"), max_faces=1, anchors=anchors)
    assert all(face.id == 0 and centre(face)[0] < 250 for faces in frames for face in faces)
    assert all(frames[:15]) and not any(frames[15:75]) and all(frames[75 + RATE :])

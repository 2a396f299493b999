"""The measures, on a stand-in model whose errors are known."""

import json
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest

from facetrail.model.face import Face
from facetrail.model.scheme import TrainingHints, face87
from facetrail_training.evaluation.errors import face_errors, rough_box
from facetrail_training.evaluation.evaluate import evaluate
from facetrail_training.evaluation.report import write_report
from facetrail_training.evaluation.summary import print_table, summarise
from tests.training.labels.made_up import KITE, SCHEME, kites, with_shapes

TRUTH = KITE * 50 + (80, 60)  # 100 px from top to tail, so a pixel is one percent
KNOWN = replace(SCHEME, normaliser=(0, 2), hints=TrainingHints(anchors=(0, 2)))


def face_at(points):
    return Face(points, 0.9, np.ones(len(points)))


def always(points, detections=(), scheme=KNOWN):
    """A model that fits `points` wherever it starts, and keeps its starts."""
    starts = []

    def fit(_, **start):
        starts.append(start)
        return face_at(points)

    def detect(*_):
        return list(map(face_at, detections))

    return SimpleNamespace(scheme=scheme, shape=SimpleNamespace(mean=KITE), fit=fit, detect=detect, starts=starts)


def shifted_labels(folder, shifts):
    return with_shapes(kites(folder, len(shifts)), [TRUTH + np.array([shift, 0]) for shift in shifts])


def test_the_summary_has_the_literatures_figures(tmp_path):
    evaluation = evaluate(always(TRUTH), shifted_labels(tmp_path, [1, 2, 5, 20]))
    summary = summarise(evaluation)
    assert evaluation.errors == pytest.approx([1, 2, 5, 20])
    assert [path.name for path in evaluation.paths] == [f"kite0{number}.png" for number in range(4)]
    expected = {"faces": 4, "mean": 7, "median": 3.5, "failure_rate": 0.25, "auc": 0.55, "mean_pixels": 7}
    assert summary["parts"]["outline"] == summary["points"]["cross"] == expected
    assert expected.items() < summary.items()


def test_unlabelled_points_are_not_scored_and_do_not_shrink_the_box_or_the_normaliser(tmp_path):
    partial, fitted = TRUTH.copy(), TRUTH + np.array([0, 3])
    partial[2], fitted[2] = np.nan, 999
    model = always(fitted)
    summary = summarise(evaluate(model, with_shapes(kites(tmp_path, 1), [partial])))
    assert (summary["mean"], summary["points"]["tail"]["mean"]) == (3, None)
    assert model.starts[0]["box"][2] == pytest.approx(85, rel=0.15)
    json.dumps(summary, allow_nan=False)


def test_a_faces_error_is_over_the_68_ibug_points_per_the_outer_eye_corners():
    truth = np.zeros((87, 2))
    truth[45] = 50, 0
    fitted = truth + np.array([0, 1])
    fitted[68:] = 999
    assert face_errors(fitted, truth, face87()) == pytest.approx(2)


def test_rough_boxes_are_off_by_4_percent_in_place_and_5_in_size():
    rng = np.random.default_rng(0)
    x, y, side, _ = np.array([rough_box(np.array([[-60.0, -40], [60, 40]]), rng) for _ in range(2000)]).T
    found = np.array([x + side / 2, y + side / 2, side])
    assert found.mean(axis=1) == pytest.approx([0, 0, 100], abs=0.3)
    assert found.std(axis=1) == pytest.approx([4, 4, 5], abs=0.25)


def test_the_seed_decides_the_boxes_and_anchors_are_the_labelled_ones(tmp_path):
    labels, model = shifted_labels(tmp_path, [0]), always(TRUTH)
    for seed in 0, 0, 1:
        evaluate(model, labels, seed=seed)
    assert model.starts[0] == model.starts[1] != model.starts[2]
    evaluate(model, labels, "anchors")
    assert model.starts[3]["anchors"].tolist() == TRUTH[[0, 2]].tolist()


@pytest.fixture
def detected(tmp_path):
    """Four pictures: a plain one, one with a region to ignore, one not fully labelled, one whose face is missed."""
    labels = shifted_labels(tmp_path, [2, 2, 2, 70])
    plain, ignoring, open_ended, missed = labels.pictures
    pictures = plain, replace(ignoring, ignore=((0, 0, 25, 25),)), replace(open_ended, exhaustive=False), missed
    return evaluate(always(None, [KITE * 10 + 12, TRUTH]), replace(labels, pictures=pictures), "detector")


def test_a_missed_face_is_a_failure_and_ignored_regions_hold_no_false_faces(detected):
    summary = summarise(detected)
    assert [count for _, count in detected.false_faces] == [1, 0, 2]
    assert (summary["detection_rate"], summary["false_faces_per_picture"]) == (0.75, 1)
    assert (summary["mean"], summary["failure_rate"], summary["auc"]) == (2, 0.25, 0.6)


def test_a_detector_that_finds_nothing_still_gets_a_table_and_a_report(tmp_path, capsys):
    evaluation = evaluate(always(None), shifted_labels(tmp_path, [0]), "detector")
    print_table(summarise(evaluation))
    write_report(evaluation, tmp_path / "report.html", "nothing")
    assert "Found 0.0% of the faces" in capsys.readouterr().out
    assert "not detected" in (tmp_path / "report.html").read_text()


def test_the_report_shows_the_worst_faces_first(tmp_path):
    write_report(evaluate(always(TRUTH), shifted_labels(tmp_path, range(14))), tmp_path / "report.html", "kites")
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/jpeg") == 12
    assert page.index("kite13.png") < page.index("kite02.png")
    assert "kite01.png" not in page


def test_users_names_stay_text_in_the_report_and_the_table(tmp_path, capsys):
    nasty = '"><script>[/b]\x1b'
    scheme = replace(KNOWN, points=(nasty, *"abcd"), curves={nasty: (0, 1)})
    labels = replace(shifted_labels(tmp_path / '"><script>', [1]), scheme=scheme)
    evaluation = evaluate(always(TRUTH, scheme=scheme), labels)
    print_table(summarise(evaluation), by_point=True)
    assert capsys.readouterr().out.count('"><script>[/b]\\x1b') == 3
    write_report(evaluation, tmp_path / "report.html", nasty)
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed((tmp_path / "report.html").read_text())
    assert "table" in tags
    assert "script" not in tags

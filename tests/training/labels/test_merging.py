from dataclasses import replace

import numpy as np
import pytest

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme, TrainingHints, face87
from facetrail_training.labels.complete_scheme import complete_scheme, face68, numbered
from facetrail_training.labels.convert import write_labels
from facetrail_training.labels.read import read_labels
from tests.training.labels.made_up import SCHEME, kites, with_shapes


def saved(labels, path):
    write_labels(labels, path)
    return path


def symmetric_face():
    points = np.random.default_rng(0).uniform(-40, 40, (87, 2))
    return ((points + points[list(face87().mirror)] * (-1, 1)) / 2 + 60).round(2)


def unnamed(tmp_path, points):
    scheme = Scheme("unnamed", tuple(numbered(len(points))))
    return saved(with_shapes(kites(tmp_path, 1), [points], scheme), tmp_path / "unnamed.csv")


def test_sets_are_matched_by_their_points_names(tmp_path):
    whole = kites(tmp_path)
    part = with_shapes(whole, whole.shapes[:, [2, 0, 1]], Scheme("part", ("tail", "top", "right")))
    merged = read_labels([saved(part, tmp_path / "part.csv"), saved(whole, tmp_path / "whole.json")])
    assert merged.scheme == SCHEME
    np.testing.assert_array_equal(merged.shapes[:3, :3], whole.shapes[:, :3])
    assert np.isnan(merged.shapes[:3, 3:]).all()


def test_a_scheme_names_numbered_points_in_their_order(tmp_path):
    points = kites(tmp_path, 1).shapes[0]
    labels = read_labels([unnamed(tmp_path, points)], SCHEME)
    assert (labels.scheme, labels.shapes.tolist()) == (SCHEME, [points.tolist()])


def test_numbers_sorted_as_text_go_back_in_order(tmp_path):
    names = sorted(numbered(12))
    labels = with_shapes(kites(tmp_path, 1), [[(int(name), 9) for name in names]], Scheme("text", tuple(names)))
    back = read_labels([saved(labels, tmp_path / "a.csv")], Scheme("named", tuple("abcdefghijkl")))
    assert back.shapes[0, :, 0].tolist() == list(range(12))


def test_other_names_or_another_count_are_refused(tmp_path):
    path = saved(kites(tmp_path), tmp_path / "kites.json")
    with pytest.raises(FacetrailError, match=r"kites\.json: its point 'top' is not among"):
        read_labels([path], Scheme("other", tuple("abcde")))
    with pytest.raises(FacetrailError, match=r"unnamed\.csv: has 4 points a face, but scheme kite has 5"):
        read_labels([path, unnamed(tmp_path, np.ones((4, 2)))])


def test_68_points_are_the_first_of_face87(tmp_path):
    face = symmetric_face()
    full = saved(with_shapes(kites(tmp_path, 1), [face], face87()), tmp_path / "full.csv")
    merged = read_labels([unnamed(tmp_path, face[:68]), full])
    assert merged.scheme == face87()
    np.testing.assert_array_equal(merged.shapes[0], np.vstack([face[:68], np.full((19, 2), np.nan)]))


def test_68_points_alone_are_mirrored_only_if_they_have_ibugs_symmetry(tmp_path):
    assert read_labels([unnamed(tmp_path / "face", symmetric_face()[:68])]).scheme == face68()
    assert not read_labels([unnamed(tmp_path / "other", np.roll(symmetric_face()[:68], 5, axis=0))]).scheme.mirror


def test_face68_is_a_valid_scheme():
    assert Scheme.from_dict(face68().to_dict(), "face68") == face68()


def test_the_normaliser_is_the_longest_distance_and_what_is_given_is_kept(tmp_path):
    scheme = complete_scheme(
        replace(kites(tmp_path), scheme=replace(SCHEME, hints=TrainingHints(anchors=(1, 3))))
    ).scheme
    assert (scheme.normaliser, scheme.anchors, scheme.hints.levels) == ((0, 2), (1, 3), ((0, 1, 2, 3, 4),) * 2)


def test_a_large_scheme_gets_nested_levels_and_avoids_rarely_labelled_points(tmp_path):
    shapes = np.array([np.random.default_rng(0).uniform(20, 100, (80, 2))] * 3)
    shapes[:, 0], shapes[1:, 0] = (500, 500), np.nan
    scheme = complete_scheme(with_shapes(kites(tmp_path), shapes, Scheme("many", tuple(numbered(80))))).scheme
    assert [len(level) for level in scheme.hints.levels] == [20, 40]
    assert set(scheme.normaliser) < set(scheme.anchors) < set(scheme.hints.levels[0]) < set(scheme.hints.levels[1])
    assert 0 not in scheme.hints.levels[1]

"""A model is replaced only by one of the same faces or more, or on request."""

from dataclasses import replace
from pathlib import Path

import pytest

from facetrail import FacetrailError, load_model
from facetrail_training.labels.convert import write_labels
from facetrail_training.publishing import ModelOutput
from tests.training.labels.made_up import kites, with_shapes
from tests.training.test_commands import QUICK, run

KITE = Path(__file__).parent.parent / "fixtures" / "v1" / "model" / "kite.npz"


@pytest.fixture
def labels(tmp_path):
    return kites(tmp_path / "pictures", 4)


@pytest.fixture
def path(tmp_path, labels):
    """A model of the first three pictures."""
    return ModelOutput(tmp_path / "m.npz", replace(labels, pictures=labels.pictures[:3])).publish(load_model(KITE))


def test_more_labels_and_corrected_ones_replace_the_model(path, labels):
    assert ModelOutput(path, with_shapes(labels, labels.shapes + 1)).publish(load_model(KITE)) == path
    assert len(load_model(path).settings["pictures"]) == 4


@pytest.mark.parametrize("change", ["other pictures", "fewer pictures", "other points"])
def test_other_labels_are_refused_and_a_finished_model_takes_another_name(path, labels, tmp_path, change):
    points = tuple(name.upper() for name in labels.scheme.points)
    other = {
        "other pictures": kites(tmp_path / "other", 4, 1),
        "fewer pictures": replace(labels, pictures=labels.pictures[1:]),
        "other points": replace(labels, scheme=replace(labels.scheme, points=points)),
    }[change]
    before, output = path.read_bytes(), ModelOutput(path, other)
    with pytest.raises(FacetrailError, match="--overwrite"):
        output.check()
    assert output.publish(load_model(KITE)).name == "m-2.npz" and path.read_bytes() == before
    assert output.publish(load_model(KITE), move_aside=True) == path
    assert (path.read_bytes(), (tmp_path / "m-3.npz").read_bytes()) == ((tmp_path / "m-2.npz").read_bytes(), before)


def test_train_replaces_a_model_of_unknown_labels_only_on_request(labels, tmp_path):
    write_labels(labels, tmp_path / "kites.json")
    path = KITE.copy(tmp_path / "m.npz")
    command = "train", tmp_path / "kites.json", "-o", path, *QUICK
    assert run(*command) == 1 and path.read_bytes() == KITE.read_bytes()
    assert run(*command, "--overwrite") == 0 and path.read_bytes() != KITE.read_bytes()
    assert run(*command, "--seed", 3) == 0 and load_model(path).settings["seed"] == 3

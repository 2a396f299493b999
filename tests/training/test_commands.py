import json
import re
import signal
from contextlib import nullcontext

import cv2
import numpy as np
import pytest

import facetrail
from facetrail.cli.app import main
from facetrail_training import terminal
from facetrail_training.labels.convert import write_labels
from tests.training.labels.made_up import kites, with_shapes

QUICK = ("--effort", "0.05")


def run(*arguments):
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    signal.signal(signal.SIGTERM, before)
    return stop.value.code


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two sets in different formats to train on, one to test on, and the model."""
    folder = tmp_path_factory.mktemp("kites")
    for seed, name in enumerate(["first.csv", "second.xml", "test.json"]):
        write_labels(kites(folder / str(seed), 10, seed), folder / name)
    assert run("train", folder / "first.csv", folder / "second.xml", "-o", folder / "new/kite.npz", *QUICK) == 0
    return folder


@pytest.mark.parametrize("start", ["box", "anchors", "detector"])
def test_a_model_trained_on_mixed_formats_fits_new_pictures(folder, start, capsys):
    assert run("evaluate", folder / "test.json", "--model", folder / "new/kite.npz", "--start", start, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["faces"], summary["failure_rate"]) == (10, 0)
    assert summary["mean_pixels"] < 1.5


def test_evaluate_prints_a_table_and_writes_a_report(folder, tmp_path, capsys):
    assert (
        run("evaluate", folder / "test.json", "--model", folder / "new/kite.npz", "--report", tmp_path / "r.html") == 0
    )
    assert "outline" in capsys.readouterr().out
    assert "kite.npz on test.json" in (tmp_path / "r.html").read_text()


def test_options_reach_the_model_and_held_back_pictures_are_scored(tmp_path, capsys):
    labels = kites(tmp_path, 10)
    for picture in labels.pictures:  # with this much room around the kite, the default would be a detector
        cv2.imwrite(str(picture.path), np.pad(cv2.imread(str(picture.path)), ((0, 120), (0, 120), (0, 0))))
    write_labels(labels, tmp_path / "roomy.xml")
    options = "--validate", 0.3, "--seed", 7, "--no-mirror", "--no-detector", "--method", "paper", *QUICK
    assert run("train", tmp_path / "roomy.xml", "-o", tmp_path / "m.npz", *options) == 0
    said = capsys.readouterr()
    assert "Training on 7 face" in said.err
    assert said.out.split("all points")[1].split()[0] == "3"
    model = facetrail.load_model(tmp_path / "m.npz")
    assert {"seed": 7, "mirror": False, "method": "paper"}.items() <= model.settings.items()
    assert not model.has_detector


def test_a_base_model_needs_no_example_of_every_point(folder, tmp_path):
    labels = kites(tmp_path, 2)
    shapes = labels.shapes
    shapes[:, 4] = np.nan
    write_labels(with_shapes(labels, shapes), tmp_path / "few.json")
    assert run("train", tmp_path / "few.json", "-o", tmp_path / "m.npz", *QUICK) == 1
    assert run("train", tmp_path / "few.json", "-o", tmp_path / "m.npz", "--base", folder / "new/kite.npz", *QUICK) == 0
    assert facetrail.load_model(tmp_path / "m.npz").scheme == facetrail.load_model(folder / "new/kite.npz").scheme


@pytest.mark.parametrize("option", ["--scheme=face68", "--method=paper", "--detector", "--no-detector"])
def test_an_option_that_adapting_would_ignore_is_refused(folder, tmp_path, capsys, option):
    assert run("train", folder / "test.json", "-o", tmp_path / "m.npz", "--base", folder / "new/kite.npz", option) == 1
    assert "cannot be chosen" in capsys.readouterr().err


def test_labels_whose_flags_all_are_1_give_a_model_that_finds_its_faces(shared_data, tmp_path, capsys):
    labels = shared_data.parent / "cases" / "labels" / "all_v1" / "labels.json"
    assert run("train", labels, "-o", tmp_path / "m.npz", *QUICK) == 0
    said = capsys.readouterr().err
    assert "read as visible" in said
    assert int(re.search(r"finds (\d+) of 30 face", said)[1]) >= 27


def test_labels_that_are_swapped_against_the_base_are_refused(folder, tmp_path, capsys):
    labels = kites(tmp_path)
    write_labels(with_shapes(labels, labels.shapes[:, labels.scheme.mirror]), tmp_path / "swapped.json")
    assert run("train", tmp_path / "swapped.json", "-o", tmp_path / "m.npz", "--base", folder / "new/kite.npz") == 1
    assert "left and right" in capsys.readouterr().err


def test_a_model_that_finds_nothing_is_not_handed_over(folder, tmp_path, capsys):
    labels = kites(tmp_path, 4)
    write_labels(with_shapes(labels, labels.shapes / 4), tmp_path / "astray.json")
    base = "--base", folder / "new/kite.npz"
    assert run("train", tmp_path / "astray.json", "-o", tmp_path / "m.npz", *base, *QUICK) == 1
    assert "finds 0 of 4 face" in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("*.npz")] == ["m.rejected.npz"]


def test_an_interrupted_run_leaves_the_old_model(folder, tmp_path, monkeypatch):
    def interrupt(_, done, __):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setattr(terminal, "showing_progress", lambda: nullcontext(interrupt))
    (tmp_path / "m.npz").write_bytes(b"old")
    assert run("train", folder / "test.json", "-o", tmp_path / "m.npz", "--overwrite") == 130
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train absent.json -o m.npz", "absent.json: cannot be read"),
        ("train test.json -o test.json", "ends in .npz"),
        ("train 0 -o m.npz", "0: is no facetrail project"),
        ("train test.json -o m.npz --scheme face87", "test.json: its point 'top' is not among"),
        ("evaluate test.json --model test.json", "test.json"),
        ("evaluate test.json --report test.json", "ends in .html"),
        ("convert test.json test.parquet", "not a format for labels"),
    ],
)
def test_a_mistake_gets_one_line(folder, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(folder)
    assert run(*arguments.split()) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line

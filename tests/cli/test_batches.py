"""Which clips a batch finds, what it names their outputs, and what a rerun does. Photos keep these quick."""

import os
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from facetrail import Model, load_model, read_tracks
from facetrail.stages.batch import clip
from facetrail.stages.settings import Settings, _option

V1 = Path(__file__).parent.parent / "fixtures" / "v1"


@pytest.fixture
def photos(put):
    return lambda *names: [put(name, "portrait.jpg") for name in names]


@pytest.fixture
def track(facetrail):
    return lambda *arguments: facetrail("track", *arguments, "-o", "out", "-j", 1)


def sources():
    """Each table in out/, with the input that it is of."""
    return {
        path.relative_to("out").as_posix(): read_tracks(path).source.relative_to(Path.cwd()).as_posix()
        for path in Path("out").rglob("*.csv")
    }


def test_a_folders_outputs_mirror_it_and_leave_out_what_is_not_media(photos, track):
    photos("in/a.jpg", "in/day 1/b.JPG", "in/._a.jpg", "in/.cache/c.jpg", "in/notes.txt", "elsewhere/d.jpg")
    Path("in/linked").symlink_to("../elsewhere")
    Path("elsewhere/loop").symlink_to("../in")
    assert track("in", "in/a.jpg").code == 0
    assert sources() == {"a.csv": "in/a.jpg", "day 1/b.csv": "in/day 1/b.JPG", "linked/d.csv": "elsewhere/d.jpg"}


def test_a_glob_mirrors_what_follows_its_fixed_part_and_a_real_name_is_no_glob(photos, track):
    photos("in/p1/a.jpg", "in/p2/deep/a.jpg", "in/p2/b.jpeg", "take[1].jpg")
    assert track("in/**/*.jpg", "take[1].jpg").code == 0
    assert sources() == {"p1/a.csv": "in/p1/a.jpg", "p2/deep/a.csv": "in/p2/deep/a.jpg", "take[1].csv": "take[1].jpg"}


def test_names_grow_only_where_two_would_clash(photos, track):
    expected = {
        "x.jpg.csv": "x.jpg",
        "x.jpeg.csv": "x.jpeg",
        "a/y.csv": "a/y.jpg",
        "b/Y.csv": "b/Y.jpg",
        "z.jpg.csv": "z.jpg",
        "z.events.csv": "z.events.jpg",
        "w.csv": "w.jpg",
        "w.2.csv": "w.2.jpg",
    }
    photos(*expected.values())
    assert track(*expected.values()).code == 0
    assert sources() == expected


def test_a_later_run_never_takes_another_inputs_name(photos, track):
    photos("a/x.jpg", "b/x.jpg")
    track("a/x.jpg")
    track("b/x.jpg")
    assert "2 skipped" in track("b", "a").lines[-1]
    assert sources() == {"x.csv": "a/x.jpg", "x.jpg.csv": "b/x.jpg"}


def test_one_bad_file_does_not_stop_the_rest(photos, facetrail):
    photos("in/a.jpg", "in/c.jpg")
    Path("in/b.mp4").write_text("not a video")
    code, lines = facetrail("track", "in", "gone.mp4", "-o", "out", "-j", 2)
    assert code == 1
    assert sorted(sources()) == ["a.csv", "c.csv"]
    assert sorted(line.split(": ")[1] for line in lines[-3:-1]) == ["gone.mp4", "in/b.mp4"]
    assert "2 tracked" in lines[-1] and "2 failed" in lines[-1]


def test_a_worker_loads_the_model_once(photos, track, monkeypatch):
    loads = []
    monkeypatch.setattr(clip, "load_model", lambda path: loads.append(path) or load_model(path))
    photos("in/a.jpg", "in/b.jpg", "in/c.jpg")
    assert track("in").code == 0
    assert len(loads) == 1


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.overlay.png", "a.face0.csv"])
def test_a_file_that_we_did_not_write_stays(photos, track, files, name):
    photos("a.jpg")
    Path("out").mkdir()
    Path("out", name).write_text('{"mine": 1}')
    code, [line] = track("a.jpg", "--overlay", "--format", "csv", "--format", "deeplabcut")
    assert code == 1 and f"{name} was not written by facetrail" in line
    assert files("out") == {name: b'{"mine": 1}'}


def test_a_table_edited_since_we_wrote_it_stays(photos, track, files):
    photos("a.jpg")
    track("a.jpg")
    Path("out/a.csv").write_text(Path("out/a.csv").read_text().replace("\n0,", "\n7,"))
    before = files("out")
    code, [line] = track("a.jpg", "--no-smooth")
    assert code == 1 and "has been changed since" in line
    assert files("out") == before


def test_an_input_with_an_overlays_name_stays(photos, facetrail):
    _, named_like_one = photos("a.jpg", "a.overlay.png")
    before = named_like_one.read_bytes()
    assert facetrail("track", ".", "--overlay", "-j", 1).code == 0
    assert named_like_one.read_bytes() == before
    assert {path.name for path in Path().glob("*.png")} == {
        "a.overlay.png",
        "a.jpg.overlay.png",
        "a.overlay.overlay.png",
    }


def test_our_overlays_are_not_tracked_when_outputs_lie_among_the_inputs(photos, facetrail, files):
    photos("a.jpg")
    facetrail("track", ".", "--overlay")
    before = files(".")
    assert facetrail("track", ".", "--overlay").code == 0
    assert facetrail("track", "a.jpg", "a.overlay.png", "--overlay").code == 0
    assert files(".") == before


def test_a_rerun_skips_only_what_has_the_same_input_model_and_settings(photos, track, model):
    [photo] = photos("a.jpg")

    def skips(*options):
        code, [line] = track("a.jpg", *options)
        assert code == 0
        return "skipped" in line

    assert not skips()
    assert skips()
    assert not skips("--overlay")
    assert skips() and skips("--overlay")
    assert not skips("--hide-picture")
    assert not skips("--no-smooth")
    assert not skips("--no-smooth", "--hide-picture"), "that overlay was drawn with other settings"
    assert not skips()
    Path("out/a.csv").unlink()
    assert not skips()

    was = photo.stat()
    photo.write_bytes(photo.read_bytes().replace(b"JFIF\0\1\1", b"JFIF\0\1\2", 1))
    os.utime(photo, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert not skips("--overwrite")

    Model(replace(model.parameters, settings={"seed": -1})).save("other.npz")
    assert not skips("--model", "other.npz")


@pytest.mark.parametrize("options", [["-o", "plain"], ["-o", "measured", "--scheme", "span.json", "--max-faces", 1]])
def test_what_0_1_0_finished_is_not_tracked_again(facetrail, files, options):
    shutil.copytree(V1 / "finished", ".", dirs_exist_ok=True)
    os.utime(shutil.copy(V1 / "model" / "kite.png", "."), (1_700_000_000, 1_700_000_000))
    before, command = files("."), ["track", "kite.png", "--model", V1 / "model" / "kite.npz", *options]
    assert "skipped" in facetrail(*command).lines[0] and files(".") == before
    Path("span.json").write_text(Path("span.json").read_text().replace("span", "length"))
    assert ("skipped" in facetrail(*command).lines[0]) == ("--scheme" not in options)


def test_a_new_option_reaches_the_command_and_its_default_leaves_clips_finished(photos, track, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Later(Settings):
        passes: int = _option(1, int, "An option of a later release.")

    photos("a.jpg")
    track("a.jpg")
    for module in "stages.settings", "stages.batch.outputs":
        monkeypatch.setattr(f"facetrail.{module}.Settings", Later)
    monkeypatch.delitem(sys.modules, "facetrail.cli.track")
    assert "skipped" in track("a.jpg").lines[0]
    assert "skipped" not in track("a.jpg", "--passes", 2).lines[0]
    assert read_tracks("out/a.csv").record.settings["passes"] == 2


def test_a_study_that_has_moved_is_still_finished(photos, facetrail, files):
    photos("old/in/a.jpg")
    facetrail("track", "old/in", "-o", "old/out")
    shutil.copytree("old", "new")
    assert "skipped" in facetrail("track", "new/in", "-o", "new/out").lines[0]
    assert files("new") == files("old")


def test_another_format_joins_the_first_and_ids_that_are_gone_go(put, track, files):
    put("a.mp4", "two_faces.mp4")
    track("a.mp4", "--end", 1.2)
    track("a.mp4", "--end", 1.2, "--format", "deeplabcut")
    assert list(files("out")) == ["a.csv", "a.face0.csv", "a.face1.csv", "a.json"]
    assert "skipped" in track("a.mp4", "--end", 1.2).lines[0]
    track("a.mp4", "--end", 1.2, "--format", "deeplabcut", "--max-faces", 1, "--overwrite")
    assert list(files("out")) == ["a.csv", "a.face0.csv", "a.json"]

import json
import os
import select
import signal
import threading
from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from pythonosc.dispatcher import Dispatcher
from pythonosc.osc_server import BlockingOSCUDPServer

import facetrail
from benchmarks.stream_sender import Sender
from facetrail.errors import FacetrailError
from facetrail.stages.live.outputs import JsonLines, OscSender, Recording
from facetrail.video.frame import Frame
from tests.video.clips import number_of, numbered, read_all, write_clip


@pytest.fixture
def osc_server():
    """A real one. `.heard` has the last values for each address."""
    heard, dispatcher = {}, Dispatcher()
    dispatcher.set_default_handler(lambda address, *values: heard.update({address: values}))
    with BlockingOSCUDPServer(("127.0.0.1", 0), dispatcher) as server:
        server.heard = heard
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_every_output_at_once_ends_complete_on_ctrl_c_and_holds_no_password(run_live, clip, osc_server, tmp_path):
    with Sender(clip, [20], stall=True) as sender:
        osc = f"localhost:{osc_server.server_address[1]}"
        url = f"tcp://admin:hunter2@{sender.address}"
        process = run_live(url, "--no-window", "--jsonl", "--osc", osc, "--record", tmp_path, "--retry", "100")
        lines = [json.loads(process.stdout.readline())]
        while lines[-1]["frame"] < 15:
            lines.append(json.loads(process.stdout.readline()))
        process.send_signal(signal.SIGINT)
        rest, messages = process.communicate(timeout=30)
    lines += map(json.loads, rest.splitlines())
    assert process.returncode == 0 and "frames received" in messages and "frames recorded in" in messages

    assert list(lines[-1]) == ["frame", "time", "faces"]
    (face,) = lines[-1]["faces"]
    assert list(face) == ["id", "confidence", "points", "point_confidence"]

    heard = osc_server.heard
    assert heard["/facetrail/frame"] == pytest.approx((lines[-1]["frame"], lines[-1]["time"], 1, 320, 240), abs=1e-5)
    assert heard["/facetrail/points"] == pytest.approx([0, *np.ravel(face["points"])], abs=0.01)
    assert heard["/facetrail/point_confidence"] == pytest.approx([0, *face["point_confidence"]], abs=0.001)
    assert heard["/facetrail/face"] == pytest.approx([0, face["confidence"]], abs=0.001)
    assert any(address.startswith("/facetrail/measure/") for address in heard)

    (table,) = tmp_path.glob("live-*.csv")
    tracks = facetrail.read_tracks(table)
    assert [frame.time for frame in read_all(tracks.source)] == pytest.approx(tracks.times, abs=1e-6)
    assert tracks.points[-1] == pytest.approx(np.array(face["points"]), abs=0.011)
    assert "hunter2" not in messages and not any(b"hunter2" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_recording_is_readable_after_a_crash(run_live, clip, tmp_path):
    with Sender(clip, [300]) as sender:
        process = run_live(sender.url, "--no-window", "--jsonl", "--record", tmp_path)
        assert len(list(islice(process.stdout, 45))) == 45
        process.kill()
        process.wait()
    tracks = facetrail.read_tracks(*tmp_path.glob("live-*.csv"))
    times = [frame.time for frame in read_all(tracks.source)]
    assert min(len(times), len(tracks.times)) >= 25
    assert times[:25] == pytest.approx(tracks.times[:25], abs=1e-6)


def test_a_closed_pipe_ends_the_command_even_while_the_stream_is_silent(run_live, clip, tmp_path):
    with Sender(clip, [3], stall=True) as sender:
        process = run_live(sender.url, "--no-window", "--jsonl", "--record", tmp_path, "--retry", "100")
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(30) == 0
    assert "Traceback" not in process.stderr.read()
    tracks = facetrail.read_tracks(*tmp_path.glob("live-*.csv"))
    assert len(read_all(tracks.source)) == len(tracks.frames) > 0


def test_a_lost_stream_ends_the_command_with_one_line_and_no_empty_files(run_live, clip, tmp_path):
    with Sender(clip, []) as sender:
        process = run_live(sender.url, "--no-window", "--record", tmp_path, "--retry", "0.5")
        messages = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert messages.splitlines()[-1].startswith(f"facetrail: {sender.url}: no frame for 0.5 s")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("settings", [{}, {"QT_QPA_PLATFORM": "no-such-platform"}])
def test_without_a_working_display_it_says_how_to_go_on(run_live, samples, settings):
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    process = run_live(samples / "moving.mp4", env={k: v for k, v in os.environ.items() if k not in unset} | settings)
    (line,) = process.communicate(timeout=120)[1].splitlines()
    assert process.returncode == 1 and "window" in line and "add --no-window" in line


def test_without_qt_it_names_the_extra(run_live, samples, tmp_path):
    (tmp_path / "qtpy.py").write_text("raise ModuleNotFoundError(name='qtpy')")
    process = run_live(
        samples / "moving.mp4", env=os.environ | {"PYTHONPATH": str(tmp_path), "QT_QPA_PLATFORM": "offscreen"}
    )
    (line,) = process.communicate(timeout=120)[1].splitlines()
    assert process.returncode == 1 and "[annotate]" in line and "add --no-window" in line


def test_a_line_that_was_held_back_is_sent_though_no_frame_follows():
    reading, writing = os.pipe()
    with closing(JsonLines(writing, lambda: None)) as lines:
        lines.write(Frame(0, 0))
        lines.write(Frame(1, 0.1))
        assert json.loads(os.read(reading, 4096))["frame"] == 0
        assert select.select([reading], [], [], 30)[0]
        assert json.loads(os.read(reading, 4096))["frame"] == 1
    os.close(reading)
    os.close(writing)


def test_no_lag_builds_up_in_a_pipe(monkeypatch):
    monkeypatch.setattr("facetrail.stages.live.outputs.WATCH", 600)
    reading, writing = os.pipe()
    lines, seen = JsonLines(writing, lambda: None), []
    for index in range(10):
        lines.write(Frame(index, index / 30))
        if index % 4 == 3:
            seen.append(json.loads(os.read(reading, 4096))["frame"])
    lines.close()
    seen += [json.loads(line)["frame"] for line in os.read(reading, 4096).splitlines()]
    assert (seen, lines.dropped) == ([0, 4, 8, 9], 6)
    os.close(reading)
    os.close(writing)


def test_a_recording_with_drops_keeps_video_and_tracks_frame_for_frame(tmp_path, model):
    source = write_clip(tmp_path / "source.mp4", numbered(12))
    session = facetrail.live(source, model)
    recordings = [Recording(tmp_path / "out", session, "face87") for _ in range(2)]
    for recording in recordings:
        for frame in read_all(source)[2::3]:
            recording.write(replace(frame, time=frame.time + 100))
        recording.close()
    assert recordings[0].path != recordings[1].path
    frames, tracks = read_all(recording.path), facetrail.read_tracks(recording.path.with_suffix(".csv"))
    assert [number_of(frame.picture) for frame in frames] == [2, 5, 8, 11]
    assert tracks.frames.tolist() == [0, 1, 2, 3]
    assert tracks.times.tolist() == pytest.approx([frame.time for frame in frames]) == [0, 0.12, 0.24, 0.36]


@pytest.mark.parametrize("address", ["9000", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:70000"])
def test_a_bad_osc_address_is_refused(address):
    with pytest.raises(FacetrailError, match="expected HOST:PORT"):
        OscSender(address)

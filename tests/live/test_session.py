import subprocess
import sys
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice

import numpy as np
import pytest

import facetrail
from benchmarks.stream_sender import RATE, Sender
from facetrail.errors import FacetrailError
from facetrail.stages.live.session import Feed, SourceLost
from facetrail.video.frame import Frame
from facetrail.video.sources import public_name
from tests.video.clips import write_clip


def until_lost(session):
    frames = []
    with pytest.raises(SourceLost) as raised:
        frames.extend(session)
    return frames, str(raised.value)


def test_a_file_gives_the_frames_that_track_does_at_its_own_pace(samples, model):
    tracked = list(facetrail.track(samples / "moving.mp4", model, end=1.5))
    with facetrail.live(samples / "moving.mp4", model) as session:
        started, frames = time.monotonic(), list(islice(session, 10))
        assert time.monotonic() - started >= frames[-1].time - 0.01
    for frame in frames:
        same = tracked[frame.index]
        assert (frame.time, frame.picture.size) == (same.time, same.picture.size)
        assert frame.faces[0].measures.keys() == same.faces[0].measures.keys()
        assert frame.faces[0].measures["roll"] == pytest.approx(same.faces[0].measures["roll"], abs=3)
        assert np.abs(frame.faces[0].points - same.faces[0].points).mean() < 2


@pytest.mark.parametrize(("codec", "container"), [("rawvideo", "nut"), ("libx264", "nut"), ("libx264", "mpegts")])
def test_a_stream_is_tracked_from_its_first_frame_and_its_end_is_reported(clip, model, codec, container):
    with Sender(clip, [12], codec=codec, container_format=container) as sender:
        session = facetrail.live(sender.url, model, retry=1)
        frames, message = until_lost(session)
    assert (frames[0].index, frames[-1].index, len(frames) + session.dropped) == (0, 11, 12)
    assert [frame.time for frame in frames] == pytest.approx([frame.index / RATE for frame in frames], abs=1e-4)
    assert all(len(frame.faces) == 1 for frame in frames)
    assert message.startswith(f"{sender.url}: no frame for 1 s: connection refused")


@pytest.mark.parametrize("stall", [False, True])
def test_numbers_and_times_carry_on_after_a_drop_or_a_stall(clip, model, caplog, stall):
    with Sender(clip, [6, 6], stall=stall) as sender:
        frames, _ = until_lost(facetrail.live(sender.url, model, retry=1.6))
    assert frames[-1].index == 11
    assert (np.diff([frame.time for frame in frames]) > 0).all()
    assert frames[-1].time > 10 / RATE + (0.8 if stall else 0.2)
    assert "trying again until there is no frame for 1.6 s" in caplog.text and ": connected" in caplog.text


def test_a_slow_consumer_gets_the_newest_frame_and_a_count_of_the_rest():
    class Stepped:
        """Gives five frames each time that it is let."""

        name, patience = "stepped", 30
        let, given = threading.Semaphore(0), threading.Semaphore(0)

        def frames(self, stop):
            yield Frame(0, 0)
            for first in (1, 6):
                self.let.acquire()
                yield from (Frame(index, index) for index in range(first, first + 5))
                self.given.release()

    feed, seen = Feed(source := Stepped()), []
    for frame in feed.frames():
        seen.append(frame.index)
        if frame.index < 10:
            source.let.release()
            source.given.acquire()
    assert (seen, feed.received, feed.dropped) == ([0, 5, 10], 11, 8)


def test_leaving_the_loop_closes_the_source(samples, model):
    before = set(threading.enumerate())
    for _ in facetrail.live(samples / "moving.mp4", model):
        (reader,) = set(threading.enumerate()) - before
        break
    reader.join(3)
    assert not reader.is_alive()


def test_searching_afresh_gives_a_new_id(samples, model):
    with facetrail.live(samples / "moving.mp4", model) as session:
        assert [next(session).faces[0].id for _ in range(2)] == [0, 0]
        session.search_afresh()
        assert next(session).faces[0].id == 1


def test_no_kernel_is_loaded_after_the_first_frame_is_taken(samples, tmp_path):
    pictures = [frame.picture.rgb() for frame in facetrail.track(samples / "leaving.mp4")][10:100:6]
    script = """
import gc, sys, numba, facetrail
def loaded():
    kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return {(kernel.__name__, str(signature)) for kernel in kernels for signature in kernel.signatures}
session = facetrail.live(sys.argv[1])
before = loaded()
assert any([frame.faces for frame in session])
assert before and loaded() == before, loaded() - before
"""
    subprocess.run([sys.executable, "-c", script, write_clip(tmp_path / "clip.mp4", pictures)], check=True)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("rtsp://admin:secret@camera.example:554/main", "rtsp://camera.example:554"),
        ("rtsp://admin:se@cret@camera.example/main", "rtsp://camera.example"),
        ("rtsp://admin:se/cret@camera.example/main", "rtsp://..."),
        ("rtsp://admin:12#34@camera.example", "rtsp://..."),
        ("http://camera.example/video?user=admin&pwd=secret", "http://camera.example"),
        ("rtsp://camera.example/user=admin_password=secret", "rtsp://camera.example"),
        ("tcp://[::1]:9000", "tcp://[::1]:9000"),
        ("rtsp:/admin:secret@camera.example", "the source"),
    ],
)
def test_a_name_for_printing_holds_no_password(source, shown):
    assert public_name(source) == shown


def test_a_wrong_password_is_reported_at_once_and_is_not_in_the_traceback(model):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    password = "hunter" + str(2)
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(FacetrailError, match="access is denied") as raised:
            next(facetrail.live(f"http://admin:{password}@127.0.0.1:{server.server_port}/", model))
    assert password not in "".join(traceback.format_exception(raised.value))

"""No test can count on a camera, so FFmpeg's device is replaced by a file of raw frames."""

import errno
import os
from itertools import islice
from types import SimpleNamespace

import av
import pytest

import facetrail
from facetrail.cli.live import live as live_command
from facetrail.errors import FacetrailError
from facetrail.video import cameras
from facetrail.video.sources import Connection
from tests.video.clips import number_of, numbered, write_clip

DEVICES = {
    "v4l2": [("/dev/video10", "Loopback", []), ("/dev/video2", "Front", [])],
    "avfoundation": [("0", "Front", ["video"]), ("1", "Capture screen 0", ["video"]), ("0", "Microphone", ["audio"])],
    "dshow": [("@device_cm_1", "Microphone", ["audio"]), ("@device_pnp_2", "Front", ["video"])],
}


@pytest.fixture
def raw_frames(tmp_path):
    return write_clip(tmp_path / "raw.nut", numbered(3, 160, 120), "rawvideo", pix_fmt="yuyv422")


@pytest.fixture
def machine(monkeypatch, raw_frames):
    """Set `.platform` and `.refuse`, a function from the options to an errno; `.opened` lists the attempts."""
    machine = SimpleNamespace(platform="linux", devices=DEVICES, opened=[], refuse=lambda options: None)
    really_open = av.open

    def open_device(address, format, options):
        machine.opened.append((format, address, options))
        if code := machine.refuse(options):
            av.error.err_check(-code)
        return really_open(raw_frames)

    def devices(format):
        return [av.DeviceInfo(name, text, False, kinds) for name, text, kinds in machine.devices.get(format, [])]

    monkeypatch.setattr(cameras, "sys", machine)
    monkeypatch.setattr(cameras, "_video_nodes", list)
    monkeypatch.setattr(av, "open", open_device)
    monkeypatch.setattr(av, "enumerate_input_devices", devices)
    return machine


@pytest.mark.parametrize(
    ("platform", "device_format", "address"),
    [("linux", "v4l2", "/dev/video2"), ("darwin", "avfoundation", "0:none"), ("win32", "dshow", "video=@device_pnp_2")],
)
@pytest.mark.parametrize("wanted", [None, 0, "front"])
def test_each_platform_opens_its_camera_at_the_size_and_rate_asked(
    machine, model, platform, device_format, address, wanted
):
    machine.platform = platform
    with facetrail.live(wanted, model, size=(1280, 720), rate=60) as session:
        assert next(session).picture.luma().shape == (120, 160)
    opened_format, opened_address, options = machine.opened[0]
    assert (opened_format, opened_address) == (device_format, address)
    assert (options["video_size"], options["framerate"]) == ("1280x720", "60")


def test_the_list_names_only_cameras(machine, capsys):
    machine.platform = "darwin"
    live_command(list_cameras=True)
    assert capsys.readouterr().out == "0  Front  (0)\n"


def test_a_camera_without_mjpeg_is_opened_raw(machine, model):
    machine.refuse = lambda options: errno.EINVAL if "input_format" in options else None
    with facetrail.live(None, model) as session:
        assert next(session).index == 0


@pytest.mark.parametrize(
    ("code", "remedy"),
    [(errno.EBUSY, "busy: close the other program"), (errno.EACCES, "usermod -aG video"), (errno.EIO, "close other")],
)
def test_a_camera_that_will_not_open_says_what_to_do(machine, model, code, remedy):
    machine.refuse = lambda options: code
    with pytest.raises(FacetrailError, match=f"Front: .*{remedy}"):
        next(facetrail.live(None, model))


def test_a_missing_camera_says_what_to_do(machine):
    with pytest.raises(FacetrailError, match=r"7: no such camera or file; .*--list"):
        facetrail.live(7)
    machine.devices = {}
    with pytest.raises(FacetrailError, match="no camera was found: plug one in"):
        facetrail.live()


def test_a_camera_that_says_not_yet_is_asked_again(raw_frames):
    class Hesitant:
        """Gives one packet and then EAGAIN, as AVFoundation does."""

        def __init__(self):
            self._container = av.open(raw_frames)
            self.streams, self.format, self.metadata = self._container.streams, self._container.format, {}

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self._container.close()

        def demux(self, stream):
            yield next(self._container.demux(stream))
            raise av.error.BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    frames = Connection("camera", Hesitant, 1, "", is_camera=True).frames(SimpleNamespace(is_set=lambda: False))
    assert [number_of(frame.picture) for frame in islice(frames, 3)] == [0, 1, 2]

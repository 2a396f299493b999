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
from facetrail.video import sources
from facetrail.video.sources import Connection
from tests.video.clips import number_of, numbered, write_clip

DEVICES = {
    "v4l2": [("/dev/video10", "Loopback", []), ("/dev/video2", "Front", [])],
    "avfoundation": [
        ("0", "Front  [uid:0x14200000] [serial:CC26]", ["video"]),
        ("1", "Capture screen 0", ["video"]),
        ("0", "Microphone", ["audio"]),
    ],
    "dshow": [("@device_cm_1", "Microphone", ["audio"]), ("@device_pnp_2", "Front", ["video"])],
}
# FFmpeg logs each line in pieces, and gives a camera whose kind it cannot tell as "none".
DSHOW_LISTING = [
    *('"Front (HD)"', " (video", ")", "\n", '  Alternative name "@device_pnp_\\\\?\\usb#vid_04f2\\global"\n'),
    *('"OBS Virtual Camera"', " (none)", "\n", '  Alternative name "@device_sw_{860B}"\n'),
    "Could not enumerate audio only devices (or none found).\n",
]


@pytest.fixture
def raw_frames(tmp_path):
    return write_clip(tmp_path / "raw.nut", numbered(3, 160, 120), "rawvideo", pix_fmt="yuyv422")


@pytest.fixture
def machine(monkeypatch, raw_frames):
    """Set `.platform` and `.refuse`, a function from the options to an errno; `.opened` lists the attempts."""
    machine = SimpleNamespace(
        platform="linux", devices=DEVICES, has_microphone=True, opened=[], refuse=lambda options: None
    )
    really_open = av.open

    def open_device(address, format, options):
        if "list_devices" in options:
            for piece in DSHOW_LISTING:
                av.logging.log(av.logging.INFO, "dshow", piece)
            raise av.error.ExitError(-1, "Immediate exit requested")
        machine.opened.append((format, address, options))
        if code := machine.refuse(options):
            av.error.err_check(-code)
        return really_open(raw_frames)

    def devices(format):
        if format == "dshow" and not machine.has_microphone:
            av.error.err_check(-errno.EIO)
        return [av.DeviceInfo(name, text, False, kinds) for name, text, kinds in machine.devices.get(format, [])]

    monkeypatch.setattr(sources, "sys", machine)
    monkeypatch.setattr(sources, "_video_nodes", list)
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


def test_a_pc_without_a_microphone_lists_and_opens_its_cameras(machine, model):
    machine.platform, machine.has_microphone = "win32", False
    assert [camera.description for camera in sources.list_cameras()] == ["Front (HD)", "OBS Virtual Camera"]
    assert av.logging.get_level() is None
    with facetrail.live(None, model) as session:
        next(session)
    assert machine.opened[0][1] == "video=@device_pnp_\\\\?\\usb#vid_04f2\\global"


def chosen_mode(machine, platform, modes, size=None, rate=None):
    """Which of a camera's modes, each a size and its lowest and highest rate, FFmpeg ends up in."""

    def matching(options):
        asked = float(options.get("framerate", 29.97 if platform == "darwin" else 0))
        return [
            (size, asked or highest)
            for size, lowest, highest in (modes[::-1] if platform == "darwin" else modes)
            if options.get("video_size", size) == size
            and (abs(asked - highest) < 0.01 if platform == "darwin" else not asked or lowest <= asked <= highest)
        ]

    machine.platform, machine.refuse = platform, lambda options: None if matching(options) else errno.EIO
    sources.open_camera(sources.find_camera(None), size, rate).close()
    return matching(machine.opened[-1][2])[0]


@pytest.mark.parametrize("fastest", [30, 25, 15, 12.5])
def test_windows_gives_the_fast_mode_of_a_size(machine, fastest):
    modes = [("640x480", 5, 30), *[("1280x720", 5, 10)] * (fastest >= 15), ("1280x720", fastest, fastest)]
    assert chosen_mode(machine, "win32", modes, (1280, 720)) == ("1280x720", fastest)


@pytest.mark.parametrize("rate", [30, 25, 29.97, 60])
@pytest.mark.parametrize("size", ["1280x720", "1920x1080", "640x480"])
def test_a_mac_opens_wide_at_a_rate_that_its_camera_has(machine, size, rate):
    modes = [(size, 1, rate), ("1552x1552", 1, 30)]
    assert chosen_mode(machine, "darwin", modes) == (size, rate)
    assert chosen_mode(machine, "darwin", modes, tuple(map(int, size.split("x")))) == (size, rate)
    assert chosen_mode(machine, "darwin", modes, rate=round(rate)) == (size, rate)


def test_a_mac_takes_an_unusual_size_if_there_is_no_other_but_never_another_than_was_asked(machine):
    assert chosen_mode(machine, "darwin", [("800x600", 1, 15)]) == ("800x600", 15)
    with pytest.raises(FacetrailError, match=r"Front: .*try another size or rate"):
        chosen_mode(machine, "darwin", [("800x600", 1, 15)], (1280, 720))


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

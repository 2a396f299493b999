"""The machine's cameras, through FFmpeg's devices: Video4Linux2, AVFoundation and DirectShow."""

import errno
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import av
import av.logging
from av.container import InputContainer

from facetrail.errors import FacetrailError
from facetrail.video.streams import QUICK_START, public_name


@dataclass(frozen=True)
class Platform:
    device_format: str
    address: str  # a template for FFmpeg's name of a device
    permission: str  # how to allow access


PLATFORMS = {
    "linux": Platform("v4l2", "{}", "run `sudo usermod -aG video $USER` and log in again"),
    "darwin": Platform(
        "avfoundation", "{}:none", "allow your terminal under System Settings > Privacy & Security > Camera"
    ),
    "win32": Platform("dshow", "video={}", "allow desktop apps under Settings > Privacy & security > Camera"),
}
# macOS and Windows refuse a mode that the camera lacks, so the usual ones are tried in turn.
FULL_RATES, LOW_RATES = (30, 29.97, 25, 60, 59.94, 50, 24), (20, 15, 10, 5)
MAC_SIZES = ((1280, 720), (1920, 1080), (640, 480))  # left to itself, FFmpeg takes the last mode, which may be square


@dataclass(frozen=True)
class Camera:
    device: str
    description: str


def this_platform() -> Platform:
    return PLATFORMS.get(sys.platform, PLATFORMS["linux"])


def list_cameras() -> list[Camera]:
    """The default one first."""
    try:
        devices = av.enumerate_input_devices(this_platform().device_format)
    except av.FFmpegError:  # DirectShow's answer if there is no camera, but also if there is no microphone
        return _logged_cameras() if sys.platform == "win32" else []
    if sys.platform == "linux":  # they come in the order of the folder
        devices.sort(key=lambda device: (len(device.name), device.name))
    return [
        Camera(device.name, re.sub(r"\s+\[(uid|serial):.*", "", device.description))  # macOS appends these
        for device in devices
        if "video" in (device.media_types or ["video"]) and not device.description.startswith("Capture screen")
    ]


def _logged_cameras() -> list[Camera]:
    """DirectShow's cameras as FFmpeg prints them, which it does with or without a microphone."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.INFO)
    try:
        with av.logging.Capture() as logs, suppress(av.FFmpegError):  # a listing always ends in an error
            av.open("dummy", format="dshow", options={"list_devices": "true"})
    finally:
        av.logging.set_level(level)
    text = "".join(message for _, _, message in logs)
    listed = re.findall(r'"(.+)" \(([a-z, ]+)\)\s+Alternative name "(.+)"', text)
    return [Camera(device, description) for description, kinds, device in listed if kinds != "audio"]


def find_camera(wanted: str | None) -> Camera:
    """By its number in the list, its device or its description; None is the default one."""
    if wanted and wanted.startswith("/dev/"):
        return Camera(wanted, wanted)
    # Linux lists only the cameras that we may open. Trying another one tells why not.
    cameras = list_cameras() or [Camera(str(path), str(path)) for path in _video_nodes()]
    for number, camera in enumerate(cameras):
        if wanted is None or wanted.casefold() in (
            str(number),
            camera.device.casefold(),
            camera.description.casefold(),
        ):
            return camera
    if wanted is None:
        raise FacetrailError("no camera was found: plug one in, or give a stream's URL or a video file instead")
    raise FacetrailError(f"{public_name(wanted)}: no such camera or file; `facetrail live --list` names the cameras")


def open_camera(camera: Camera, size: tuple[int, int] | None, rate: float | None) -> InputContainer:
    platform = this_platform()
    address = platform.address.format(camera.device)
    *preferred, last = _option_sets(platform, size, rate)
    for options in preferred:
        with suppress(av.FFmpegError):
            return av.open(address, format=platform.device_format, options=options)
    try:
        return av.open(address, format=platform.device_format, options=last)
    except av.FFmpegError as error:
        raise FacetrailError(f"{camera.description}: {_remedy(error, asked=bool(size or rate))}") from error


def _option_sets(platform: Platform, size: tuple[int, int] | None, rate: float | None) -> list[dict[str, str]]:
    """What to try, in order."""

    def mode(size: tuple[int, int] | None, rate: float | None, **others: str) -> dict[str, str]:
        asked = {"video_size": size and f"{size[0]}x{size[1]}", "framerate": rate and f"{rate:g}"}
        return QUICK_START | {name: value for name, value in asked.items() if value} | others

    # Uncompressed, USB 2 carries large frames at only 5 to 10 a second.
    if platform.device_format == "v4l2":
        return [mode(size, rate, input_format="mjpeg"), mode(size, rate)]
    # Whoever asks for 30 means 29.97 too.
    near = rate and [rate, *(each for each in FULL_RATES if 0 < abs(each - rate) < 0.1)]
    if platform.device_format == "dshow":  # given only a size, it takes the first mode, often the uncompressed one
        rates = near or ([*FULL_RATES, *LOW_RATES[:2]] if size else [])
        return [mode(size, each) for each in rates] + [mode(size, None)] * (not rate)
    # AVFoundation takes only a rate that is some mode's highest.
    sizes = [[size]] if size else [MAC_SIZES, [None]]
    return [
        mode(*each, pixel_format="nv12")
        for some_sizes, some_rates in product(sizes, [near] if near else [FULL_RATES, LOW_RATES])
        for each in product(some_sizes, some_rates)
    ]


def _remedy(error: av.FFmpegError, asked: bool) -> str:
    permission = this_platform().permission
    if error.errno in (errno.EACCES, errno.EPERM):
        return f"permission to use the camera is denied: {permission}"
    if error.errno == errno.EBUSY:
        return "the camera is busy: close the other program that is using it"
    if error.errno in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
        return "no such camera; `facetrail live --list` names the cameras"
    # macOS and Windows give one code for every cause.
    mode = "try another size or rate, " if asked else ""
    return f"the camera cannot be opened ({error.strerror}): {mode}close other programs that use it, or {permission}"


def _video_nodes() -> list[Path]:
    nodes = (path for path in Path("/dev").glob("video*") if re.fullmatch(r"video\d+", path.name))
    return sorted(nodes, key=lambda path: (len(path.name), path.name))

"""The machine's cameras, through FFmpeg's devices: Video4Linux2, AVFoundation and DirectShow."""

import errno
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import av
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
    except av.FFmpegError:  # DirectShow's answer when there are none
        return []
    if sys.platform == "linux":  # they come in the order of the folder
        devices.sort(key=lambda device: (len(device.name), device.name))
    return [
        Camera(device.name, device.description)
        for device in devices
        if "video" in (device.media_types or ["video"]) and not device.description.startswith("Capture screen")
    ]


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
    *preferred, plain = _option_sets(platform, size, rate)
    for options in preferred:
        try:
            return av.open(address, format=platform.device_format, options=options)
        except av.FFmpegError:
            continue
    try:
        return av.open(address, format=platform.device_format, options=plain)
    except av.FFmpegError as error:
        raise FacetrailError(f"{camera.description}: {_remedy(error, asked=bool(size or rate))}") from error


def _option_sets(platform: Platform, size: tuple[int, int] | None, rate: float | None) -> list[dict[str, str]]:
    """What to try, in order."""
    options = dict(QUICK_START)
    if size:
        options["video_size"] = f"{size[0]}x{size[1]}"
    if rate:
        options["framerate"] = f"{rate:g}"
    if platform.device_format == "avfoundation":  # its default rate, 29.97, is one that most Macs refuse
        return [{"framerate": "30", "pixel_format": "nv12"} | options]
    if platform.device_format == "v4l2":  # uncompressed, USB 2 carries large frames at only 5 to 10 a second
        return [options | {"input_format": "mjpeg"}, options]
    return [options]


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

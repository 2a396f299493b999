"""Live sources: a camera or a network stream, which reconnect, and a file played at its own pace.

Cameras are opened through FFmpeg's devices: Video4Linux2, AVFoundation and DirectShow.
"""

import errno
import logging
import math
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Protocol

import av
import av.logging
from av.container import InputContainer
from av.format import Flags

from facetrail.errors import FacetrailError
from facetrail.video.decoder import FALLBACK_RATE, frame_rate, video_stream
from facetrail.video.frame import Frame
from facetrail.video.picture import Layout, VideoPicture
from facetrail.video.reader import Clock, Video

RETRY = 10.0  # seconds without a frame after which a camera or a stream is given up
RECONNECT_PAUSE = 0.2
LONGEST_STALL = 5.0  # a connection that is silent for this long, or half the time to retry, is made afresh

log = logging.getLogger("facetrail")

# Frames read while FFmpeg probes a stream would all come late. `fflags=nobuffer` is no cure: it throws them away.
QUICK_START = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0"}
# No "file": a playlist from the network must not read this machine's files.
PROTOCOLS = "tcp,udp,rtp,srtp,tls,http,https,httpproxy,rtmp,rtmps,srt,crypto"
_URL = re.compile(r"(\w+)://")
_PLAIN_URL = re.compile(r"(\w+://)(?:[^/?#]*@)?([\w.\-]+(?::\d+)?|\[[\da-fA-F:]+\](?::\d+)?)(?:[/?#][^@]*)?")


class Source(Protocol):
    name: str  # safe to print and to store
    rate: float  # nominal; known once there is a frame
    patience: float  # seconds to wait for a frame

    @property
    def advice(self) -> str:
        """What to say when the patience runs out."""

    def frames(self, stop: threading.Event) -> Generator[Frame]:
        """Every frame, as it arrives."""


def find_source(
    source: str | int | os.PathLike[str] | None, size: tuple[int, int] | None, rate: float | None, retry: float
) -> Source:
    """A URL, a file, or else a camera. Only a file is opened yet."""
    if not retry > 0:
        raise FacetrailError(f"the time to retry must be more than 0 seconds, not {retry:g}")
    if (rate is not None and not 0 < rate < math.inf) or (size and min(size) < 1):
        raise FacetrailError("a camera's size and rate must be more than 0")
    text = None if source is None else str(source)
    if text and (is_url(text) or os.path.isfile(text)):  # noqa: PTH113, which never raises, whatever the text
        if size or rate:
            raise FacetrailError(f"{public_name(text)}: only a camera can be asked for a size or a rate")
        if not is_url(text):
            return PacedFile(Path(text))
        connect = partial(open_stream, text, retry, min(retry / 2, LONGEST_STALL))
        return Connection(public_name(text), connect, retry, "check that it is being sent, and the address")
    camera = find_camera(text)
    advice = f"check its cable, close other programs that use it, or {this_platform().permission}"
    return Connection(camera.description, partial(open_camera, camera, size, rate), retry, advice, is_camera=True)


class PacedFile:
    patience, advice = math.inf, ""

    def __init__(self, path: Path) -> None:
        self._video = Video(path, threads=2)
        self.name, self.rate = str(path), self._video.rate

    def frames(self, stop: threading.Event) -> Generator[Frame]:
        with self._video as video:
            origin = None
            for frame in video.frames():
                origin = time.monotonic() - frame.time if origin is None else origin
                if stop.wait(origin + frame.time - time.monotonic()):
                    return
                yield frame


class Connection:
    """Numbers, times and the picture's size carry on across reconnections. Time 0 is the first frame's."""

    def __init__(
        self, name: str, connect: Callable[[], InputContainer], retry: float, advice: str, is_camera: bool = False
    ) -> None:
        self.name, self.patience, self.rate = name, retry, FALLBACK_RATE
        self._connect, self._advice, self._is_camera = connect, advice, is_camera
        self._problem: str | None = None
        self._layout: Layout | None = None
        self._count, self._time, self._arrived = 0, 0.0, 0.0

    @property
    def advice(self) -> str:
        return f"{self._problem}; {self._advice}" if self._problem else self._advice

    def frames(self, stop: threading.Event) -> Generator[Frame]:
        while not stop.is_set():
            try:
                with self._connect() as container:
                    yield from self._received(container, stop)
                problem = "the stream ended"
            except av.FFmpegError as error:
                problem = describe(error)
            except ConnectionError as error:
                problem = str(error)
            except FacetrailError:
                if not self._count:  # it has never worked, so waiting will not help
                    raise
                problem = "it cannot be opened again"
            if self._problem is None and not stop.is_set():
                log.warning(f"{self.name}: {problem}; trying again until there is no frame for {self.patience:g} s")
            self._problem = problem
            stop.wait(RECONNECT_PAUSE)

    def _received(self, container: InputContainer, stop: threading.Event) -> Iterator[Frame]:
        stream = video_stream(container, self.name)
        stream.codec_context.thread_type = "SLICE"  # each frame thread would hold a frame back
        self.rate, tick = frame_rate(stream), float(stream.time_base or 0)
        # For MJPEG over HTTP and the like, FFmpeg makes up 25 frames a second, whatever the camera sends.
        unstamped = container.format.flags & Flags.no_timestamps.value
        clock, first_stamp, resumed = Clock(), None, None
        for decoded in self._decoded(container, stream, stop):
            now = time.monotonic()
            if resumed is None:
                resumed = self._time + now - self._arrived if self._count else 0.0
                if self._problem:
                    log.warning(f"{self.name}: connected")
                self._problem = None
            stamp = now if unstamped else None if decoded.pts is None else decoded.pts * tick
            if stamp is not None:
                first_stamp = stamp if first_stamp is None else first_stamp
                stamp -= first_stamp
            self._time, self._arrived = resumed + clock.tick(stamp, 1 / self.rate), now
            self._layout = self._layout.following(decoded, stream) if self._layout else Layout.of(decoded, stream)
            self._count += 1
            yield Frame(self._count - 1, self._time, VideoPicture(decoded, self._layout))

    def _decoded(
        self, container: InputContainer, stream: av.VideoStream, stop: threading.Event
    ) -> Iterator[av.VideoFrame]:
        while not stop.is_set():
            try:
                for packet in container.demux(stream):
                    if stop.is_set():
                        return
                    if packet.size:
                        with suppress(av.FFmpegError):  # a spoilt packet costs a frame, not the connection
                            yield from stream.decode(_owned(packet) if self._is_camera else packet)
            except BlockingIOError:  # AVFoundation's way to say that the next frame is not there yet
                time.sleep(0.001)
            else:
                yield from stream.decode(None)
                return


def _owned(packet: av.Packet) -> av.Packet:
    """A copy. A raw frame would point into the driver's memory, which is gone once the camera closes."""
    copy: av.Packet = av.Packet(packet.size)
    copy.update(bytes(packet))
    copy.pts, copy.dts = packet.pts, packet.dts
    return copy


def is_url(source: str) -> bool:
    return bool(_URL.match(source))


def public_name(source: str) -> str:
    """Only the scheme, host and port of a URL: cameras take passwords before the host, in the path and in the query."""
    if plain := _PLAIN_URL.fullmatch(source):
        return plain[1] + plain[2]
    if url := _URL.match(source):
        return f"{url[0]}..."
    return "the source" if re.search(r"[@=]", source) else source  # perhaps a mistyped URL


def open_stream(url: str, open_timeout: float, read_timeout: float) -> InputContainer:
    """Raises FacetrailError for what waiting will not cure, and ConnectionError otherwise. Neither holds the URL."""
    options = {"protocol_whitelist": PROTOCOLS}
    if url.startswith("rtsp"):
        options |= {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
    # A stream that is joined midway, as over UDP, has to be read until it describes itself.
    options |= QUICK_START if url.startswith(("tcp:", "rtsp")) else {"analyzeduration": "500000"}
    try:
        return av.open(url, options=options, timeout=(open_timeout, read_timeout))
    except av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError:
        problem = "access is denied: check the user name and the password"
    except av.error.HTTPNotFoundError:
        problem = "the server has no such stream: check the URL's path"
    except av.error.ProtocolNotFoundError, av.error.ArgumentError:
        problem = "not a stream's URL; one looks like rtsp://HOST/PATH or tcp://HOST:PORT"
    except av.FFmpegError as error:
        raise ConnectionError(describe(error)) from None
    raise FacetrailError(f"{public_name(url)}: {problem}")


def describe(error: av.FFmpegError) -> str:
    """The cause alone: the error's own text includes the URL."""
    return "no data" if isinstance(error, av.error.ExitError) else str(error.strerror).lower()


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

"""Live sources: a camera or a stream, which reconnect, and a file played at its own pace."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import av
from av.container import InputContainer
from av.format import Flags

from facetrail.errors import FacetrailError
from facetrail.video.cameras import find_camera, open_camera, this_platform
from facetrail.video.clock import Clock
from facetrail.video.decoder import FALLBACK_RATE, frame_rate, video_stream
from facetrail.video.frame import Frame
from facetrail.video.picture import Layout, VideoPicture
from facetrail.video.reader import Video
from facetrail.video.streams import describe, is_url, open_stream, public_name

RETRY = 10.0  # seconds without a frame after which a camera or a stream is given up
RECONNECT_PAUSE = 0.2
LONGEST_STALL = 5.0  # a connection that is silent for this long, or half the time to retry, is made afresh

log = logging.getLogger("facetrail")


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

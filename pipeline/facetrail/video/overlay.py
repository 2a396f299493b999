"""The source with its faces drawn on it: an MP4, or a PNG for a photo."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail.video.drawing import Painter
from facetrail.video.encoder import Encoder, planes_of
from facetrail.video.frame import Frame
from facetrail.video.reader import DamagedVideo, Video
from facetrail.video.sound import Sound

X264 = {"preset": "veryfast", "crf": "21"}
BACKGROUND_RGB, BACKGROUND_YUV = (40, 40, 40), (50, 128, 128)


class OverlayWriter:
    """Writes the frames of `video.frames()`. With `hide_picture`, nothing of the source but its size and timing.

    The overlay of a span starts at the span's start. `path` may have any suffix.
    """

    def __init__(self, path: Path, video: Video, scheme: Scheme, hide_picture: bool = False, threads: int = 0) -> None:
        self._path, self._video, self._hide_picture, self._threads = Path(path), video, hide_picture, threads
        self._painter = Painter(scheme)
        self._open = ExitStack()
        self._encoder: Encoder | None = None
        self._sound: Sound | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or issubclass(kind, DamagedVideo):
            self.close()
        else:
            with suppress(av.FFmpegError, OSError):  # the first error is the one to report
                self._open.close()

    def write(self, frame: Frame) -> None:
        with self._reporting():
            if self._video.is_photo:
                self._write_photo(frame)
                return
            encoder = self._encoder or self._start()
            picture = None if self._hide_picture else frame.picture
            canvas = encoder.copy(picture) if picture else encoder.blank(BACKGROUND_YUV)
            self._painter.draw_yuv(planes_of(canvas), frame.faces)
            time = frame.time - self._video.span[0]
            encoder.encode(canvas, time)
            if self._sound:
                self._sound.write_until(time)

    def close(self) -> None:
        with self._reporting(), self._open:
            encoder, self._encoder = self._encoder, None
            if encoder:
                encoder.finish()
            if encoder and self._sound:
                start, end = self._video.span
                self._sound.write_until(end - start)

    def _start(self) -> Encoder:
        # With the index in front, a browser can play the file before all of it has arrived.
        container = av.open(f"file:{self._path.absolute()}", "w", "mp4", container_options={"movflags": "faststart"})
        self._open.enter_context(container)
        self._encoder = Encoder(container, self._video.size, self._video.rate, X264, self._threads)
        if not self._hide_picture:
            self._sound = Sound(self._video.path, container, self._video.span[0])
            self._open.callback(self._sound.close)
        return self._encoder

    def _write_photo(self, frame: Frame) -> None:
        width, height = self._video.size
        if self._hide_picture or frame.picture is None:
            rgb = np.full((height, width, 3), BACKGROUND_RGB, np.uint8)
        else:
            rgb = frame.picture.rgb()
        self._painter.draw_rgb(rgb, frame.faces)
        # Three times as fast as Pillow at its quickest.
        self._path.write_bytes(cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR, rgb))[1].data)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise FacetrailError(
                f"{self._video.path}: its overlay cannot be written in {self._path.parent}: {error.strerror or error}"
            ) from error

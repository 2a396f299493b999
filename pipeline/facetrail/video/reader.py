"""The one reader: any video or photo as upright frames with their times."""

import math
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Self

import av

from facetrail.errors import FacetrailError
from facetrail.video.clock import Clock, in_order
from facetrail.video.decoder import FALLBACK_RATE, Decoder
from facetrail.video.frame import Frame
from facetrail.video.inputs import MAX_FRAME_PIXELS, MEDIA_SUFFIXES, PHOTO_SUFFIXES, check_file
from facetrail.video.photo import PhotoPicture, is_animated, read_photo
from facetrail.video.picture import Layout, VideoPicture

__all__ = ["MEDIA_SUFFIXES", "PHOTO_SUFFIXES", "DamagedVideo", "Video"]

ROUNDING = 1e-6  # seconds; a frame at exactly `start` is in, and one at exactly `end` is out


class DamagedVideo(FacetrailError):
    """Raised after the last frame that could be read."""


class Video:
    """A local video or photo. Bad input is refused here, before any frame is asked for."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        check_file(self.path)
        self.is_photo = self.path.suffix.lower() in PHOTO_SUFFIXES and not is_animated(self.path)
        self.duration: float | None = None
        self.estimated_frames: int | None = 1  # for progress only: headers are often wrong
        self.rate = FALLBACK_RATE  # nominal, in frames a second
        self.span = (0.0, math.inf)  # the seconds that `frames` was last asked for
        self._decoder: Decoder | None = None
        if self.is_photo:
            self._photo = PhotoPicture(read_photo(self.path))
            self.size = self._photo.size
            return
        decoder, self._unread = self._open()
        self.size, self.rate = self._layout.size, decoder.rate
        if (decoder.container.duration or 0) > 0:
            self.duration = (decoder.container.duration or 0) / av.time_base
        self.estimated_frames = decoder.stream.frames or round((self.duration or 0) * self.rate) or None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._unread = None
        if self._decoder:
            self._decoder.close()
            self._decoder = None

    def frames(self, start: float | None = None, end: float | None = None) -> Iterator[Frame]:
        """The frames from `start` up to `end` seconds, numbered and timed as in the whole file."""
        start, end = self.span = start or 0.0, math.inf if end is None else end
        if not 0 <= start < end:
            raise FacetrailError(f"{self.path}: the start must be 0 or more and before the end, not {start} to {end}")
        if self.is_photo:
            yield Frame(0, 0.0, self._photo)
            return
        frame = None
        for frame in self._from_start():
            if frame.time >= end - ROUNDING:
                self._check(frame, at_end=False)
                return
            if frame.time >= start - ROUNDING:
                yield frame
        assert frame is not None
        self._check(frame, at_end=True)
        if frame.time < start - ROUNDING:
            raise FacetrailError(f"{self.path}: the start, {start:g} s, is after the last frame, at {frame.time:.2f} s")

    def _open(self) -> tuple[Decoder, Iterator[av.VideoFrame] | None]:
        self.close()
        decoder = self._decoder = Decoder(self.path)
        decoded = decoder.frames()
        first = next(decoded, None)
        if first is None:
            self.close()
            raise FacetrailError(
                f"{self.path}: no frame can be decoded: the video is damaged, "
                f"or its picture is over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels"
            )
        self._layout = Layout.of(first, decoder.stream)
        return decoder, chain([first], decoded)

    def _from_start(self) -> Iterator[Frame]:
        decoder, decoded = (self._decoder, self._unread) if self._unread else self._open()
        assert decoder and decoded
        self._unread = None
        clock, layout = Clock(), self._layout
        stamped = ((frame, None if frame.pts is None else decoder.seconds(frame.pts)) for frame in decoded)
        for index, (frame, stamp) in enumerate(in_order(stamped)):
            layout = layout.following(frame, decoder.stream)
            time = clock.tick(stamp, decoder.duration(frame))
            if decoder.lost_after is None or index < decoder.lost_after:
                self._last_sound = index, time
            yield Frame(index, time, VideoPicture(frame, layout))

    def _check(self, last: Frame, at_end: bool) -> None:
        assert self._decoder
        if at_end and self._decoder.cut_short:
            raise DamagedVideo(f"{self.path}: the file is cut short after frame {last.index}, at {last.time:.2f} s")
        if self._decoder.lost_after is not None and self._decoder.lost_after <= last.index + at_end:
            index, time = self._last_sound
            raise DamagedVideo(f"{self.path}: damaged near frame {index}, at {time:.2f} s; frames are missing there")

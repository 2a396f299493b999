"""The one reader: any video or photo as upright frames with their times."""

import math
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Self

import av

from facetrail.errors import FacetrailError
from facetrail.video.clock import timed
from facetrail.video.decoder import FALLBACK_RATE, Decoder
from facetrail.video.frame import Frame
from facetrail.video.index import KeyFrame, index_packets
from facetrail.video.inputs import MAX_FRAME_PIXELS, MEDIA_SUFFIXES, PHOTO_SUFFIXES, check_file
from facetrail.video.photo import PhotoPicture, is_animated
from facetrail.video.picture import Layout, VideoPicture

__all__ = ["MEDIA_SUFFIXES", "PHOTO_SUFFIXES", "DamagedVideo", "Video"]

ROUNDING = 1e-6  # seconds; a frame at exactly `start` is in, and one at exactly `end` is out
WORTH_SEEKING = 2.0  # seconds; decoding up to an earlier start is quicker than indexing
SAME_DAMAGE = 10  # frames within which spoilt ones count as one place
MAX_PLACES = 10  # that a message names


class DamagedVideo(FacetrailError):
    """Raised after the last frame that could be read."""


class Video:
    """A local video or photo. Bad input is refused here, before any frame is asked for.

    `threads` is the number of decoding threads; 0 chooses by the number of cores.
    """

    def __init__(self, path: str | os.PathLike[str], threads: int = 0) -> None:
        self.path, self._threads = Path(path), threads
        check_file(self.path)
        self.is_photo = self.path.suffix.lower() in PHOTO_SUFFIXES and not is_animated(self.path)
        self.duration: float | None = None
        self.estimated_frames: int | None = 1  # for progress only: headers are often wrong
        self.rate = FALLBACK_RATE  # nominal, in frames a second
        self.span = (0.0, math.inf)  # the seconds that `frames` was last asked for
        self._decoder: Decoder | None = None
        self._unread: Iterator[av.VideoFrame] | None = None
        if self.is_photo:
            self._photo = PhotoPicture(self.path)
            self.size = self._photo.size
            return
        decoder = self._reopen()
        decoded = decoder.frames()
        if (first := next(decoded, None)) is None:
            self.close()
            raise FacetrailError(
                f"{self.path}: no frame can be decoded: the video is damaged, "
                f"or its picture is over the limit of {MAX_FRAME_PIXELS // 10**6} megapixels"
            )
        self._unread = chain([first], decoded)
        self._layout = Layout.of(first, decoder.stream)
        self.size, self.rate = self._layout.size, decoder.rate
        self.duration = max(decoder.container.duration or 0, 0) / av.time_base or None
        self.estimated_frames = decoder.stream.frames or round((self.duration or 0) * self.rate) or None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()
        self._decoder = self._unread = None

    def frames(self, start: float | None = None, end: float | None = None) -> Iterator[Frame]:
        """The frames from `start` up to `end` seconds, numbered and timed as in the whole file."""
        start, end = self.span = start or 0.0, math.inf if end is None else end
        if not 0 <= start < end:
            raise FacetrailError(f"{self.path}: the start must be 0 or more and before the end, not {start} to {end}")
        if self.is_photo:
            yield Frame(0, 0.0, self._photo)
            return
        key = None
        if start > WORTH_SEEKING and (index := index_packets(self.path, until=start)):
            key = index.key_before(int(index.times.searchsorted(start - ROUNDING)))
        for frame in self.frames_from(key, end):
            if frame.time >= start - ROUNDING:
                yield frame
        if self._last_time < start - ROUNDING:
            raise FacetrailError(
                f"{self.path}: the start, {start:g} s, is after the last frame, at {self._last_time:.2f} s"
            )

    def frames_from(self, key: KeyFrame | None, end: float = math.inf) -> Iterator[Frame]:
        """The frames from a key frame on; from the first frame if there is none, or the file cannot find it."""
        decoder, decoded, first_index = self._position(key)
        layout = self._layout
        stamped = (
            (frame, None if frame.pts is None else decoder.seconds(frame.pts), decoder.duration(frame))
            for frame in decoded
        )
        places: list[str] = []
        problems, last_damaged = [], -math.inf
        for count, (frame, time) in enumerate(timed(stamped)):
            index, self._last_time = first_index + count, time
            if time >= end - ROUNDING:
                break
            if count in decoder.damaged:
                if index - last_damaged > SAME_DAMAGE:
                    places.append(f"frame {index}, at {time:.2f} s")
                last_damaged = index
            layout = layout.following(frame, decoder.stream)
            yield Frame(index, time, VideoPicture(frame, layout))
        else:
            if decoder.is_cut_short():
                problems.append(f"the file is cut short after frame {index}, at {time:.2f} s")
                places = places[:-1] if places and places[-1].startswith(f"frame {index},") else places
        if decoder.has_other_video:
            problems.append(
                f"a recording with another video stream is joined to it, and only {index + 1} frames, "
                f"up to {time:.2f} s, were read; track the recordings separately"
            )
        if places:
            more = f", and in {len(places) - MAX_PLACES} more places" * (len(places) > MAX_PLACES)
            doubt = ", and later times may be wrong" * decoder.loses_time
            named = ", and near ".join(places[:MAX_PLACES])
            problems.insert(0, f"damaged near {named}{more}; frames are missing or spoilt there{doubt}")
        if problems:
            raise DamagedVideo(f"{self.path}: {'; '.join(problems)}")

    def _position(self, key: KeyFrame | None) -> tuple[Decoder, Iterator[av.VideoFrame], int]:
        unread, self._unread = self._unread, None
        if key and key.index:
            decoder = self._decoder or self._reopen()
            if decoded := decoder.frames_from(key.pts):
                return decoder, decoded, key.index
        elif unread and self._decoder:
            return self._decoder, unread, 0
        decoder = self._reopen()
        return decoder, decoder.frames(), 0

    def _reopen(self) -> Decoder:
        self.close()
        self._decoder = Decoder(self.path, self._threads)
        return self._decoder

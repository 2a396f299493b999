"""Any frame of a video by its number, for scrubbing and labelling."""

import os
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np

from facetrail.video.decoder import FrameIndex, KeyFrame, index_packets
from facetrail.video.frame import Frame
from facetrail.video.picture import VideoPicture
from facetrail.video.reader import DamagedVideo, Video

RECENT_PIXELS = 32 * 1920 * 1080  # frames kept so that stepping back need not decode from a key frame each time


class FrameSeeker:
    """`seeker[n]` is exactly the frame that `Video.frames` numbers n. Any thread may ask.

    Most MP4, MOV, MKV and TS files open at once; others are decoded once to count their frames.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._video = video = Video(path)
        self.size = video.size
        self._checksums: list[int] = []
        self._index = (None if video.is_photo else index_packets(video.path)) or self._index_frames()
        self.times = self._index.times
        self._recent: deque[Frame] = deque(maxlen=max(1, RECENT_PIXELS // (self.size[0] * self.size[1])))
        self._coming: Iterator[Frame] = iter(())
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._recent.clear()
            self._video.close()

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: int) -> Frame:
        index = range(len(self))[index]
        if self._video.is_photo:
            return next(self._video.frames())
        with self._lock:
            key = self._index.key_before(index)
            if not self._recent or index < self._recent[0].index or (key and key.index > self._recent[-1].index + 1):
                self._restart(key)
            frame = self._advance(index)
            if frame is None:  # the file's timestamps misled the seek
                self._restart(None)
                frame = self._advance(index)
            if frame is None:
                raise DamagedVideo(f"{self._video.path}: frame {index} cannot be read: the file is damaged there")
            return replace(frame, time=float(self.times[index]))

    def _restart(self, key: KeyFrame | None) -> None:
        self._recent.clear()
        self._coming = self._video.frames_from(key)

    def _advance(self, index: int) -> Frame | None:
        """Decode up to a frame, and return it if it is the one that the index lists."""
        with suppress(DamagedVideo, StopIteration):
            while not self._recent or self._recent[-1].index < index:
                self._recent.append(next(self._coming))
            frame = self._recent[index - self._recent[0].index]
            if _checksum(frame) == self._checksums[index] if self._checksums else frame.time == self.times[index]:
                return frame
        return None

    def _index_frames(self) -> FrameIndex:
        times, keys = [], []
        with suppress(DamagedVideo):
            for frame in self._video.frames():
                times.append(frame.time)
                self._checksums.append(_checksum(frame))
                decoded = frame.picture.decoded if isinstance(frame.picture, VideoPicture) else None
                if decoded and decoded.key_frame and decoded.pts is not None:
                    keys.append(KeyFrame(frame.index, decoded.pts))
        return FrameIndex(np.array(times), keys)


def _checksum(frame: Frame) -> int:
    assert frame.picture
    return zlib.crc32(frame.picture.luma()[::8].tobytes())

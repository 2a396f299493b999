"""The one reader: any video or photo as upright frames, with times that always advance."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Self

import av

from facetrail.errors import FacetrailError
from facetrail.video.decoder import FALLBACK_RATE, Decoder, KeyFrame, index_packets
from facetrail.video.frame import Frame
from facetrail.video.inputs import MAX_FRAME_PIXELS, PHOTO_SUFFIXES, check_file
from facetrail.video.photo import PhotoPicture, is_animated
from facetrail.video.picture import Layout, VideoPicture

ROUNDING = 1e-6  # seconds; a frame at exactly `start` is in, and one at exactly `end` is out
WORTH_SEEKING = 2.0  # seconds; decoding up to an earlier start is quicker than indexing
SAME_DAMAGE = 10  # frames within which spoilt ones count as one place
MAX_PLACES = 10  # that a message names

LOOK_AHEAD = 4  # frames; enough to sort the stamps of B-frames that were stamped in decoding order
NEAR = 1.0  # seconds within which stamps count as shuffled, not as broken
CATCH_UP = 0.001  # seconds between frames while made-up times are ahead of the file's
LONGEST_PAUSE = 4 * 3600.0  # seconds; a longer jump is a broken clock, and more than an MP4's frame can last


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
        self.overlay_suffix = ".overlay.png" if self.is_photo else ".overlay.mp4"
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
        damaged: list[tuple[int, float]] = []
        index, time, is_cut_short = first_index, 0.0, False
        for count, (frame, time) in enumerate(timed(stamped)):
            index, self._last_time = first_index + count, time
            if time >= end - ROUNDING:
                break
            if count in decoder.damaged:
                damaged.append((index, time))
            layout = layout.following(frame, decoder.stream)
            yield Frame(index, time, VideoPicture(frame, layout))
        else:
            is_cut_short = decoder.is_cut_short()
        if problems := _problems(decoder, damaged, (index, time), is_cut_short):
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


def _problems(
    decoder: Decoder, damaged: list[tuple[int, float]], last: tuple[int, float], is_cut_short: bool
) -> list[str]:
    """What is wrong with a file, given the number and time of its damaged frames and of the last that was read."""
    places = [
        f"frame {index}, at {time:.2f} s"
        for (before, _), (index, time) in pairwise([(-math.inf, 0.0), *damaged])
        if index - before > SAME_DAMAGE and not (is_cut_short and index == last[0])
    ]
    problems = []
    if places:
        more = f", and in {len(places) - MAX_PLACES} more places" * (len(places) > MAX_PLACES)
        doubt = ", and later times may be wrong" * decoder.loses_time
        named = ", and near ".join(places[:MAX_PLACES])
        problems.append(f"damaged near {named}{more}; frames are missing or spoilt there{doubt}")
    if is_cut_short:
        problems.append(f"the file is cut short after frame {last[0]}, at {last[1]:.2f} s")
    if decoder.has_other_video:
        problems.append(
            f"a recording with another video stream is joined to it, and only {last[0] + 1} frames, "
            f"up to {last[1]:.2f} s, were read; track the recordings separately"
        )
    return problems


class Clock:
    """Timestamps may be missing, repeated or out of order.

    A frame gets its stamp if that is usable, and otherwise the time one frame's duration after the last.
    """

    def __init__(self) -> None:
        self._time: float | None = None
        self._stamp: float | None = None
        self._duration = 0.0
        self._offset = 0.0

    def tick(self, stamp: float | None, duration: float, room: float = math.inf) -> float:
        """`room` is the longest step that leaves the coming frames their own stamps."""
        if self._time is None:
            time = max(stamp or 0.0, 0.0)
        elif stamp is None or stamp == self._stamp:
            time = self._time + min(self._duration, room)
        elif self._stamp is not None and not 0 < stamp - self._stamp <= LONGEST_PAUSE:
            # The stamps start again, as in joined recordings.
            time = self._time + self._duration
            self._offset = time - stamp
        elif (time := stamp + self._offset) < self._time + 1e-5:
            time = self._time + CATCH_UP  # whole durations would keep the lead for good, and lose the sound
        self._time, self._duration = time, duration
        if stamp is not None:
            self._stamp = stamp
        return time


def timed[T](stamped: Iterable[tuple[T, float | None, float]]) -> Iterator[tuple[T, float]]:
    """Each item, given with its stamp and duration, with its time. Looking ahead mends more than a `Clock` can."""
    clock = Clock()
    items: deque[tuple[T, float]] = deque()
    stamps: deque[float | None] = deque()
    previous, repeats = -math.inf, 0

    def take() -> tuple[T, float]:
        nonlocal previous, repeats
        stamp, room = _next_stamp(stamps, previous), math.inf
        if stamp is not None and stamp != previous:
            previous, repeats = stamp, 0
        else:
            repeats += 1
            for position, later in enumerate(stamps, 1):
                if later is not None and later > previous:
                    room = (later - previous) / (repeats + position)
                    break
        item, duration = items.popleft()
        return item, clock.tick(stamp, duration, room)

    for item, stamp, duration in stamped:
        items.append((item, duration))
        stamps.append(stamp)
        if len(items) > LOOK_AHEAD:
            yield take()
    while items:
        yield take()


def _next_stamp(stamps: deque[float | None], previous: float) -> float | None:
    """Take the first stamp, or swap it for an earlier one just behind it. A lone wild one counts as missing."""
    stamp = stamps.popleft()
    if stamp is None:
        return None
    following = stamps[0] if stamps else None
    if following is not None and following > previous and not previous <= stamp <= following + NEAR:
        return None
    for position in range(len(stamps)):
        later = stamps[position]
        if later is not None and max(previous, stamp - NEAR) < later < stamp:
            stamp, stamps[position] = later, stamp
    return stamp

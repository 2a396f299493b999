"""Pictures into an H.264 stream, each at its own time: for overlays, and for recordings of live frames."""

import os
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from facetrail.model.face import Image
from facetrail.video.decoder import MAX_THREADS
from facetrail.video.frame import Picture
from facetrail.video.picture import BLACK, VideoPicture, has_usual_matrix, plane_view

TICKS = 120_000  # a second; frames of 24, 25, 30, 50, 60 and their NTSC kin all last a whole number
BT601 = 6  # AVCOL_SPC_SMPTE170M

# Nothing is held back: not by the encoder, nor for more than a fifth of a second by the container.
RECORDING_X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18", "g": "60"}
RECORDING_MATROSKA = {"cluster_time_limit": "200", "flush_packets": "1"}


class Encoder:
    """8-bit 4:2:0, which every player shows. That needs even sides, so an odd one gains a row or a column."""

    def __init__(
        self, container: OutputContainer, size: tuple[int, int], rate: float, options: dict[str, str], threads: int = 0
    ) -> None:
        self._container = container
        self.stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        context = self.stream.codec_context
        self._size = context.width, context.height = size[0] + size[0] % 2, size[1] + size[1] % 2
        self.stream.time_base = context.time_base = Fraction(1, TICKS)
        # With B-frames at an uneven rate, an MP4's duration comes out wrong and players drop its last frames.
        context.max_b_frames = 0
        context.thread_type = "AUTO"
        context.thread_count = threads or min(MAX_THREADS, (os.process_cpu_count() or 1) + 1)
        self._pts = -1
        self._duration = round(TICKS / rate)

    def copy(self, picture: Picture) -> av.VideoFrame:
        """A frame for `encode` that is the caller's to draw on."""
        if not isinstance(picture, VideoPicture):
            picture = VideoPicture.of_rgb(picture.rgb())
        if not self.stream.codec_context.is_open:
            self._take_colours(picture)
        frame = av.VideoFrame(*self._size)
        for plane, source in zip(planes_of(frame), picture.yuv(), strict=True):
            height, width = source.shape
            plane[:height, :width] = source
            plane[:height, width:] = source[:, -1:]
            plane[height:] = plane[height - 1]
        return frame

    def blank(self, colour: Sequence[int] = BLACK) -> av.VideoFrame:
        frame = av.VideoFrame(*self._size)
        for plane, value in zip(planes_of(frame), colour, strict=True):
            plane[:] = np.uint8(value)
        return frame

    def encode(self, frame: av.VideoFrame, time: float) -> None:
        frame.pts = self._pts = max(round(time * TICKS), self._pts + 1)
        frame.time_base = Fraction(1, TICKS)
        self._mux(self.stream.encode(frame))

    def finish(self) -> None:
        self._mux(self.stream.encode(None))

    def _mux(self, packets: Sequence[av.Packet]) -> None:
        for packet in packets:
            packet.duration = self._duration  # only the last frame's counts: the others last until the next
            self._container.mux(packet)

    def _take_colours(self, picture: VideoPicture) -> None:
        """Pixel values pass through unchanged, so the tags that say what they mean (BT.709, HDR) must too."""
        source, context = picture.decoded, self.stream.codec_context
        context.color_range = ColorRange.MPEG
        context.colorspace = source.colorspace if has_usual_matrix(source) else BT601
        context.color_primaries, context.color_trc = source.color_primaries, source.color_trc


def planes_of(frame: av.VideoFrame) -> list[Image]:
    return [plane_view(frame, index) for index in range(3)]


class Recorder:
    """A Matroska file that is readable up to the moment of a crash, timed to the millisecond. Failures are OSErrors."""

    def __init__(self, path: Path, size: tuple[int, int], rate: float) -> None:
        self._container = av.open(f"file:{path.absolute()}", "w", "matroska", container_options=RECORDING_MATROSKA)
        self._encoder = Encoder(self._container, size, rate, RECORDING_X264, threads=1)

    def write(self, picture: Picture, time: float) -> None:
        self._encoder.encode(self._encoder.copy(picture), time)

    def close(self) -> None:
        with self._container:
            self._encoder.finish()

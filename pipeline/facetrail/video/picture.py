"""A decoded frame as a player shows it."""

import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, cached_property

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange, VideoReformatter

from facetrail.model.face import Image

BLACK = (16, 128, 128)  # Y, U, V
BOTTOM_FIELD_FIRST = (3, 5)  # AV_FIELD_BB and AV_FIELD_BT
FULL_TO_LIMITED = [(219 / 255, 16.0), *[(224 / 255, 128 - 128 * 224 / 255)] * 2]  # gain and offset of Y, U, V
YUV_MATRICES = {1, 2, 4, 5, 6, 7, 9}  # AVColorSpace: BT.709, unstated, BT.601 and its kin, BT.2020


@dataclass(frozen=True)
class Layout:
    """How stored pixels become shown ones: transposed, flipped, scaled to `fitted`, then centred in `size`."""

    transposed: bool
    flip_x: bool
    flip_y: bool
    first_field: int  # the top row of the earlier field, for interlaced frames
    stored: tuple[int, int]
    fitted: tuple[int, int]
    size: tuple[int, int]

    @classmethod
    def of(cls, frame: av.VideoFrame, stream: av.VideoStream) -> Layout:
        """The layout of a stream's first frame."""
        # `frame.rotation` is wrong for mirrored video, and `frame.side_data` ties the frame into a reference cycle.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        transposed = abs(b) > abs(a)  # a stored x, y is shown at a x + c y, b x + d y
        flip_x, flip_y = (c < 0, b < 0) if transposed else (a < 0, d < 0)
        size = _shown_size(frame, stream.sample_aspect_ratio, transposed)
        first_field = int(stream.codec_context.field_order in BOTTOM_FIELD_FIRST)
        return cls(transposed, flip_x, flip_y, first_field, (frame.width, frame.height), size, size)

    @cached_property
    def is_plain(self) -> bool:
        return self.stored == self.fitted == self.size and not (self.transposed or self.flip_x or self.flip_y)

    def following(self, frame: av.VideoFrame, stream: av.VideoStream) -> Layout:
        """The layout of a later frame. One of another size is fitted into the first, as in a player's window."""
        if (frame.width, frame.height) == self.stored:
            return self
        aspect = stream.codec_context.sample_aspect_ratio or stream.sample_aspect_ratio
        width, height = _shown_size(frame, aspect, self.transposed)
        scale = min(self.size[0] / width, self.size[1] / height)
        fitted = max(1, round(width * scale)), max(1, round(height * scale))
        return replace(self, stored=(frame.width, frame.height), fitted=fitted)


@dataclass(frozen=True, eq=False)
class VideoPicture:
    """The `Picture` of a decoded frame."""

    decoded: av.VideoFrame
    layout: Layout

    @classmethod
    def of_rgb(cls, rgb: Image) -> VideoPicture:
        size = rgb.shape[1], rgb.shape[0]
        return cls(av.VideoFrame.from_ndarray(rgb), Layout(False, False, False, 0, size, size, size))

    @property
    def size(self) -> tuple[int, int]:
        return self.layout.size

    def luma(self) -> Image:
        frame = self.decoded
        if bits := _luma_plane_bits(frame.format.name):
            stored = _plane_in_8_bits(frame, 0, bits)
        else:
            stored = plane_view(_converter.convert(frame, "gray"), 0)
        luma = self._shown(stored, BLACK[0])
        luma.flags.writeable = False  # the decoder predicts later frames from this memory
        return luma

    def rgb(self) -> Image:
        stored = np.asarray(_converter.convert(self.decoded, "rgb24").to_ndarray(), np.uint8)
        return np.require(self._shown(stored, 0), requirements=["C", "OWNDATA", "WRITEABLE"])

    def yuv(self) -> list[Image]:
        """Y, U and V in limited range, the last two at half size; possibly views of the decoder's memory."""
        frame = self.decoded
        bits = _luma_plane_bits(frame.format.name)
        if not bits or len(frame.planes) < 3:
            frame, bits = _converter.convert(frame, "yuv420p", ColorRange.MPEG), 8
        is_full = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
        ranges = FULL_TO_LIMITED if is_full else [(1.0, 0.0)] * 3
        return [
            self._shown(_plane_in_8_bits(frame, plane, bits, *ranges[plane]), BLACK[plane], halved=plane > 0)
            for plane in range(3)
        ]

    def _shown(self, pixels: Image, black: int, *, halved: bool = False) -> Image:
        layout = self.layout
        if layout.is_plain and not self.decoded.interlaced_frame and not halved:
            return pixels
        (width, height), (full_width, full_height) = (
            ((w + halved) >> halved, (h + halved) >> halved) for w, h in (layout.fitted, layout.size)
        )
        columns, rows = (height, width) if layout.transposed else (width, height)
        if self.decoded.interlaced_frame and len(pixels) >= 4:
            field = pixels[layout.first_field :: 2]
            pixels = _deinterlaced(_resized(field, columns, len(field)), layout.first_field, len(pixels))
        pixels = _resized(pixels, columns, rows)
        # OpenCV turns a whole plane faster than the tracker could gather one face from a turned view.
        if layout.transposed:
            pixels = np.asarray(cv2.transpose(pixels), np.uint8)
        if layout.flip_x:
            pixels = np.asarray(cv2.flip(pixels, 1, pixels if layout.transposed else None), np.uint8)
        if layout.flip_y:
            pixels = pixels[::-1]
        if layout.fitted != layout.size:
            left, top = (full_width - width) // 2, (full_height - height) // 2
            window = np.full((full_height, full_width, *pixels.shape[2:]), black, np.uint8)
            window[top : top + height, left : left + width] = pixels
            return window
        return pixels


def has_usual_matrix(frame: av.VideoFrame) -> bool:
    """Whether it is YUV of a kind that FFmpeg converts and players show. The rest is treated as BT.601."""
    return frame.colorspace in YUV_MATRICES and not (frame.format.is_rgb or frame.format.has_palette)


def plane_view(frame: av.VideoFrame, index: int, dtype: type = np.uint8) -> np.ndarray:
    """One plane of a frame, without a copy."""
    plane = frame.planes[index]
    strides = abs(plane.line_size), np.dtype(dtype).itemsize
    rows: np.ndarray = np.ndarray((plane.height, plane.width), dtype, memoryview(plane), strides=strides)
    return rows[::-1] if plane.line_size < 0 else rows


def _shown_size(frame: av.VideoFrame, pixel_aspect: av.AVRational, transposed: bool) -> tuple[int, int]:
    stretch = float(pixel_aspect or 1)
    width = max(1, round(frame.width * stretch)) if 1 / 8 <= stretch <= 8 else frame.width  # else a broken header
    return (frame.height, width) if transposed else (width, frame.height)


@cache
def _luma_plane_bits(pixel_format: str) -> int:
    """The depth of a format whose first plane holds luma alone, in the low bits; otherwise 0."""
    if pixel_format.startswith(("yuv", "gray", "nv12", "nv21")) and not pixel_format.endswith("be"):
        bits = av.VideoFormat(pixel_format).components[0].bits
        return bits if bits <= 16 and "f" not in pixel_format and "msb" not in pixel_format else 0
    return 0


def _plane_in_8_bits(frame: av.VideoFrame, index: int, bits: int, gain: float = 1.0, offset: float = 0.0) -> Image:
    plane = plane_view(frame, index, np.uint8 if bits == 8 else np.uint16)
    if bits == 8 and gain == 1:
        return plane
    return np.asarray(cv2.convertScaleAbs(plane, alpha=gain * 2.0 ** (8 - bits), beta=offset), np.uint8)


def _resized(pixels: Image, width: int, height: int) -> Image:
    if pixels.shape[:2] == (height, width):
        return pixels
    interpolation = cv2.INTER_AREA if pixels.shape[1] >= 2 * width else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=interpolation), np.uint8)


def _deinterlaced(field: Image, first_row: int, height: int) -> Image:
    """The field that was filmed at the frame's time, with the other rows filled in from it."""
    whole = np.empty((height, *field.shape[1:]), np.uint8)
    whole[0], whole[-1] = field[0], field[-1]
    whole[first_row::2] = field
    cv2.addWeighted(field[:-1], 0.5, field[1:], 0.5, 0, whole[first_row + 1 :: 2][: len(field) - 1])
    return whole


class _Converter(threading.local):
    """Setting up a conversion can cost more than doing it, so each thread keeps one for each target."""

    def __init__(self) -> None:
        self._reformatters: dict[str, VideoReformatter] = defaultdict(VideoReformatter)

    def convert(self, frame: av.VideoFrame, pixel_format: str, color_range: int | None = None) -> av.VideoFrame:
        matrix = None if has_usual_matrix(frame) else "ITU601"
        return self._reformatters[pixel_format].reformat(
            frame,
            format=pixel_format,
            src_colorspace=matrix,
            dst_colorspace=matrix,
            src_color_range=frame.color_range,
            dst_color_range=color_range,
            threads=1,
        )


_converter = _Converter()

"""A decoded frame as a player shows it."""

import struct
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, cached_property

import av
import cv2
import numpy as np
from av.filter import Graph
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange, VideoReformatter

from facetrail.model.face import Image

BLACK = (16, 128, 128)  # Y, U, V
FIRST_FIELD = {2: 0, 3: 1, 4: 0, 5: 1}  # by AVFieldOrder: TT, BB, TB, BT
NO_CROP = (0, 0, 0, 0)
FULL_TO_LIMITED = [(219 / 255, 16.0), *[(224 / 255, 128 - 128 * 224 / 255)] * 2]  # gain and offset of Y, U, V
YUV_MATRICES = {1, 2, 4, 5, 6, 7, 9}  # AVColorSpace: BT.709, unstated, BT.601 and its kin, BT.2020


@dataclass(frozen=True)
class Layout:
    """How stored pixels become shown ones: cropped, transposed, flipped, scaled to `fitted`, then centred in `size`."""

    transposed: bool
    flip_x: bool
    flip_y: bool
    first_field: int  # the top row of the earlier field, for interlaced frames
    stored: tuple[int, int]
    fitted: tuple[int, int]
    size: tuple[int, int]
    crop: tuple[int, ...] = NO_CROP  # the container's, in stored pixels: top, bottom, left, right
    grey_bits: int = 0  # those that the first frame uses, if it is 16-bit grey

    @classmethod
    def of(cls, frame: av.VideoFrame, stream: av.VideoStream) -> Layout:
        """The layout of a stream's first frame."""
        # `frame.rotation` is wrong for mirrored video, and `frame.side_data` ties the frame into a reference cycle.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        transposed = abs(b) > abs(a)  # a stored x, y is shown at a x + c y, b x + d y
        flip_x, flip_y = (c < 0, b < 0) if transposed else (a < 0, d < 0)
        crop = _crop(frame, stream)
        size = _shown_size(frame, crop, stream.sample_aspect_ratio, transposed)
        first_field = (_first_field(frame, stream) + crop[0]) % 2
        bits = _bits_in_use(_deep_grey(frame)) if frame.format.name.startswith("gray16") else 0
        return cls(transposed, flip_x, flip_y, first_field, (frame.width, frame.height), size, size, crop, bits)

    @cached_property
    def is_plain(self) -> bool:
        changed = self.transposed or self.flip_x or self.flip_y or any(self.crop)
        return self.stored == self.fitted == self.size and not changed

    def following(self, frame: av.VideoFrame, stream: av.VideoStream) -> Layout:
        """The layout of a later frame. One of another size is fitted into the first, as in a player's window."""
        if (frame.width, frame.height) == self.stored:
            return self
        aspect = stream.codec_context.sample_aspect_ratio or stream.sample_aspect_ratio
        width, height = _shown_size(frame, NO_CROP, aspect, self.transposed)
        scale = min(self.size[0] / width, self.size[1] / height)
        fitted = max(1, round(width * scale)), max(1, round(height * scale))
        return replace(self, stored=(frame.width, frame.height), fitted=fitted, crop=NO_CROP)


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
        frame = self._full_range()
        if bits := _luma_plane_bits(frame.format.name):
            stored = _plane_in_8_bits(frame, 0, bits)
        else:
            stored = plane_view(_converter.convert(frame, "gray"), 0)
        luma = self._shown(stored, BLACK[0])
        luma.flags.writeable = False  # the decoder predicts later frames from this memory
        return luma

    def rgb(self) -> Image:
        stored = np.asarray(_converter.convert(self._full_range(), "rgb24").to_ndarray(), np.uint8)
        return np.require(self._shown(stored, 0), requirements=["C", "OWNDATA", "WRITEABLE"])

    def yuv(self) -> list[Image]:
        """Y, U and V in limited range, the last two at half size; possibly views of the decoder's memory."""
        frame = self._full_range()
        bits = _luma_plane_bits(frame.format.name)
        if not bits or len(frame.planes) < 3:
            frame, bits = _converter.convert(frame, "yuv420p", ColorRange.MPEG), 8
        is_full = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
        ranges = FULL_TO_LIMITED if is_full else [(1.0, 0.0)] * 3
        return [
            self._shown(_plane_in_8_bits(frame, plane, bits, *ranges[plane]), BLACK[plane], halved=plane > 0)
            for plane in range(3)
        ]

    def _full_range(self) -> av.VideoFrame:
        """Scientific cameras put 10 to 14 bits in 16-bit grey, which would look black."""
        if not 0 < self.layout.grey_bits < 16:
            return self.decoded
        values = _deep_grey(self.decoded)
        # No frame's scale depends on the ones before it, so a frame that is sought has the same pixels.
        bits = max(self.layout.grey_bits, _bits_in_use(values))
        grey = av.VideoFrame.from_ndarray(
            np.asarray(cv2.convertScaleAbs(values, alpha=2.0 ** (8 - bits)), np.uint8), "gray"
        )
        grey.color_range = ColorRange.JPEG
        return grey

    def _shown(self, pixels: Image, black: int, *, halved: bool = False) -> Image:
        layout = self.layout
        if layout.is_plain and not self.decoded.interlaced_frame and not halved:
            return pixels
        if any(layout.crop):
            down, across = (round(whole / part) for whole, part in zip(layout.stored[::-1], pixels.shape, strict=False))
            top, bottom, left, right = layout.crop
            pixels = pixels[
                top // down : len(pixels) - bottom // down, left // across : pixels.shape[1] - right // across
            ]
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


def _crop(frame: av.VideoFrame, stream: av.VideoStream) -> tuple[int, ...]:
    """A MOV's clean aperture or a Matroska file's crop, which players apply and the decoder does not."""
    stated = stream.codec_context.coded_side_data.get("frame_cropping")
    top, bottom, left, right = crop = struct.unpack("<4I", stated) if stated else NO_CROP
    return crop if top + bottom < frame.height and left + right < frame.width else NO_CROP


def _first_field(frame: av.VideoFrame, stream: av.VideoStream) -> int:
    order = stream.codec_context.field_order
    if order in FIRST_FIELD or not frame.interlaced_frame or frame.height % 2:
        return FIRST_FIELD.get(order, 0)
    # In DV and others only the frame says. PyAV hides that flag, but this filter's first field starts at its row.
    graph = Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=stream.time_base)
    graph.link_nodes(source, graph.add("separatefields"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    graph.vpush(None)
    return int(graph.vpull().planes[0].buffer_ptr != frame.planes[0].buffer_ptr)


def _deep_grey(frame: av.VideoFrame) -> np.ndarray:
    return plane_view(_converter.convert(frame, "gray16le"), 0, np.uint16)


def _bits_in_use(values: np.ndarray) -> int:
    """Rounded up to a sensor's 8, 10, 12, 14 or 16, so that the brightness seldom changes between frames."""
    bits = int(values.max()).bit_length()
    return max(8, bits + bits % 2)


def _shown_size(
    frame: av.VideoFrame, crop: tuple[int, ...], pixel_aspect: av.AVRational, transposed: bool
) -> tuple[int, int]:
    width, height, stretch = frame.width - sum(crop[2:]), frame.height - sum(crop[:2]), float(pixel_aspect or 1)
    width = max(1, round(width * stretch)) if 1 / 8 <= stretch <= 8 else width  # else a broken header
    return (height, width) if transposed else (width, height)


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

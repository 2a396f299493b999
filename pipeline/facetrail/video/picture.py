"""A decoded frame as a player shows it."""

from dataclasses import dataclass, replace
from functools import cache

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange

from facetrail.model.face import Image

BLACK = (16, 128, 128)  # Y, U, V
BOTTOM_FIELD_FIRST = (3, 5)  # AV_FIELD_BB and AV_FIELD_BT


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
    def of(cls, frame: av.VideoFrame, stream: av.VideoStream) -> "Layout":
        """The layout of a stream's first frame."""
        # `frame.rotation` is wrong for mirrored video, and `frame.side_data` ties the frame into a reference cycle.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        transposed = abs(b) > abs(a)  # a stored x, y is shown at a x + c y, b x + d y
        flip_x, flip_y = (c < 0, b < 0) if transposed else (a < 0, d < 0)
        size = _shown_size(frame, stream.sample_aspect_ratio, transposed)
        first_field = int(stream.codec_context.field_order in BOTTOM_FIELD_FIRST)
        return cls(transposed, flip_x, flip_y, first_field, (frame.width, frame.height), size, size)

    def following(self, frame: av.VideoFrame, stream: av.VideoStream) -> "Layout":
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
    def of_rgb(cls, rgb: Image) -> "VideoPicture":
        size = rgb.shape[1], rgb.shape[0]
        return cls(av.VideoFrame.from_ndarray(rgb), Layout(False, False, False, 0, size, size, size))

    @property
    def size(self) -> tuple[int, int]:
        return self.layout.size

    def luma(self) -> Image:
        frame = self.decoded
        bits = _luma_plane_bits(frame.format.name)
        if bits == 8:
            stored = plane_view(frame, 0)
        elif bits:
            stored = np.asarray(cv2.convertScaleAbs(plane_view(frame, 0, np.uint16), alpha=2.0 ** (8 - bits)))
        else:
            stored = plane_view(frame.reformat(format="gray", threads=1), 0)
        luma = self._shown(stored, BLACK[0], view=True)
        luma.flags.writeable = False  # the decoder predicts later frames from this memory
        return luma

    def rgb(self) -> Image:
        stored = np.asarray(self.decoded.to_ndarray(format="rgb24", threads=1), np.uint8)
        return np.require(self._shown(stored, 0), requirements=["C", "OWNDATA", "WRITEABLE"])

    def yuv(self) -> list[Image]:
        """Y, U and V in limited range, the last two at half size; possibly views of the decoder's memory."""
        frame = self.decoded
        if frame.format.name != "yuv420p" or frame.color_range == ColorRange.JPEG:
            frame = frame.reformat(
                format="yuv420p",
                src_color_range=frame.color_range,
                dst_color_range=ColorRange.MPEG,
                dst_colorspace="ITU601" if self.is_rgb else None,
                threads=1,
            )
        return [self._shown(plane_view(frame, plane), BLACK[plane], halved=plane > 0) for plane in range(3)]

    @property
    def is_rgb(self) -> bool:
        return self.decoded.format.is_rgb or self.decoded.format.has_palette

    def _shown(self, pixels: np.ndarray, black: int, *, halved: bool = False, view: bool = False) -> Image:
        layout = self.layout
        (width, height), (full_width, full_height) = (
            ((w + halved) >> halved, (h + halved) >> halved) for w, h in (layout.fitted, layout.size)
        )
        if self.decoded.interlaced_frame:
            pixels = _deinterlaced(pixels, layout.first_field)
        shape = (width, height) if layout.transposed else (height, width)
        if pixels.shape[:2] != shape:
            shrinks = pixels.shape[1] >= 2 * shape[1]
            pixels = cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
        # The tracker reads only the face, so a view is best for it. Whole planes turn much faster in OpenCV.
        if layout.transposed:
            pixels = pixels.T if view else cv2.transpose(pixels)
        if layout.flip_x:
            pixels = pixels[:, ::-1] if view else cv2.flip(pixels, 1)
        if layout.flip_y:
            pixels = pixels[::-1]
        if layout.fitted != layout.size:
            left, top = (full_width - width) // 2, (full_height - height) // 2
            window = np.full((full_height, full_width, *pixels.shape[2:]), black, np.uint8)
            window[top : top + height, left : left + width] = pixels
            return window
        return pixels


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


def _deinterlaced(pixels: np.ndarray, first_field: int) -> np.ndarray:
    """Keep the field that was filmed at the frame's time, and fill in the other rows from it."""
    if len(pixels) < 4:
        return pixels
    field = pixels[first_field::2]
    whole = np.empty(pixels.shape, np.uint8)
    whole[0], whole[-1] = field[0], field[-1]
    whole[first_field::2] = field
    whole[first_field + 1 :: 2][: len(field) - 1] = cv2.addWeighted(field[:-1], 0.5, field[1:], 0.5, 0)
    return whole

"""Numbering a video's frames from its packets alone, which is hundreds of times faster than decoding them."""

import math
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facetrail.video.decoder import MAX_REORDER, Decoder

# In these, a packet is one shown frame and carries its own timestamp. Not so in AVI, MPEG-4 part 2 or VP8.
CONTAINERS = {"mov", "matroska", "mpegts", "flv"}
CODECS = {"h264", "hevc", "vp9", "av1", "libdav1d", "prores", "dnxhd", "mjpeg", "ffv1"}


@dataclass(frozen=True)
class KeyFrame:
    index: int
    pts: int


@dataclass(frozen=True, eq=False)
class FrameIndex:
    times: NDArray[np.float64]
    keys: list[KeyFrame]

    def key_before(self, index: int) -> KeyFrame | None:
        """The last key frame at or before a frame."""
        return next((key for key in reversed(self.keys) if key.index <= index), None)


def index_packets(path: Path, until: float = math.inf) -> FrameIndex | None:
    """An index that is complete up to `until` seconds, or None where only decoding can tell what the frames are."""
    with closing(Decoder(path)) as decoder:
        container = decoder.file.format
        if container not in CONTAINERS or decoder.stream.codec_context.name not in CODECS or decoder.is_cut_short():
            return None
        opening = [(frame.pts, frame.interlaced_frame) for frame in islice(decoder.frames(), MAX_REORDER)]
    if not opening or any(pts is None or interlaced for pts, interlaced in opening):  # a field may be a packet
        return None
    with closing(Decoder(path)) as decoder:
        packets = _scan(decoder, opening[0][0] or 0, until)
    if packets is None:
        return None
    stored, keys = packets
    shown = np.sort(stored)
    is_plain = (
        shown[: len(opening)].tolist() == [pts for pts, _ in opening]
        and (np.diff(shown) > 0).all()
        and np.abs(np.searchsorted(shown, stored) - np.arange(len(stored))).max() <= MAX_REORDER
    )
    if not is_plain or decoder.seconds(shown[0]) < 0:
        return None
    times = np.array([decoder.seconds(pts) for pts in shown.tolist()])
    return FrameIndex(times, [KeyFrame(int(np.searchsorted(shown, pts)), pts) for pts in keys])


def _scan(decoder: Decoder, first_pts: int, until: float) -> tuple[list[int], list[int]] | None:
    """The timestamps of the frames and of the key frames, in the order stored; None if the file is irregular."""
    stored: list[int] = []
    keys: list[int] = []
    beyond = 0
    for packet in decoder.packets():
        if packet.is_discard:  # an edit list cuts these out
            continue
        if packet.pts is None or packet.is_corrupt or (packet.pts < first_pts and len(stored) > MAX_REORDER):
            return None
        if decoder.has_holes or not any(memoryview(packet)[:16]):  # an MP4's index still lists what a hole took
            return None
        if packet.pts >= first_pts:  # earlier ones refer to frames from before a cut
            stored.append(packet.pts)
            keys += [packet.pts] * packet.is_keyframe
        beyond += decoder.seconds(packet.pts) > until
        if beyond > 3 * MAX_REORDER:
            break
    return None if decoder.is_cut_short() else (stored, keys)

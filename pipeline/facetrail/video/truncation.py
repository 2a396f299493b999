"""Whether a file ends before its container says that it should. FFmpeg takes such an end for a normal one."""

import struct
from pathlib import Path
from typing import BinaryIO

ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MATROSKA_SEGMENT = bytes.fromhex("18538067")
TS_SYNC = 0x47  # starts each packet of 188 bytes, or 204 with error correction
GIF_TRAILER = 0x3B


def ends_early(path: Path, container_format: str) -> bool:
    size = path.stat().st_size
    declared_size = {"mov": _mp4_size, "avi": _avi_size, "matroska": _matroska_size, "asf": _asf_size}.get(
        container_format.split(",")[0]
    )
    with path.open("rb") as file:
        if declared_size:
            return declared_size(file) > size
        file.seek(max(0, size - 1024))
        tail = file.read().rjust(1024, b"\0")
    if container_format == "mpegts":
        return TS_SYNC not in (tail[-188], tail[-204]) and any(tail[-188:])
    return container_format == "gif" and GIF_TRAILER not in tail.rstrip(b"\0")[-1:]


def _mp4_size(file: BinaryIO) -> int:
    """The end of the last box of media. Phones append other things, which need not be boxes."""
    position = end = 0
    while len(header := file.read(16)) == 16:
        size, kind, long_size = struct.unpack(">I4sQ", header)
        size = long_size if size == 1 else size
        if not 8 <= size < 2**48:
            break
        position = file.seek(position + size)
        if kind in (b"mdat", b"moof"):
            end = position
    return end


def _avi_size(file: BinaryIO) -> int:
    end = 0
    while len(header := file.read(8)) == 8 and header.startswith(b"RIFF") and header[4:] != b"\xff" * 4:
        end = file.seek(end + 8 + int.from_bytes(header[4:], "little"))
    return end


def _matroska_size(file: BinaryIO) -> int:
    before, segment, after = file.read(256).partition(MATROSKA_SEGMENT)
    if not after:
        return 0
    length = 9 - after[0].bit_length()  # the leading zeros of an EBML number give its length
    # Browsers leave the size unknown, and even a whole recording of theirs may stop within a frame.
    unknown = (1 << 7 * length) - 1
    size = int.from_bytes(after[:length]) & unknown
    return 0 if size == unknown else len(before + segment) + length + size


def _asf_size(file: BinaryIO) -> int:
    properties = file.read(65536).partition(ASF_FILE_PROPERTIES)[2]
    is_broadcast = int.from_bytes(properties[72:73]) & 1
    return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")

"""Which files we read, and how large their pictures may be."""

from pathlib import Path

from facetrail.errors import FacetrailError, reporting

PHOTO_SUFFIXES = frozenset(
    {
        ".jpg",
        ".jpeg",
        ".jfif",
        ".png",
        ".bmp",
        ".tif",
        ".tiff",
        ".webp",
        ".avif",
        ".heic",
        ".heif",
        ".hif",
        ".ppm",
        ".pgm",
    }
)
# What a search of a folder picks up. A file that is named outright is read whatever its suffix.
MEDIA_SUFFIXES = PHOTO_SUFFIXES | {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".f4v"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".dv", ".ogv", ".nut", ".gif"),
    *(".264", ".h264", ".265", ".h265", ".hevc", ".ivf", ".y4m", ".mjpeg", ".mjpg", ".apng"),
}

MAX_FRAME_PIXELS = 8192 * 8192
MAX_PHOTO_PIXELS = 16384 * 8192


def check_file(path: Path) -> None:
    """Refuse what is not a readable local file with something in it."""
    with reporting(path, "read"):
        if not path.is_file():
            raise FacetrailError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
        with path.open("rb") as file:
            if not file.read(1):
                raise FacetrailError(f"{path}: the file is empty")


def too_large(source: Path | str, limit: int) -> FacetrailError:
    return FacetrailError(f"{source}: the picture is over the limit of {limit // 10**6} megapixels; scale it down")

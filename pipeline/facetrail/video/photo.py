"""The one reader of photos."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from facetrail.errors import FacetrailError
from facetrail.model.face import Image
from facetrail.video.containers import ContainerFile
from facetrail.video.inputs import MAX_PHOTO_PIXELS, check_file, too_large

# Pillow knows many more, some of which (EPS) start other programs.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF", "AVIF")
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")
_warning_filters = threading.Lock()


class PhotoPicture:
    """The `Picture` of a photo. Tracking needs no colours, and they take as long again, so they are read on demand."""

    def __init__(self, path: Path) -> None:
        self._path, self._luma = path.absolute(), read_photo(path, grey=True)
        self._luma.flags.writeable = False
        self.size = self._luma.shape[1], self._luma.shape[0]

    def luma(self) -> Image:
        return self._luma

    def rgb(self) -> Image:
        return read_photo(self._path)


def read_photo(path: str | os.PathLike[str], grey: bool = False) -> Image:
    """(height, width, 3) RGB, or (height, width) if `grey`; upright by its EXIF orientation."""
    mode = "L" if grey else "RGB"
    with open_photo(Path(path)) as photo:
        photo.draft(mode, None)  # a JPEG's luma decodes without its colours
        PIL.ImageOps.exif_transpose(photo, in_place=True)
        if photo.mode.startswith(("I", "F")):
            photo = _to_8_bits(photo)
        elif photo.has_transparency_data:
            photo = PIL.Image.alpha_composite(PIL.Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
        return np.array(photo if photo.mode == mode else photo.convert(mode))


def is_animated(path: Path) -> bool:
    with open_photo(path) as photo:
        # The further pictures in a JPEG or a TIFF are previews, depth maps or pages.
        return photo.format in ("PNG", "GIF", "WEBP", "AVIF") and getattr(photo, "is_animated", False)


@contextmanager
def open_photo(path: Path) -> Iterator[PIL.Image.Image]:
    check_file(path)
    try:
        with path.open("rb") as file:  # given a path, Pillow maps a raw TIFF into memory and then turns it wrongly
            formats = (*FORMATS, _heif_format(path)) if file.read(12).endswith(HEIF_BRANDS) else FORMATS
            with _warning_filters, warnings.catch_warnings(action="ignore"):  # Pillow warns below our own size limit
                photo = PIL.Image.open(file, formats=formats)
            if photo.width * photo.height > MAX_PHOTO_PIXELS:
                raise too_large(path, MAX_PHOTO_PIXELS)
            yield photo
    except PIL.Image.DecompressionBombError as error:
        raise too_large(path, MAX_PHOTO_PIXELS) from error
    except PIL.UnidentifiedImageError as error:
        raise FacetrailError(f"{path}: not a photo in a known format ({', '.join(FORMATS)}, HEIC)") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError) as error:  # Pillow's for bad data
        raise FacetrailError(f"{path}: the photo is damaged: {error}") from error


def _heif_format(path: Path) -> str:
    """Pillow's name for HEIC. Its plugin is loaded only for such a photo, to keep it out of every start."""
    import pillow_heif

    with closing(ContainerFile(path, "mov")) as file:
        if file.ends_early():  # the plugin would leave the missing tiles blank
            raise EOFError("it is cut short")
    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return "HEIF"


def _to_8_bits(photo: PIL.Image.Image) -> PIL.Image.Image:
    """Pillow would clip deep grey at 255. Cameras put 10 to 16 bits in such files, so scale by the bits in use."""
    values = np.nan_to_num(np.asarray(photo, np.float32), posinf=0).clip(0)
    white = 2.0 ** max(1, int(np.ceil(values.max())).bit_length()) - 1
    return PIL.Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))

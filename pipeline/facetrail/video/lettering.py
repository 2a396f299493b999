"""Ids and names as pictures of text, in any script that an installed font has."""

import logging
import os
import unicodedata
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from facetrail.model.face import Image

SIZE, WEIGHT = 54, 600  # pixels; semibold, where the font can vary
HEIGHT, BASELINE, MARGIN = 80, 60, 13
_IN_NO_FONT = "\U0010fffd"
_FONT_FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
    *("$WINDIR/Fonts", "$LOCALAPPDATA/Microsoft/Windows/Fonts"),
)


def lettering(text: str) -> Image:
    """How much ink each pixel has, from 0 to 255, in HEIGHT rows."""
    return _render(text, _font_for("".join(letter for letter in text if not letter.isascii())))


def _render(text: str, font: cv2.FontFace) -> Image:
    _, _, width, _ = cv2.getTextSize((0, 0), text, (0, 0), font, SIZE, WEIGHT)
    ink = np.zeros((HEIGHT, width + 2 * MARGIN), np.uint8)
    cv2.putText(ink, text, (MARGIN, BASELINE), (255,), font, SIZE, WEIGHT)
    return ink


@cache
def _font_for(letters: str) -> cv2.FontFace:
    """The first font that has them all. Accents and spaces cannot be tried alone."""
    wanted = {letter for letter in letters if unicodedata.category(letter)[0] not in "MCZ"}
    for font in _fonts():
        missing = _render(_IN_NO_FONT, font)
        if not any(np.array_equal(_render(letter, font), missing) for letter in wanted):
            return font
    logging.getLogger("facetrail").warning(
        "no installed font has all of %r, so the overlay shows question marks: install one, such as Noto Sans", letters
    )
    return next(_fonts())


def _fonts() -> Iterator[cv2.FontFace]:
    """OpenCV's own, which lacks Greek and the scripts of Asia, and then those installed, the plainest first."""
    yield cv2.FontFace("sans")
    folders = (Path(os.path.expandvars(folder)).expanduser() for folder in _FONT_FOLDERS)
    paths = [path for folder in folders for path in folder.rglob("*.[ot]t[fc]", case_sensitive=False)]
    for path in sorted(paths, key=lambda path: ("sans" not in path.name.lower(), len(path.name), path)):
        yield cv2.FontFace(str(path))

"""The names that users give to ids, and the table's column for them.

They are kept in the table alone, never in its record, so that deleting the column leaves no trace of them.
"""

import unicodedata
from collections.abc import Iterable

from facetrail.errors import FacetrailError

NAME = "name"
LONGEST_NAME = 100


def checked_name(name: str) -> str:
    name = name.strip()
    if len(name) > LONGEST_NAME or any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") for each in name):
        raise FacetrailError(f"{name[:LONGEST_NAME]!r} is no name: give one line of at most {LONGEST_NAME} characters")
    return name


def names_among(cells: Iterable[tuple[float | None, str | None]]) -> dict[int, str] | None:
    """Each id's name, from the id and the name in each row. None if the column holds something else, such as notes."""
    names: dict[int, str] = {}
    try:
        for face, cell in cells:
            if face is not None and (name := checked_name(cell or "")) and names.setdefault(int(face), name) != name:
                return None
    except FacetrailError, ValueError, OverflowError:
        return None
    return names

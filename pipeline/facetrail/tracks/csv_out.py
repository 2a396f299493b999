"""Writing rows of numbers as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from facetrail.jit import kernel
from facetrail.tracks.table import LARGEST, Values

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WIDEST_CELL = 22  # a sign, 19 digits, a point and a comma
_COMMA, _NEWLINE, _MINUS, _POINT, _ZERO = b",\n-.0"


def format_header(names: Iterable[str]) -> bytes:
    """A name that a spreadsheet would run as a formula gets a leading apostrophe, which our readers remove."""
    text = io.StringIO()
    csv.writer(text).writerow(f"'{name}" if name.lstrip("'").startswith(FORMULA_STARTS) else name for name in names)
    return text.getvalue().removesuffix("\r\n").encode() + b"\n"


def format_rows(values: Values, decimals: Sequence[int] | NDArray[np.int64]) -> memoryview:
    """Lines of text with a fixed number of decimals, at most six, per column. NaN is an empty cell."""
    text = np.empty(values.size * _WIDEST_CELL, np.uint8)
    length = _print_rows(np.ascontiguousarray(values, np.float64), np.asarray(decimals, np.int64), text)
    return text[:length].data


# Arrow's CSV writer looks for each number's shortest form, which at 280 numbers a row costs a good part
# of what tracking the face did. Fixed decimals need only integer division.
@kernel
def _print_rows(values: Values, decimals: NDArray[np.int64], text: NDArray[np.uint8]) -> int:
    ten = np.uint64(10)
    powers = np.empty(20, np.uint64)
    powers[0] = 1
    for digits in range(1, len(powers)):
        powers[digits] = powers[digits - 1] * ten
    end = 0
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            value, places = values[row, column], decimals[column]
            if abs(value) < LARGEST:
                number = np.uint64(np.rint(abs(value) * powers[places]))
                if value < 0 and number:
                    text[end] = _MINUS
                    end += 1
                digits = places + 1
                while number >= powers[digits]:
                    digits += 1
                end += digits + (places > 0)
                at = end
                for digit in range(digits):
                    if digit == places and places:
                        at -= 1
                        text[np.uint64(at)] = _POINT
                    at -= 1
                    text[np.uint64(at)] = np.uint64(_ZERO) + number % ten
                    number //= ten
            text[end] = _COMMA
            end += 1
        text[end - 1] = _NEWLINE
    return end

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facetrail.video.reader import timed


def times(stamps):
    """In frames, of 40 ms each."""
    stamped = [(index, None if stamp is None else stamp * 0.04, 0.04) for index, stamp in enumerate(stamps)]
    indices, seconds = zip(*timed(stamped), strict=True)
    assert indices == tuple(range(len(stamps)))
    return np.array(seconds) / 0.04


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        pytest.param([None] * 4, [0, 1, 2, 3], id="missing"),
        pytest.param([0, 0, 0, 0], [0, 1, 2, 3], id="all equal"),
        pytest.param([5, 6, None, 8], [5, 6, 7, 8], id="one missing"),
        pytest.param([0, 1, 1, 5], [0, 1, 2, 5], id="repeated"),
        pytest.param([0, 1, 1, 2, 3], [0, 1, 1.5, 2, 3], id="an extra frame shifts no other"),
        pytest.param([0, 3, 2, 4, 1, 7, 6, 8, 5], range(9), id="in decoding order"),
        pytest.param([0, 1, 9000, 3, 4], range(5), id="one far ahead"),
        pytest.param([90, 91, 0, 93, 94], range(90, 95), id="one far behind"),
        pytest.param([90, 91, 92, 0, 1, 4], [90, 91, 92, 93, 94, 97], id="starting again"),
        pytest.param([0, 1, 500, 501], [0, 1, 500, 501], id="a true gap"),
    ],
)
def test_unusable_stamps_are_mended_and_the_others_kept(stamps, expected):
    assert times(stamps) == pytest.approx(list(expected))


@settings(derandomize=True)
@given(st.lists(st.none() | st.integers(-50, 200), min_size=1))
def test_time_always_advances(stamps):
    mended = times(stamps)
    assert mended[0] >= 0 and (np.diff(mended) > 0).all()


@settings(derandomize=True)
@given(st.lists(st.integers(0, 10**4), min_size=1, unique=True).map(sorted))
def test_good_stamps_are_untouched(stamps):
    assert times(stamps) == pytest.approx(stamps)

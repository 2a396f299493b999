import itertools
import subprocess
import sys
import threading
import time

import pytest

from facetrail.stages import ahead


@pytest.mark.parametrize("depth", [1, 2, 3, 8])
def test_items_come_in_order(depth):
    assert list(ahead(ahead(range(500), depth), depth)) == list(range(500))


def test_the_producer_runs_ahead_but_no_further_than_the_depth():
    made = []
    items = ahead((made.append(number) for number in itertools.count()), depth=4)
    next(items)
    while len(made) < 4:
        time.sleep(0.01)
    time.sleep(0.05)
    assert len(made) <= 5
    items.close()


def test_an_error_arrives_after_the_items_before_it():
    def failing():
        yield from range(3)
        raise ValueError("broken")

    seen = []
    with pytest.raises(ValueError, match="broken"):
        for item in ahead(ahead(failing())):
            seen.append(item)
    assert seen == [0, 1, 2]


def test_closing_the_last_stage_stops_and_closes_all_before_it():
    closed, before = threading.Event(), set(threading.enumerate())

    def endless():
        try:
            yield from itertools.count()
        finally:
            closed.set()

    items = ahead(ahead(endless()))
    next(items)
    items.close()
    assert closed.is_set()
    assert set(threading.enumerate()) <= before


def test_a_script_that_leaves_a_stage_open_still_ends():
    script = (
        "from facetrail.stages import ahead; import itertools; items = ahead(ahead(itertools.count())); next(items)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, b"")

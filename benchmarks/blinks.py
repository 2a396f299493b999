"""The blinks of `facetrail track --events` against those marked in blinks.json.

python -m benchmarks.blinks [scored | tuning] [--model FILE]

Choose settings on the tuning clips only.
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path

from benchmarks.commands import facetrail
from benchmarks.data import DATA

MARKS = json.loads(Path(__file__).with_suffix(".json").read_text())
SLACK = 2  # frames


def find(names, clips=DATA / "clips", options=()):
    """Each clip's blinks, as first and last frames."""
    with tempfile.TemporaryDirectory() as folder:
        facetrail("track", *(clips / name for name in names), "-o", folder, "--events", "--max-faces", 1, *options)
        tables = {name: Path(folder, name).with_suffix(".events.csv").read_text().splitlines() for name in names}
    return {
        name: [[int(row["first_frame"]), int(row["last_frame"])] for row in csv.DictReader(lines)]
        for name, lines in tables.items()
    }


def match(found, marks):
    """Sort blinks into hits, missed ones, false ones, and those on an unclear mark. A mark is hit only once."""
    hits, missed, false, unclear = [], list(marks["blinks"]), [], []
    for blink in found:
        if mark := _overlapping(blink, missed):
            missed.remove(mark)
            hits.append(blink)
        else:
            (unclear if _overlapping(blink, marks["unclear"]) else false).append(blink)
    return hits, missed, false, unclear


def _overlapping(blink, marks):
    return next((mark for mark in marks if blink[0] - SLACK <= mark[1] and mark[0] <= blink[1] + SLACK), None)


def score(found, marks):
    """Recall and precision over all clips; then precision if blinks on unclear marks count as false."""
    results = [match(found[name], marks[name]) for name in marks]
    hits, missed, false, unclear = (sum(map(len, kind)) for kind in zip(*results, strict=True))
    return hits / (hits + missed), hits / max(hits + false, 1), hits / max(hits + false + unclear, 1)


def show(found, marks):
    for name in marks:
        hits, missed, false, unclear = match(found[name], marks[name])
        print(f"{name:44} {len(hits)} of {len(hits + missed)}  missed {missed}  false {false}  unclear {unclear}")
    print("Recall {:.2f}, precision {:.2f} ({:.2f} if unclear ones count as false)".format(*score(found, marks)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="?", choices=["scored", "tuning"], default="scored")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    marks = MARKS[arguments.clips]
    show(find(marks, options=["--model", arguments.model] if arguments.model else []), marks)


if __name__ == "__main__":
    main()

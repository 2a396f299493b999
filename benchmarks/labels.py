"""Seconds to write, read and check 5,000 labelled faces in each format: python -m benchmarks.labels [LABELS]"""

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from facetrail.align.model import load_model
from facetrail_training.evaluation.evaluate import evaluate
from facetrail_training.labels.checks import check_labels
from facetrail_training.labels.convert import FORMATS, write_labels
from facetrail_training.labels.read import read_labels
from facetrail_training.labels.split import split

DEFAULT = Path(__file__).parents[2] / "shared/data/faces/fairface-train.json"
PICTURES = 5000


def seconds(job: Callable[..., Any], *arguments: Any) -> str:
    began = time.perf_counter()
    job(*arguments)
    return f"{time.perf_counter() - began:.1f} s"


def main() -> None:
    labels = read_labels(sys.argv[1:] or [DEFAULT])
    labels = replace(labels, pictures=labels.pictures[:PICTURES])
    print(f"{len(labels.faces)} faces of {len(labels.scheme)} points")
    with tempfile.TemporaryDirectory() as folder:
        for name, form in FORMATS.items():
            path = Path(folder) / f"{name}{form.suffix}"
            print(f"{name}: write {seconds(write_labels, labels, path, name)}, read {seconds(read_labels, [path])}")
    print(f"check: {seconds(check_labels, labels, 'labels')}")
    print(f"hold back: {seconds(split, labels, 0.2, 0)}")
    print(f"evaluate from boxes: {seconds(evaluate, load_model(), labels)}")


if __name__ == "__main__":
    main()

"""The research data that the benchmarks read, and the splits that they make of it."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from facetrail_training.labels.read import read_labels

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
OUT = ROOT / "out" / "benchmarks"  # models that took long to train are kept here


@cache
def faces(name):
    return read_labels([DATA / "faces" / f"{name}.json"])


def clip(prefix):
    return next(path for path in (DATA / "clips").glob(f"{prefix}*") if path.suffix != ".txt")


def afw_split():
    """300w-train without the faces of every third AFW photo, and those faces."""
    labels = faces("300w-train")

    def photo(picture):
        return picture.path.stem.rpartition("_")[0]

    held = set(sorted({photo(p) for p in labels.pictures if "afw" in p.path.name})[::3])
    return tuple(
        replace(labels, pictures=tuple(p for p in labels.pictures if (photo(p) in held) == side))
        for side in (False, True)
    )


def some(labels, count):
    """`count` pictures at random; a smaller choice is part of every larger one."""
    order = np.random.default_rng(0).permutation(len(labels.pictures))
    return replace(labels, pictures=tuple(labels.pictures[index] for index in sorted(order[:count])))

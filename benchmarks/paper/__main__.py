"""Repeat the paper's comparisons on 300-W: train, measure, draw figures 1 and 2, and time table 1."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.paper import experiments, figures
from benchmarks.paper.methods import TITLES, load_method, train_methods
from facetrail.align.model import Model
from facetrail_training.labels.labelled import Labels
from facetrail_training.labels.read import read_labels

ROOT = Path(__file__).parents[2]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument(
        "part",
        nargs="?",
        default="all",
        choices=["all", "default", "table"],
        help="after a full run, redo only the default model's curves, or only table 1",
    )
    parser.add_argument("--faces", type=Path, default=ROOT.parent / "shared/data/faces", help="holds 300w-*.json")
    parser.add_argument("--model", type=Path, help="stands in for the shipped model")
    parser.add_argument("--keep", type=Path, default=ROOT / "out/paper", help="where models and results are kept")
    parser.add_argument("--figures", type=Path, default=ROOT / "docs/images")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use only every Nth picture, for a trial")
    options = parser.parse_args()

    def read(name: str) -> Labels:
        labels = read_labels([options.faces / f"{name}.json"])
        return replace(labels, pictures=labels.pictures[:: options.every])

    def load(name: str) -> Model:
        return load_method(name, options.keep, options.model)

    test = read("300w-test")
    if options.part == "all":
        options.keep.mkdir(parents=True, exist_ok=True)
        train_methods(read("300w-train"), options.keep)
    elif not (options.keep / "boosted-results.npz").exists():
        parser.error(f"{options.keep} holds no full run yet")

    if options.part != "table":
        for name in TITLES if options.part == "all" else ["default"]:
            np.savez(options.keep / f"{name}-results.npz", **experiments.measure(load(name), test))
        results = {name: dict(np.load(options.keep / f"{name}-results.npz")) for name in TITLES}
        options.figures.mkdir(parents=True, exist_ok=True)
        figures.draw_responses(results, options.figures / "paper-figure-1.png")
        figures.draw_errors(results, options.figures / "paper-figure-2.png")
        figures.print_tables(results)
    if options.part != "default":
        print("\n| Table 1 | ms per iteration |\n|---|---:|")
        sample = experiments.sample_faces(test, load("boosted"), experiments.TIMED)
        for name, title in TITLES.items():
            print(f"| {title} | {experiments.time_iteration(load(name), sample):.2f} |")
    print(f"\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()

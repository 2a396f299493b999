"""Repeat the paper's comparisons on 300-W: train, measure, draw figures 1 and 2, and time table 1."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.data import OUT, ROOT, faces
from benchmarks.paper import experiments, figures
from benchmarks.paper.methods import trained_methods
from benchmarks.paper.tables import print_tables


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("--default", type=Path, metavar="MODEL", help="our default, if it is trained already")
    parser.add_argument("--retrain", action="store_true", help="replace the models that an earlier run has kept")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="a trial on every Nth picture")
    options = parser.parse_args()

    train, test = (
        replace(labels, pictures=labels.pictures[:: options.every])
        for labels in map(faces, ("300w-train", "300w-test"))
    )
    is_trial = options.every > 1
    folder = OUT / (f"paper-every-{options.every}" if is_trial else "paper")
    plots = folder if is_trial else ROOT / "docs" / "images"
    models = trained_methods(train, folder, options.default, options.retrain)

    results = {name: experiments.measure(model, test) for name, model in models.items()}
    figures.draw_errors(results, plots / "paper-figure-2.png")
    figures.draw_responses(models, plots / "paper-figure-1.png")

    print("Our default: {faces} faces, at an effort of {effort:g}".format(**models["default"].settings))
    print_tables(results)
    print(f"\nThe figures are in {plots}. {time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()

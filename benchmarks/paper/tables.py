"""The numbers in the paper's figures and its table 1, as Markdown for docs/paper.md."""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.paper.experiments import PARTS, SHIFTS, Result
from benchmarks.paper.methods import TITLES
from facetrail_training.evaluation.errors import FAILURE, failure_rate

NEAR = 4  # pixels


def print_tables(results: dict[str, Result]) -> None:
    def table(title: str, columns: Sequence[str], figures: Callable[[Result], Sequence[float]]) -> None:
        print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
        for name, result in results.items():
            _print_row(TITLES[name], figures(result))

    table("Peak at the lower lip", ["Median px off", f"% within {NEAR} px", f"% within {NEAR} px in y"], _peaks)
    table("From six anchors", ["Mean", "Median", f"% over {FAILURE:g}"], lambda result: _accuracy(result.errors))
    _print_row("The start alone", _accuracy(results["boosted"].start_errors))
    table("By part", list(PARTS), lambda result: [np.nanmean(result.point_errors[:, part]) for part in PARTS.values()])
    distances = np.unique(np.abs(SHIFTS))
    table(
        "Start displaced by",
        [f"{distance} px" for distance in distances],
        lambda result: [result.shifted_errors[:, np.abs(SHIFTS) == distance].mean() for distance in distances],
    )
    table("One iteration", ["CPU ms"], lambda result: [result.milliseconds])


def _print_row(title: str, values: Sequence[float]) -> None:
    print(f"| {title} | {' | '.join(f'{value:.2f}' for value in values)} |")


def _peaks(result: Result) -> list[float]:
    distances = np.linalg.norm(result.lip_peaks, axis=1)
    return [np.median(distances), 100 * np.mean(distances <= NEAR), 100 * np.mean(abs(result.lip_peaks[:, 1]) <= NEAR)]


def _accuracy(errors: np.ndarray) -> list[float]:
    return [errors.mean(), np.median(errors), 100 * failure_rate(errors)]
